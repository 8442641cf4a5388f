"""`convert` and `export`."""

import json

import pyarrow.parquet as pq
import pytest

import tokenloom
from tests.support import (
    GPT2,
    assistant,
    call,
    chat,
    real_data,
    result,
    system,
    tokens,
    tool,
    user,
    write_lines,
)
from tests.support.stores import conversations, documents, tiny_model

CALLS = chat(
    system("s"),
    user("q"),
    assistant(tool_calls=[call("f", "call_1", x="é")]),
    result("r"),
    assistant("a", weight=0),
    user("again"),
    assistant("b"),
    tools=[tool("f", "x")],
)


@pytest.mark.parametrize("dialect", ["openai", "sharegpt", "mistral"])
@pytest.mark.parametrize("name", ["out.jsonl", "out.json", "out.jsonl.gz"])
def test_a_converted_file_builds_to_the_same_tokens(build, tmp_path, dialect, name):
    rows = [CALLS, {"question": "q", "answer": "a"}]
    assert tokenloom.convert(rows, to=dialect, out=tmp_path / name).summary["written"] == 2
    assert tokens(build(tmp_path / name)) == tokens(build(rows))


@pytest.mark.parametrize("dialect", ["openai", "sharegpt"])
@pytest.mark.parametrize("file", ["glaive_toolcall_en_demo.json", "reason_tool_use_demo_50.jsonl"])
def test_real_files_come_back_record_for_record(tmp_path, dialect, file):
    tokenloom.convert(path := real_data(f"chat/{file}"), to=dialect, out=tmp_path / "out.jsonl")
    before, after = (
        [r.content() for r in tokenloom.read(p)] for p in (path, tmp_path / "out.jsonl")
    )
    assert before == after


def test_each_dialect_is_written_as_its_trainer_expects(tmp_path):
    def written(dialect):
        tokenloom.convert([CALLS], to=dialect, out=tmp_path / "out.jsonl")
        return json.loads((tmp_path / "out.jsonl").read_bytes())

    assert written("openai")["messages"][2]["tool_calls"] == [
        {"id": "call_1", "type": "function", "function": {"name": "f", "arguments": '{"x": "é"}'}}
    ]
    sharegpt = written("sharegpt")
    speakers = [turn["from"] for turn in sharegpt["conversations"]]
    assert speakers == ["human", "function_call", "observation", "gpt", "human", "gpt"]
    assert (sharegpt["system"], json.loads(sharegpt["tools"])) == (
        "s",
        [tool("f", "x")["function"]],
    )
    turns = written("mistral")["messages"]
    assert len(turns[3]["tool_call_id"]) == 9
    assert turns[3]["tool_call_id"] == turns[2]["tool_calls"][0]["id"]


def test_convert_never_overwrites_its_input_or_leaves_half_a_file(tmp_path):
    path = write_lines(
        tmp_path / "a.jsonl", [CALLS, chat(user("q"), assistant("a", reasoning="r"))]
    )
    with pytest.raises(tokenloom.UsageError, match="inputs"):
        tokenloom.convert(path, to="openai", out=path)
    with pytest.raises(tokenloom.DataError, match="cannot hold reasoning"):
        tokenloom.convert(path, to="mistral", out=tmp_path / "b.jsonl")
    assert list(tmp_path.iterdir()) == [path]


def test_parquet_has_the_ids_and_labels_of_a_store_or_a_view(build, tmp_path):
    whole = build(conversations(60), shard_bytes=1000, workers=1)
    for store in (whole, whole.split(0.3)[1]):
        tokenloom.export(store, to="parquet", out=tmp_path / "out.parquet")
        rows = pq.read_table(tmp_path / "out.parquet").to_pylist()
        assert rows == [{"input_ids": ids, "labels": labels} for ids, labels in tokens(store)]


def test_trl_takes_the_parquet_as_it_is(build, tmp_path, small):
    trl, datasets = pytest.importorskip("trl"), pytest.importorskip("datasets")
    from transformers import AutoTokenizer

    store = build(conversations(1))
    tokenloom.export(store, to="parquet", out=tmp_path / "out.parquet")
    data = datasets.Dataset.from_parquet(str(tmp_path / "out.parquet"), cache_dir=str(tmp_path))
    settings = trl.SFTConfig(str(tmp_path / "run"), use_cpu=True, bf16=False)
    tokenizer = AutoTokenizer.from_pretrained(small)
    trainer = trl.SFTTrainer(tiny_model(), settings, train_dataset=data, processing_class=tokenizer)
    (batch,) = trainer.get_train_dataloader()
    assert [(batch["input_ids"][0].tolist(), batch["labels"][0].tolist())] == tokens(store)


@pytest.mark.filterwarnings("ignore::UserWarning:megatron", "ignore::DeprecationWarning")
@pytest.mark.parametrize("tokenizer", [GPT2, "google-bert/bert-base-multilingual-cased"])
@pytest.mark.slow
def test_megatron_reads_its_export(build, tmp_path, tokenizer):
    reader = pytest.importorskip("megatron.core.datasets.indexed_dataset")
    store = build(documents([5, 90, 2, 31]), tokenizer=tokenizer, shard_bytes=50, workers=1)
    tokenloom.export(store, to="megatron", out=tmp_path / "a.b")
    read = reader.IndexedDataset(str(tmp_path / "a.b"))
    assert [read[n].tolist() for n in range(len(read))] == [ids for ids, _ in tokens(store)]
    assert read.document_indices.tolist() == [0, 1, 2, 3, 4]


def test_megatron_says_that_it_cannot_hold_labels(build, tmp_path):
    with pytest.warns(tokenloom.TokenloomWarning, match="cannot hold labels, so 20 tokens"):
        tokenloom.export(build([chat("a", "b")]), to="megatron", out=tmp_path / "a")
    with pytest.raises(tokenloom.UsageError, match="cannot hold labels"):
        tokenloom.export(
            build([{"tokens": ["a"], "tags": ["B-X"]}]), to="megatron", out=tmp_path / "b"
        )


def test_datasets_reads_its_export(build, tmp_path):
    datasets = pytest.importorskip("datasets")
    view = build(conversations(30), shard_bytes=500, workers=1).split(0.5)[0]
    tokenloom.export(view, to="datasets", out=tmp_path / "out")
    read = datasets.load_from_disk(tmp_path / "out")
    assert [(row["input_ids"], row["labels"]) for row in read] == tokens(view)
    with pytest.raises(tokenloom.UsageError, match="not empty"):
        tokenloom.export(view, to="datasets", out=tmp_path / "out")
