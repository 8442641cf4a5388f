import json
from pathlib import Path

import pytest

import tokenloom
from tests.support import chat, marked, tokens, tool, write_lines
from tokenloom.recipes.loading import read_recipe

pytestmark = pytest.mark.filterwarnings("error::tokenloom.TokenloomWarning")


@pytest.fixture
def config(tmp_path, small):
    write_lines(tmp_path / "chats.jsonl", [chat(*"abcd", tools=[tool("f")]), chat(*"abcd")])

    def write(model=small, **data):
        content = {"data": {"instruct_data": "chats.jsonl"} | data, "model_id_or_path": str(model)}
        trainers = {"lora": {"rank": 8}, "run_dir": "", "no_eval": False, "wandb": {"project": ""}}
        return write_lines(tmp_path / "config.yaml", [content | trainers | {"seq_len": 512}])

    return write


def model_folder(folder, params, *files):
    write_lines(folder / "model" / "params.json", [params])
    for name in files:
        write_lines(folder / "model" / name, [{"config": {"version": "v3"}}])
    return folder / "model"


def files_of(source):
    return sorted({Path(example["file"]).name for example in source.stores[0]})


def test_its_keys_give_the_sources_and_the_loader(config, tmp_path):
    write_lines(tmp_path / "web.jsonl", [{"text": "words"}])
    path = config(data="web.jsonl", instruct_data=f" {tmp_path}/chats.jsonl:2.5,")
    more = {"batch_size": 8, "num_microbatches": 2, "max_steps": 3}
    write_lines(path, [json.loads(path.read_text()) | more])
    loader = tokenloom.from_recipe(path)
    assert (loader.seq_len, loader.batch_size, loader.accumulate) == (512, 8, 2)
    assert [(s.stores[0].task, s.weight, s.shuffle) for s in loader.sources] == [
        ("text", 1, False),
        ("chat", 2.5, True),
    ]
    assert tokenloom.plan(path)["rows"] == 3 * 2 * 8


@pytest.mark.parametrize(("chunk", "trained"), [(True, 2), (False, 1)])
def test_with_tools_evaluation_labels_only_the_last_reply(config, chunk, trained):
    path = config(eval_instruct_data="chats.jsonl", instruct={"dynamic_chunk_fn_call": chunk})
    for split, replies in ("train", [trained, 2]), ("eval", [1, 2]):
        store = tokenloom.from_recipe(path, split).stores[0]
        assert [text.count("⟦") for text in marked(store)] == replies


def test_a_folder_means_its_jsonl_files_and_keeps_its_name(config, tmp_path):
    for name in "a.jsonl", "jsonl/b_jsonl", "jsonl/c.json", "notes.txt", ".old/d.jsonl":
        write_lines(tmp_path / "web[1]" / name, [{"text": name}])
    with pytest.warns(tokenloom.TokenloomWarning, match=r"passes over 2 files, such as .*c\.json"):
        web, _ = tokenloom.from_recipe(config(data="web[1]")).sources
    assert (web.name, files_of(web)) == ("web[1]", ["a.jsonl", "b_jsonl"])


def test_a_folder_of_jsonl_alone_keeps_its_store_when_a_file_is_added(config, tmp_path):
    for name in "a.jsonl", "b.jsonl":
        write_lines(tmp_path / "web" / name, [{"text": name}])
        web, _ = tokenloom.from_recipe(config(data="web")).sources
    assert files_of(web) == ["a.jsonl", "b.jsonl"]
    assert len(list(tmp_path.glob(".tokenloom/web-*.store"))) == 1


def test_a_folder_with_no_jsonl_is_still_read_with_a_warning(config, tmp_path):
    write_lines(tmp_path / "web" / "a.txt", ["words"])
    with pytest.warns(tokenloom.TokenloomWarning, match=r"has no \*jsonl file"):
        web, _ = tokenloom.from_recipe(config(data="web")).sources
    assert files_of(web) == ["a.txt"]


@pytest.mark.parametrize(("size", "taken"), [(32768, "mistral:v3"), (131072, "mistral:tekken")])
def test_vocab_size_chooses_the_tokenizer_whatever_the_folder_holds(config, tmp_path, size, taken):
    model = model_folder(tmp_path, {"vocab_size": size}, "tokenizer.json", "tekken.json")
    assert read_recipe(config(model)).train[0].tokenizer == taken


def test_a_tokenizer_that_is_passed_outranks_vocab_size(config, tmp_path):
    model = model_folder(tmp_path, {"vocab_size": 131072}, "tokenizer.json")
    assert read_recipe(config(model), tokenizer=model).train[0].tokenizer == str(model)


def test_a_state_from_when_all_of_a_folder_was_read_resumes_so(config, build, tmp_path):
    for name in "a.jsonl", "b.json":
        write_lines(tmp_path / "talk" / name, [chat(name, "word " * n) for n in range(1, 30)])
    released = tokenloom.Loader({build(tmp_path / "talk"): 1}, 512)
    next(batches := iter(released))
    with pytest.warns(tokenloom.TokenloomWarning, match="passes over"):
        loader = tokenloom.from_recipe(config(instruct_data="talk"))
    with pytest.warns(tokenloom.TokenloomWarning, match="release 0.1"):
        loader.load_state_dict(released.state_dict())
    assert next(iter(loader))["input_ids"].tolist() == next(batches)["input_ids"].tolist()


def test_a_model_with_a_later_format_of_its_own_is_warned_of(config, tmp_path):
    model = model_folder(tmp_path, {"vocab_size": 32768}, "tokenizer.model.v7")
    with pytest.warns(tokenloom.TokenloomWarning, match="v7 has another chat format"):
        assert read_recipe(config(model)).train[0].tokenizer == "mistral:v3"


@pytest.mark.parametrize("params", [{"vocab_size": 32000}, {}, "{"])
def test_a_model_that_the_trainer_would_refuse_keeps_its_own_tokenizer(config, tmp_path, params):
    model = model_folder(tmp_path, params, "tokenizer.json", "tokenizer.model.v1")
    with pytest.warns(tokenloom.TokenloomWarning, match="would refuse this model"):
        assert read_recipe(config(model)).train[0].tokenizer == str(model / "tokenizer.model.v1")
    (model / "params.json").unlink()
    assert read_recipe(config(model)).train[0].tokenizer == str(model / "tokenizer.model.v1")
    assert read_recipe(config("mistral:v7")).train[0].tokenizer == "mistral:v7"


def test_ids_and_labels_are_those_that_the_trainer_gives(config, tmp_path):
    pytest.importorskip("mistral_common")
    write_lines(tmp_path / "chats.jsonl", [chat("Hi", "Hello", "Bye", "Ciao")])
    store = tokenloom.from_recipe(config(model_folder(tmp_path, {"vocab_size": 32768}))).stores[0]
    ((ids, labels),) = tokens(store)
    # From its own `encode`, on mistral-common 1.3.4.
    assert ids == [1, 3, 16127, 4, 23325, 2, 3, 3231, 29474, 4, 1102, 24753, 2]
    assert "".join(str(int(label != -100)) for label in labels) == "0000110000111"


@pytest.mark.parametrize("weight", ["-1", "nan", "inf"])
def test_an_impossible_weight_is_refused(config, weight):
    with pytest.raises(tokenloom.UsageError, match=r"The weight of chats\.jsonl"):
        tokenloom.check(config(instruct_data=f"chats.jsonl:{weight}"))


def test_keys_that_have_no_effect_are_named(small, tmp_path):
    write_lines(tmp_path / "chats.jsonl", [chat("a", "b")])
    data = {"instruct_data": "chats.jsonl", "held_out": "x", "instruct": {"shufle": False}}
    config = {"data": data, "model_id_or_path": str(small), "loader": {}, "lora": {"rank": 8}}
    with pytest.warns(tokenloom.TokenloomWarning) as caught:
        tokenloom.check(write_lines(tmp_path / "config.yaml", [config]))
    ours, unknown, misspelt = (str(each.message) for each in caught)
    assert "no effect: 'loader'." in ours
    assert "'held_out' is not read. data has data, instruct_data," in unknown
    assert "Did you mean 'shuffle'?" in misspelt


def test_a_state_of_other_data_is_refused_for_that_whatever_else_is_in_the_folder(small, tmp_path):
    write_lines(tmp_path / "data/chats.jsonl", [chat("a", "b")])
    write_lines(tmp_path / "data/counts.json", [{"rows": 1}])
    config = {"data": {"instruct_data": "data"}, "model_id_or_path": str(small)}
    with pytest.warns(tokenloom.TokenloomWarning, match="passes over"):
        loader = tokenloom.from_recipe(write_lines(tmp_path / "config.yaml", [config]))
    state = loader.state_dict()
    state["fixed"]["stores"] = [["another"]]
    with pytest.raises(tokenloom.UsageError, match="stores was"):
        loader.load_state_dict(state)
