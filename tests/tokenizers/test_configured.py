"""The files beside a tokenizer.json mean what they mean to transformers."""

import json

import pytest

import tokenloom
from tests.support import SMOLLM2, chat, codes, tokens, tool, vocabularies

transformers = pytest.importorskip("transformers")

TEMPLATE = "{{ bos_token }}{% for m in messages %}[{{ m.content }}{{ eos_token }}{% endfor %}"
FLAGS = {"lstrip": False, "rstrip": False, "single_word": False, "normalized": False}
RECORD = chat("a <tag> b", "c", "d", "e")


def folder_with(folder, definition, **files):
    folder.mkdir()
    (folder / "tokenizer.json").write_text(json.dumps(definition))
    for name, content in files.items():
        suffix, text = (
            ("jinja", content) if isinstance(content, str) else ("json", json.dumps(content))
        )
        (folder / f"{name}.{suffix}").write_text(text)
    return folder


def config(**more):
    stated = {"tokenizer_class": "PreTrainedTokenizerFast", "chat_template": TEMPLATE}
    return stated | {"eos_token": "</s>"} | more


def assert_same_ids(build, folder, record=RECORD):
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    expected = theirs.apply_chat_template(record["messages"], tools=record.get("tools"))
    store = build([record], tokenizer=folder)
    assert tokens(store)[0][0] == expected["input_ids"]
    return store


@pytest.mark.parametrize(
    "files",
    [
        {"tokenizer_config": config(added_tokens_decoder={"261": {"content": "<tag>", **FLAGS}})},
        {"tokenizer_config": config(eos_token="<end>", additional_special_tokens=["<more>"])},
        {"tokenizer_config": config(), "generation_config": {"bos_token_id": 1}},
        {
            "tokenizer_config": config(tokenizer_class="Qwen2Tokenizer"),
            "generation_config": {"bos_token_id": 259},
        },
        {"tokenizer_config": config(), "special_tokens_map": {"eos_token": "<|im_end|>"}},
        {
            "tokenizer_config": config(added_tokens_decoder={}),
            "special_tokens_map": {"eos_token": "<|im_end|>", "bos_token": "<s>"},
        },
    ],
)
def test_tokens_that_only_the_configs_name(build, tmp_path, files):
    assert_same_ids(build, folder_with(tmp_path / "t", vocabularies.definition(), **files))


def test_a_file_of_jinja_outranks_every_template_in_the_config(build, tmp_path):
    stale = [{"name": name, "template": "old" + TEMPLATE} for name in ("default", "tool_use")]
    files = {"tokenizer_config": config(chat_template=stale), "chat_template": TEMPLATE}
    folder = folder_with(tmp_path / "t", vocabularies.definition(), **files)
    assert_same_ids(build, folder, RECORD | {"tools": [tool("f")]})


def with_normalized_stop():
    pieces = ["<unk>", "<s>", "</s>", "▁", *"[<>/abcdegst"]
    added = [vocabularies.added(token, n, normalized=True) for n, token in enumerate(pieces[:3])]
    steps = [
        {"type": "Prepend", "prepend": "▁"},
        {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
    ]
    model = {"type": "BPE", "vocab": {piece: n for n, piece in enumerate(pieces)}, "merges": []}
    normalizer = {"type": "Sequence", "normalizers": steps}
    return {"version": "1.0", "added_tokens": added, "normalizer": normalizer, "model": model}


@pytest.mark.parametrize(
    "more",
    [
        {"tokenizer_class": "LlamaTokenizer"},
        {"tokenizer_class": "LlamaTokenizer", "legacy": True},
        {"added_tokens_decoder": {"2": {"content": "</s>", "special": True, **FLAGS}}},
    ],
)
def test_a_stop_token_that_is_marked_normalized_stays_one_token(build, tmp_path, more):
    folder = folder_with(tmp_path / "t", with_normalized_stop(), tokenizer_config=config(**more))
    assert tokens(assert_same_ids(build, folder))[0][1][-1] == 2


def test_where_transformers_breaks_it_up_too_there_is_a_warning(build, tmp_path):
    folder = folder_with(tmp_path / "t", with_normalized_stop(), tokenizer_config=config())
    assert codes(assert_same_ids(build, folder).findings) == ["stop-is-text"]


@pytest.mark.slow
def test_check_says_where_transformers_would_give_other_ids(tmp_path):
    """The file splits off digits before spaces are grouped, and transformers does not."""
    rows = [chat("a", "b"), chat("Count:", "first  1, then\n\n2")]
    (finding,) = tokenloom.check(rows, tokenizer=SMOLLM2).findings
    assert (finding.code, finding.line, finding.count) == ("tokenizer-mismatch", 2, 1)
    theirs = transformers.AutoTokenizer.from_pretrained(SMOLLM2)
    theirs.save_pretrained(tmp_path)
    for advised in theirs, tmp_path:
        assert tokenloom.check(rows, tokenizer=advised).findings == []
