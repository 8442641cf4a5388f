import csv

import pytest
from typer.testing import CliRunner

import tokenloom
from tests.support import ROOT, codes
from tests.support.training import gradient
from tokenloom.cli import app

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
sklearn = pytest.importorskip("sklearn.metrics")

SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
BERT = "google-bert/bert-base-cased"
REVIEWS = ROOT / "examples" / "reviews.csv"
PAIRS = [
    {"premise": "warp " * (1 + n % 4), "hypothesis": "weft " * (1 + n % 3), "label": "abc"[n % 3]}
    for n in range(7)
]


def classifier(kind, store, names="abc", **more):
    torch.manual_seed(0)
    sizes = {
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_hidden_layers": 1,
        "initializer_range": 0.5,
    }
    sizes |= {
        "num_attention_heads": 2,
        "num_key_value_heads": 2,
        "vocab_size": len(store.tokenizer.pieces),
    }
    config = getattr(transformers, f"{kind}Config")(id2label=dict(enumerate(names)), **sizes | more)
    return transformers.AutoModelForSequenceClassification.from_config(config).eval()


def losses_alone(model, store):
    keys = "input_ids", "token_type_ids", "labels"
    return [
        model(**{key: torch.tensor(each[key])[None] for key in keys if key in each}).loss
        for each in store
    ]


@pytest.mark.slow
def test_a_real_model_scores_as_a_plain_loop_does(build, tmp_path):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(SST2)
    tokenizer = transformers.AutoTokenizer.from_pretrained(SST2)
    rows = list(csv.DictReader(REVIEWS.read_text("utf-8").splitlines()))
    chances = [
        model(**tokenizer(row["text"], return_tensors="pt")).logits[0].softmax(0) for row in rows
    ]
    predicted = [model.config.id2label[each.argmax().item()].lower() for each in chances]
    labels = [row["label"] for row in rows]
    assert predicted != labels

    store = build(REVIEWS, tokenizer=SST2, task="classification")
    done = CliRunner().invoke(
        app, ["score", str(store.path), "--model", SST2, "--out", str(tmp_path / "run")]
    )
    run = tokenloom.open_run(tmp_path / "run")
    assert run.examples()["prediction"].to_pylist() == predicted
    assert run.examples()["confidence"].to_pylist() == pytest.approx(
        [each.max().item() for each in chances], 1e-5
    )
    assert run.metrics["accuracy"] == (accuracy := sklearn.accuracy_score(labels, predicted))
    assert run.metrics["macro_f1"] == pytest.approx(
        sklearn.f1_score(labels, predicted, average="macro")
    )
    assert (
        run.metrics["confusion"]["counts"] == sklearn.confusion_matrix(labels, predicted).tolist()
    )
    assert f"Accuracy {accuracy:.3f}" in done.output
    (batch,) = tokenloom.Loader(store, batch_size=8, tensors="torch")
    assert model(**batch).loss.item() == pytest.approx(run.metrics["loss"], 1e-4)


@pytest.mark.parametrize(
    ("kind", "tokenizer", "config"),
    [("Bert", {"tokenizer": BERT}, {}), ("Llama", {}, {"pad_token_id": 200})],
)
def test_gradients_and_scores_are_those_of_each_example_alone(
    build, tmp_path, kind, tokenizer, config
):
    store = build(PAIRS, task="classification", **tokenizer)
    model = classifier(kind, store, **config)
    alone = losses_alone(model, store)
    (sum(alone) / len(alone)).backward()
    expected = gradient(model)
    for rank in range(2):
        for batch in tokenloom.Loader(store, batch_size=3, accumulate=2, rank=rank, world_size=2):
            (batch.loss(model) / 2).backward()
    torch.testing.assert_close(gradient(model), expected, atol=1e-5, rtol=1e-4)
    scored = tokenloom.score(store, model, tmp_path / "run").examples()["loss"].to_pylist()
    assert scored == pytest.approx([each.item() for each in alone], 1e-4)


def test_a_decoder_with_no_padding_is_scored_and_is_refused_a_batch(build, tmp_path):
    store = build(PAIRS, task="classification")
    model = classifier("Llama", store)
    scored = tokenloom.score(store, model, tmp_path / "run").examples()["loss"].to_pylist()
    assert scored == pytest.approx([each.item() for each in losses_alone(model, store)], 1e-4)
    with pytest.raises(tokenloom.UsageError, match="pad_token_id"):
        next(iter(tokenloom.Loader(store, batch_size=2))).loss(model)


def test_unnamed_classes_are_the_stores_in_order_even_if_those_are_digits(build, tmp_path):
    store = build([{"text": "a", "label": 0}], task="classification", labels="1,0")
    model = classifier("Bert", store, ["LABEL_0", "LABEL_1"])
    loss = tokenloom.score(store, model, tmp_path / "run").metrics["loss"]
    assert loss == pytest.approx(losses_alone(model, store)[0].item(), 1e-4)


def test_labels_are_matched_by_name(build, tmp_path):
    store = build([*PAIRS, {"text": "a", "label": -1}], task="classification")

    def run(names):
        return tokenloom.score(store, classifier("Bert", store, names), tmp_path / "run")

    plain, turned = run("abc").examples()["prediction"].to_pylist(), run("CAX")
    predicted = turned.examples()["prediction"].to_pylist()
    assert predicted == [{"a": "c", "b": "a", "c": "X"}[each] for each in plain]
    assert (codes(turned.findings), turned.metrics["labelled"]) == (["type-not-in-model"], 7)
    labels = [row["label"] for row in PAIRS]
    assert turned.metrics["macro_f1"] == pytest.approx(
        sklearn.f1_score(labels, predicted[:7], average="macro")
    )
    assert codes(run(["LABEL_0", "LABEL_1", "LABEL_2"]).findings) == ["unnamed-labels"]
    with pytest.raises(tokenloom.UsageError, match="no name in common"):
        run("xyz")


@pytest.mark.parametrize("labelled", [True, False])
def test_the_explorer_shows_the_confusion_and_its_examples(build, tmp_path, labelled):
    pytest.importorskip("duckdb")
    from tokenloom.explorer import queries
    from tokenloom.explorer.report import write_report
    from tokenloom.explorer.subject import Subject

    store = build(
        [row | ({} if labelled else {"label": -1}) for row in PAIRS], task="classification"
    )
    run = tokenloom.score(store, classifier("Bert", store), tmp_path / "run")
    write_report(Subject.open(run.path), tmp_path / "a.html")
    assert 'class="tl-matrix"' in (tmp_path / "a.html").read_text("utf-8")
    if labelled:
        guess = run.examples()["prediction"][1].as_py()
        assert 1 in queries.ranked(run, label="b", prediction=guess).rows["example"].to_pylist()
        assert queries.search(store, "WEFT", label="b").rows["example"].to_pylist() == [1, 4]
