"""The hand-over to inference: plain transformers must see what the store trained."""

import json

import pytest

import tokenloom
from tests.support import SMOLLM2, assistant, call, chat, marked, result, system, tool, user
from tests.support.stores import tiny_model
from tokenloom.chat.templates.template import BUILT_IN

transformers = pytest.importorskip("transformers")

NEW = (
    "{{ eos_token }}{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{{ mood }}<|end|>"
    "{% endfor %}{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
MARKERS = ["<|user|>", "<|assistant|>", "<|end|>"]
LLAMA_3 = ["<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]


def loaded(store, folder):
    store.tokenizer.save_pretrained(folder)
    return transformers.AutoTokenizer.from_pretrained(folder)


def ids(tokenizer, record, **more):
    return tokenizer.apply_chat_template(record["messages"], record.get("tools"), **more).input_ids


def stops(folder):
    return transformers.GenerationConfig.from_pretrained(folder).eos_token_id


def test_a_new_template_keeps_its_tokens_its_variables_and_its_stop(build, tmp_path):
    (template := tmp_path / "new.jinja").write_text(NEW)
    record, mood = chat("a", "b"), {"mood": "'é\"\\\n"}
    store = build([record], chat_template=template, add_tokens=MARKERS, template_args=mood)
    template.unlink()
    tokenizer = loaded(store, tmp_path / "saved")
    assert tokenizer.convert_tokens_to_ids(MARKERS) == [261, 262, 263]
    assert ids(tokenizer, record) == store[0]["input_ids"].tolist()
    assert (tokenizer.eos_token, stops(tmp_path / "saved")) == ("<|end|>", [263, 260])
    text = tokenizer.apply_chat_template(record["messages"], tokenize=False, mood="!")
    assert text == "</s><|user|>a!<|end|><|assistant|>b!<|end|>"


def test_a_models_own_files_in_the_folder_are_kept(build, tmp_path):
    model, folder = tiny_model(), tmp_path / "saved"
    model.generation_config.max_new_tokens = 7
    model.save_pretrained(folder)
    config = (folder / "config.json").read_bytes()
    loaded(build([{"text": "a"}], stop_token="<|end|>", add_tokens="<|end|>"), folder)
    generation = transformers.AutoModelForCausalLM.from_pretrained(folder).generation_config
    assert (generation.eos_token_id, generation.max_new_tokens) == ([261, 2], 7)
    assert (folder / "config.json").read_bytes() == config


def test_two_fields_with_no_template_get_one(build, templated, tmp_path):
    from tests.support.vocabularies import adding_bos

    base = templated(None, post_processor=adding_bos())
    store = build([{"prompt": "a", "completion": "b"}], tokenizer=base)
    assert ids(loaded(store, tmp_path / "saved"), chat("a", "b")) == [1, 100, 101, 2]


@pytest.mark.filterwarnings("ignore::tokenloom.TokenloomWarning")
@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_template_renders_through_transformers_as_it_does_here(build, tmp_path, name):
    parts = [{"type": "text", "text": "Two "}, {"type": "text", "text": "parts."}]
    records = [
        chat(system("Be brief."), "a", "b", "c", "d"),
        chat(
            {"role": "developer", "content": "Be brief."},
            user(parts),
            assistant("b", tool_calls=None),
        ),
    ]
    value = {"city": 'Oslø, "a": 😀\\u00e9 \\', "days": [1, {"x/": None}], "\x01\n": ""}
    spelled = (
        json.dumps(value, separators=(",", ":")),
        json.dumps(value, ensure_ascii=False, indent=1),
    )
    for arguments in value, *spelled:
        asking = call("weather", "c1")
        asking["function"]["arguments"] = arguments
        turns = assistant(None, tool_calls=[asking]), result("Rain.", tool_call_id="c1")
        if name in ("chatml", "llama3", "plain"):
            records.append(chat("a", *turns, "b", tools=[tool("weather", "city")]))
    markers = [*LLAMA_3, "<start_of_turn>", "<end_of_turn>"]
    store = build(records, chat_template=name, add_tokens=markers)
    tokenizer = loaded(store, tmp_path / "saved")
    assert [ids(tokenizer, each) for each in records] == [e["input_ids"].tolist() for e in store]
    last_label = store[0]["labels"][store[0]["labels"] != -100][-1]
    assert stops(tmp_path / "saved")[0] == last_label


@pytest.mark.slow
def test_transformers_splits_numbers_as_the_store_did_beside_the_models_config(build, tmp_path):
    record = chat("Add  1234 and\n 56.", "It is   1290.")
    store = build([record], tokenizer=SMOLLM2, add_tokens=["<|end|>"])
    own = transformers.AutoTokenizer.from_pretrained(SMOLLM2)
    assert ids(own, record) != store[0]["input_ids"].tolist()
    transformers.AutoConfig.from_pretrained(SMOLLM2).save_pretrained(tmp_path / "saved")
    tokenizer = loaded(store, tmp_path / "saved")
    assert ids(tokenizer, record) == store[0]["input_ids"].tolist()
    assert (len(tokenizer), tokenizer.eos_token) == (len(own) + 1, own.eos_token)


def test_a_saved_tokenizer_builds_the_same_store(build, tmp_path):
    options = {"chat_template": NEW, "add_tokens": MARKERS, "template_args": {"mood": "?"}}
    store = build([chat("a", "b")], **options)
    store.tokenizer.save_pretrained(tmp_path / "saved")
    assert marked(build([chat("a", "b")], tokenizer=tmp_path / "saved")) == marked(store)
    assert json.loads((store.path / "manifest.json").read_text())["version"] == 1


def test_tokens_are_added_once_and_only_where_they_can_be(build, small):
    store = build([{"text": "a<x><|im_end|>"}], add_tokens=["<x>", "<|im_end|>", "<x>"])
    assert store[0]["input_ids"].tolist() == [100, 261, 260, 2]
    with pytest.raises(tokenloom.UsageError, match="add_tokens needs one tokenizer"):
        build([{"text": "a"}], tokenizer={"en": small, "de": small}, add_tokens="<x>")


@pytest.mark.slow
def test_an_encoder_keeps_its_token_types_and_gets_the_added_tokens(build, tmp_path):
    name, folder = "google-bert/bert-base-cased", tmp_path / "saved"
    records = [{"premise": "A <x> man", "hypothesis": "He is", "label": n} for n in "ab"]
    store = build(
        records, tokenizer=name, task="classification", add_tokens="<x>", special_tokens="parse"
    )
    transformers.AutoConfig.from_pretrained(name).save_pretrained(folder)
    encoded = loaded(store, folder)("A <x> man", "He is")
    for key in "input_ids", "token_type_ids":
        assert encoded[key] == store[0][key].tolist()


def test_a_tokenizer_in_the_folder_keeps_what_training_did_not_decide(build, small, tmp_path):
    own = transformers.AutoTokenizer.from_pretrained(small, padding_side="left", pad_token="</s>")
    own.chat_template = "{{ messages[0].content }}!"
    own.save_pretrained(tmp_path / "saved")
    tokenizer = loaded(build([{"text": "a"}]), tmp_path / "saved")
    for setting in "padding_side", "pad_token", "chat_template":
        assert getattr(tokenizer, setting) == getattr(own, setting)
