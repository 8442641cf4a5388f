import json
import random

import pytest
from typer.testing import CliRunner

import tokenloom
from tests.support import codes, real_data
from tests.support.stores import tagger
from tokenloom.cli import app

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

NER = "dslim/bert-base-NER"


@pytest.mark.slow
def test_a_real_tagger_agrees_with_a_plain_loop_and_seqeval(build, tmp_path):
    from seqeval.metrics import f1_score
    from seqeval.scheme import IOB2

    path = real_data("tagging/en_ewt-ud-dev.iob2")
    store = build(path, tokenizer=NER, limit=80)
    command = [
        "score",
        str(store.path),
        "--model",
        NER,
        "--out",
        str(tmp_path / "run"),
        "--hidden-states",
    ]
    report = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)
    table = tokenloom.open_run(tmp_path / "run").tokens().to_pandas()

    tokenizer = transformers.AutoTokenizer.from_pretrained(NER)
    model = transformers.AutoModelForTokenClassification.from_pretrained(NER)
    records, gold, predicted = {r.line: r for r in tokenloom.read(path)}, [], []
    for number, example in enumerate(store):
        record, own = records[example["line"]], table[table.example == number]
        inputs = tokenizer(record.words, is_split_into_words=True, return_tensors="pt")
        with torch.no_grad():
            output = model(**inputs, output_hidden_states=True)
        logits = output.logits[0, [inputs.word_ids().index(n) for n in range(len(record.words))]]
        gold.append(record.tags)
        predicted.append([model.config.id2label[n] for n in logits.argmax(-1).tolist()])
        ids = torch.tensor([model.config.label2id[tag] for tag in record.tags])
        losses = torch.nn.functional.cross_entropy(logits, ids, reduction="none")
        assert own.loss.dropna().tolist() == pytest.approx(losses.tolist(), abs=1e-3)
        assert own.dropna().word.tolist() == record.words
        assert own.hidden_state.iloc[1] == pytest.approx(
            output.hidden_states[-1][0, 1].numpy(), abs=1e-2
        )
    assert report["f1"] == pytest.approx(f1_score(gold, predicted, mode="strict", scheme=IOB2))
    assert report["lenient"]["f1"] == pytest.approx(f1_score(gold, predicted))
    assert "Lenient" in CliRunner().invoke(app, command).stdout


def test_labels_are_matched_by_name_and_metrics_count_words(build, spaceless, tmp_path):
    store = build(
        [{"tokens": ["gdd", "ehh", "f"], "tags": ["O", "B-LOC", "I-LOC"]}], tokenizer=spaceless
    )
    run = tokenloom.score(
        store, tagger(["I-PER", "B-LOC", "I-LOC", "O", "B-PER"]), tmp_path / "run"
    )
    assert (run.metrics["f1"], run.metrics["words"], run.metrics["strict"]["support"]) == (1, 3, 1)
    right = -torch.tensor([2.0, 0, 0, 0, 0]).log_softmax(0)[0].item()
    assert run.examples()["loss"].to_pylist() == pytest.approx([3 * right])


def test_labels_given_in_iob1_are_scored_as_iob1(build, spaceless, tmp_path):
    rows, names = [{"tokens": ["e", "d", "e"], "tags": ["I-A", "O", "I-A"]}], ["O", "I-A"]
    run = tokenloom.score(
        build(rows, tokenizer=spaceless, labels=names), tagger(names), tmp_path / "run"
    )
    assert (run.metrics["f1"], run.metrics["strict"]["support"]) == (1, 2)


def test_a_type_that_only_one_side_knows(build, spaceless, tmp_path):
    store = build(
        [{"tokens": ["e", "g", "d"], "tags": ["B-LOC", "O", "B-NEW"]}], tokenizer=spaceless
    )
    model = tagger(["O", "B-LOC", "I-LOC", "B-MISC", "I-MISC"])
    run = tokenloom.score(store, model, tmp_path / "run")
    assert codes(run.findings) == ["type-not-in-data", "type-not-in-model"]
    assert run.metrics["errors"] == {"missed": 1, "spurious": 1, "boundary": 0, "type": 0}
    assert [loss is None for loss in run.tokens()["loss"].to_pylist()] == [False, False, True]

    ignoring = tokenloom.score(store, model, tmp_path / "run", ignore_type="MISC")
    assert (ignoring.metrics["errors"]["spurious"], codes(ignoring.findings)) == (
        0,
        ["type-not-in-model"],
    )
    as_o = torch.tensor([0, 0, 0, 2.0, 0]).softmax(0)[[0, 3, 4]].sum().item()
    assert ignoring.tokens()["confidence"][1].as_py() == pytest.approx(as_o)


def test_windows_give_every_word_one_prediction_and_do_not_cut_entities(build, spaceless, tmp_path):
    rng, names = random.Random(0), ["O", "B-A", "I-A", "B-B", "I-B"]
    words = [rng.choice("defffgh") + "x" * rng.randint(0, 3) for _ in range(200)]
    rows = [
        {
            "tokens": words,
            "tags": [rng.choice([names["defgh".index(w[0])]] * 4 + ["O"]) for w in words],
        }
    ]
    whole, cut = (
        tokenloom.score(
            build(rows, tokenizer=spaceless, max_length=limit), tagger(names), tmp_path / "run"
        ).metrics
        for limit in (512, 16)
    )
    assert (cut["words"], whole["examples"]) == (200, 1)
    assert (cut["strict"], cut["lenient"]) == (whole["strict"], whole["lenient"])


def test_the_loaders_loss_is_the_models_own(build, spaceless):
    rows = [{"tokens": ["e", "gg"], "tags": ["B-A", "O"]}, {"tokens": ["d"], "tags": ["O"]}]
    (batch,) = tokenloom.Loader(build(rows, tokenizer=spaceless), batch_size=2, tensors="torch")
    model = transformers.BertForTokenClassification(tagger(["O", "B-A", "I-A"]).config).eval()
    torch.testing.assert_close(batch.loss(model), model(**batch).loss)
