import base64
import contextlib
import json
from importlib.util import find_spec
from pathlib import Path

import pytest
import tokenizers
from huggingface_hub import hf_hub_download

import tokenloom
from tests.support import GPT2, SMOLLM2, chat, tokens, vocabularies
from tokenloom.tokenizers.loading import load_tokenizer

HELLO = [([15496, 995, 50256], [-100, 995, 50256])]
RECORDS = [{"text": "Hello world"}]


@pytest.mark.slow
def test_a_name_a_folder_a_file_and_an_object_give_the_same_ids(build, tmp_path):
    assert tokens(build(RECORDS, tokenizer=GPT2)) == HELLO
    file = Path(hf_hub_download(GPT2, "tokenizer.json"))
    alone = tmp_path / "vocabulary.json"
    alone.write_bytes(file.read_bytes())
    loaded = tokenizers.Tokenizer.from_file(str(file))
    for given in (
        file.parent,
        file,
        alone,
        loaded,
        vocabularies.reference(vocabularies.from_hub(GPT2)),
    ):
        assert tokens(build(RECORDS, tokenizer=given)) == HELLO


def test_padding_and_truncation_in_the_file_are_switched_off(build, templated):
    truncation = {"max_length": 2, "strategy": "LongestFirst", "stride": 0, "direction": "Right"}
    padding = {
        "strategy": {"Fixed": 9},
        "direction": "Right",
        "pad_id": 0,
        "pad_type_id": 0,
        "pad_token": "<pad>",
    }
    for normalizer in (None, {"type": "Lowercase"}):
        tokenizer = templated(None, truncation=truncation, padding=padding, normalizer=normalizer)
        assert tokens(build([{"text": "abc"}], tokenizer=tokenizer))[0][0] == [100, 101, 102, 2]


def test_a_transformers_object_is_taken_as_it_is(build):
    transformers = pytest.importorskip("transformers")
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM2)
    tokenizer.add_tokens(["zorvania"])
    record = chat("zorvania  12", "Yes\n\n3")
    expected = tokenizer.apply_chat_template(record["messages"])["input_ids"]
    assert tokens(build([record], tokenizer=tokenizer))[0][0] == expected


def test_a_model_without_tokenizer_json_loads_through_transformers(build):
    transformers = pytest.importorskip("transformers")
    name = "dslim/bert-base-NER"
    expected = transformers.AutoTokenizer.from_pretrained(name)("Hello Zorvania")["input_ids"]
    assert tokens(build([{"text": "Hello Zorvania"}], tokenizer=name))[0][0] == expected


@pytest.mark.parametrize("content", ["not json", json.dumps({"model": 1})])
def test_a_file_that_is_no_tokenizer_is_a_usage_error(build, tmp_path, content):
    (tmp_path / "t.json").write_text(content)
    with pytest.raises(tokenloom.UsageError, match=r"t\.json"):
        build(RECORDS, tokenizer=tmp_path / "t.json")


@pytest.mark.parametrize("name", ["tokenizer.model", "tiktoken.model"])
@pytest.mark.parametrize("as_folder", [False, True])
def test_a_file_of_ranks_is_refused_with_the_way_to_convert_it(tmp_path, name, as_folder):
    ranks = [bytes([byte]) for byte in range(256)] + [b"ab"]
    lines = (f"{base64.b64encode(token).decode()} {rank}\n" for rank, token in enumerate(ranks))
    (tmp_path / name).write_text("".join(lines))
    with pytest.raises(tokenloom.UsageError, match="tiktoken ranks") as caught:
        load_tokenizer(tmp_path if as_folder else tmp_path / name)
    if as_folder or not find_spec("transformers"):
        return
    recipe = "\n".join(line.strip() for line in str(caught.value).splitlines() if line[:2] == "  ")
    with contextlib.chdir(tmp_path):
        exec(recipe, {"PATTERN": r"\S+|\s+", "TOKENS": ["<|end|>"]})
    assert load_tokenizer(tmp_path).encode(["ab c<|end|>"])[0].tolist() == [256, 32, 99, 257]
