"""An outside package, `examples/outside_task.py`, can do what a built-in task does."""

import json
import runpy
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenloom
from tests.support import ROOT, chat, python, write_lines

EXAMPLE = ROOT / "examples" / "outside_task.py"
LINES = ["**** Quite good.", "* No.", "** It will do, for now."]


@pytest.fixture
def store(build, tmp_path):
    runpy.run_path(str(EXAMPLE))
    return build(write_lines(tmp_path / "data" / "a.stars", LINES).parent, most_stars=4)


@pytest.fixture
def model():
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_attention_heads": 1,
        "num_hidden_layers": 1,
    }
    config = transformers.BertConfig(vocab_size=261, num_labels=1, initializer_range=0.5, **sizes)
    return transformers.BertForSequenceClassification(config).eval()


def mean_loss_alone(model, store):
    import torch

    losses = (
        model(torch.tensor(each["input_ids"])[None], labels=torch.tensor([each["labels"]])).loss
        for each in store
    )
    return sum(losses).item() / len(store)


def test_its_option_is_a_flag_and_workers_run_it(tmp_path, small, monkeypatch):
    shutil.copy(EXAMPLE, tmp_path)
    installed = tmp_path / "outside-1.dist-info"
    write_lines(installed / "METADATA", ["Metadata-Version: 2.1", "Name: outside", "Version: 1"])
    write_lines(installed / "entry_points.txt", ["[tokenloom.plugins]", "rating = outside_task"])
    write_lines(tmp_path / "a.stars", LINES)
    monkeypatch.chdir(tmp_path)
    flags = "--tokenizer", small, "--out", "s", "--workers=2", "--shard-bytes=1", "--most-stars=8"
    assert python("-m", "tokenloom", "build", "a.stars", *flags).returncode == 0
    assert "rating: 50%" in python("-m", "tokenloom", "show", "s").stdout

    # Here the package is not installed.
    monkeypatch.chdir(ROOT)
    opened = tokenloom.open(tmp_path / "s")
    assert [each["labels"] for each in opened] == [0.5, 0.125, 0.25]
    with pytest.raises(tokenloom.UsageError, match="Install the package"):
        tokenloom.Loader(opened)


def test_a_store_that_format_1_would_misread_is_format_2(store, build):
    versions = (
        json.loads((each.path / "manifest.json").read_bytes())["version"]
        for each in (store, build([chat("a", "b")]))
    )
    assert list(versions) == [2, 1]


def test_its_option_is_checked_and_is_a_warning_for_another_task(store, build):
    with pytest.raises(tokenloom.UsageError, match="most_stars cannot be 0"):
        build([{"review": "a", "stars": 1}], most_stars=0)
    with pytest.warns(tokenloom.TokenloomWarning, match="nothing for text: most_stars"):
        build([{"text": "a"}], most_stars=3)


def test_its_field_is_batched_and_exported(store, tmp_path):
    (batch,) = tokenloom.Loader(store, batch_size=4, shuffle=False)
    assert (batch["labels"].tolist(), batch.step_targets) == ([1, 0.25, 0.5, -100], 3)
    tokenloom.export(store, to="parquet", out=tmp_path / "a.parquet")
    assert pq.read_table(tmp_path / "a.parquet")["labels"].to_pylist() == [1, 0.25, 0.5]


def test_its_objective_gives_the_models_own_loss(store, model):
    loader = tokenloom.Loader(store, batch_size=2, accumulate=2)
    assert sum(batch.loss(model).item() for batch in loader) == pytest.approx(
        mean_loss_alone(model, store), 1e-5
    )


def test_its_scorer_and_cards_make_a_report(store, model, tmp_path):
    pytest.importorskip("duckdb")
    from tokenloom.explorer.report import write_report
    from tokenloom.explorer.subject import Subject

    run = tokenloom.score(store, model, tmp_path / "run")
    assert run.metrics["loss"] == pytest.approx(mean_loss_alone(model, store), 1e-5)
    write_report(Subject.open(run.path), tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text("utf-8")
    assert "Mean squared error" in page
    assert "It will do, for now." in page


class Numbering(tokenloom.Encoder):
    fit, batching = "split", "pack"
    fields = (
        tokenloom.Field("places", pa.list_(pa.int16()), "token", padding=-1),
        tokenloom.Field("words", pa.list_(pa.string())),
    )

    def encode(self, records, log):
        ids = [list(record.text.encode()) for record in records]
        made = tokenloom.Examples.from_lists(ids, [[1] * len(own) for own in ids], range(len(ids)))
        made.columns["places"] = pa.array([range(len(own)) for own in ids], pa.list_(pa.int16()))
        made.columns["words"] = pa.array([list(record.text) for record in records])
        return made


def test_a_field_is_cut_by_its_level_and_not_by_its_name_or_length(build):
    dialect = tokenloom.Dialect(
        "a", "numbered", lambda row: "a" in row, lambda row: tokenloom.Document(row["a"])
    )
    tokenloom.register(tokenloom.TaskSpec(name="numbered", encoder=Numbering, dialects=[dialect]))
    store = build([{"a": "abcde"}], max_length=4)
    assert [each["places"].tolist() for each in store] == [[0, 1, 2, 3], [3, 4]]
    assert [each["words"] for each in store] == [list("abcde")] * 2
    with pytest.warns(tokenloom.TokenloomWarning, match="cut into pieces"):
        loader = tokenloom.Loader(build([{"a": "abcde"}]), 4, batch_size=2, shuffle=False)
    assert next(iter(loader))["places"].tolist() == [[0, 1, 2, 3], [3, 4, -1, -1]]


def test_a_registered_task_may_have_a_name_that_is_now_built_in(build, tmp_path):
    example = {"input_ids": [5, 6], "labels": [5, 6]}
    tokenloom.register_task("classification", lambda record, tokenizer: example)
    tokenloom.register_dialect(
        "a", task="classification", matches=bool, parse=lambda row: tokenloom.Document(row["a"])
    )
    store = build([{"a": "b"}])
    assert (
        tokenloom.convert([{"a": "b"}], to="openai", out=tmp_path / "a.jsonl").summary["written"]
        == 1
    )
    assert python("-m", "tokenloom", "show", store.path).returncode == 0


def test_the_flat_options_are_checked_and_know_which_shape_a_shard():
    from tokenloom.options import Options

    shaping = Options.from_keywords({"target": "a.de", "workers": 2}).shaping()
    assert (shaping["target"], "workers" in shaping) == (["a.de"], False)
    with pytest.raises(tokenloom.UsageError, match="limit cannot be 0"):
        Options(limit=0)
