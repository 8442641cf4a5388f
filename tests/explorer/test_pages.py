"""The explorer in a real browser. Each server is dear to start, so each test goes a long way."""

import csv
import re
import shlex

import numpy as np
import pytest
from typer.testing import CliRunner

import tokenloom
from tests.support import ROOT, molecules
from tests.support.browser import chromium, exploring, go_to, settle
from tests.support.stores import tagger, tiny_model
from tokenloom.cli import app

pytest.importorskip("streamlit")
psutil = pytest.importorskip("psutil")
pytestmark = pytest.mark.slow

NER = "dslim/bert-base-NER"
HOSTILE = [
    "<script>window.hacked=1</script>",
    "**bold**",
    "$x$",
    "=1+1",
    "o'clock",
    "<img/src=//a.invalid>",
]
SENTENCES = [
    "Marta/B-PER Keller/I-PER moved to Lisbon/B-LOC last spring .",
    "The train from Vienna/B-LOC to Prague/B-LOC was late .",
    "She works for Siemens/B-ORG in Munich/B-LOC .",
    "We flew to Lisbon/B-PER on Monday .",
    "The weather in Lisbon/B-LOC is mild .",
    "The weather in Lisbon/B-LOC is mild .",
    "He wrote " + " ".join(HOSTILE),
]


def conll(sentences):
    def line(word):
        return "\t".join(word.split("/")) if re.search("/[BI]-", word) else f"{word}\tO"

    return "".join("\n".join(map(line, each.split())) + "\n\n" for each in sentences)


@pytest.fixture
def page():
    with chromium() as browser:
        page, asked = browser.new_page(viewport={"width": 1360, "height": 1000}), []
        page.on("request", lambda request: asked.append(request.url))
        yield page
        assert [
            url for url in asked if not re.match(r"http://127\.0\.0\.1:|data:|blob:", url)
        ] == []


def type_in(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Enter")


def test_every_page_of_a_real_run_and_a_correction_through_to_the_file(page, tmp_path):
    (source := tmp_path / "dev.conll").write_text(conll(SENTENCES))
    store = tokenloom.build(source, tokenizer=NER, out=tmp_path / "dev.store")
    tokenloom.score(store, NER, tmp_path / "dev.run", hidden_states=True)
    (other := tagger(store.label_names)).resize_token_embeddings(
        len(store.tokenizer.pieces), mean_resizing=False
    )
    tokenloom.score(store, other, tmp_path / "other.run")

    with exploring(tmp_path / "dev.run") as (address, process):
        page.goto(address)
        assert "F1, strict" in settle(page, "Confusion")
        server = psutil.Process(process.pid)
        assert {each.laddr.ip for each in server.net_connections()} == {"127.0.0.1"}

        page.get_by_title("B-PER predicted as B-LOC").click()
        assert "1–1 of 1 examples" in settle(page, "Example 3")
        assert page.locator(".tl-marked").all_inner_texts() == ["Lisbon"]

        assert re.search(r"Example \d", go_to(page, "By loss", "1–7 of 7"))[0] == "Example 3"
        go_to(page, "Tokens and labels", "Median")
        page.locator("[data-pick]").first.click()
        settle(page, "1–4 of 4 examples")
        go_to(page, "Errors", "Missed")
        page.get_by_text("Type · 1").click()
        settle(page, "1–1 of 1 such errors")
        assert "Words broken" in go_to(page, "Compare", "Words fixed")

        go_to(page, "Embeddings", "A sample of")
        box = page.locator(".nsewdrag").bounding_box()
        page.mouse.move(box["x"] + 2, box["y"] + 2)
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] - 2, box["y"] + box["height"] - 2, steps=4)
        page.mouse.up()
        settle(page, "of 7 sentences")
        type_in(page, "Word", "vienna")
        assert re.search(r"Cosine\s+(Prague|Munich|Lisbon)", settle(page, "Of “Vienna”"))

        assert "Tokens labelled" in go_to(page, "Overview", "Lengths in tokens")
        go_to(page, "Examples", "1–7 of 7 matching")
        type_in(page, "Search", "o'clock")
        settle(page, "1–1 of 1 matching")
        page.get_by_text("Whole example and source record").click()
        said = settle(page, '"tokens"')
        assert [word for word in HOSTILE if word not in said] == []
        go_to(page, "Batches", "Row 3")
        go_to(page, "Duplicates", "2 copies")
        go_to(page, "Tables", "1–7 of 7 rows")
        page.get_by_role("radio", name="Tokens").click()
        settle(page, "word_id")
        with page.expect_download() as download:
            page.get_by_role("button", name="CSV").click()
        words = {
            row["word"] for row in csv.DictReader(download.value.path().read_text().splitlines())
        }
        assert ("'=1+1" in words, "=1+1" in words) == (True, False)

        assert "The model says B-LOC" in go_to(page, "Suspects", "likeliest suspects")
        page.get_by_role("button", name="Accept").first.click()
        command = re.search(
            "tokenloom (convert .*) corrected.conll", settle(page, "1 correction so far")
        )
        assert not any("libtorch" in each.path for each in server.memory_maps())

        go_to(page, "Probe", "Type something")
        type_in(page, "Sentence", "Tom lives in Oslo.")
        assert re.search(r"Tom\s+B-PER.*Oslo\s+B-LOC", settle(page, "Confidence"), re.S)
        assert "36,864 neurons" in go_to(page, "Activations", "Factor 6")
        assert page.evaluate("window.hacked") is None

    corrected = tmp_path / "corrected.conll"
    assert CliRunner().invoke(app, [*shlex.split(command[1]), str(corrected)]).exit_code == 0
    assert corrected.read_text() == conll(
        each.replace("Lisbon/B-PER", "Lisbon/B-LOC") for each in SENTENCES
    )
    assert source.read_text() == conll(SENTENCES)


def test_molecules_are_drawn_and_audio_plays(page, build, tmp_path):
    store = build(molecules.table(tmp_path / "a.csv"), tokenizer="smiles")
    with exploring(store.path) as (address, _):
        page.goto(f"{address}/examples")
        settle(page, "1–10 of 13")
        assert (
            page.get_by_alt_text(molecules.SMILES[0]).evaluate("image => image.naturalWidth") == 320
        )

    pytest.importorskip("soundfile").write(tmp_path / "a.wav", np.sin(np.arange(4000) / 5), 8000)
    store = build([{"audio_filepath": str(tmp_path / "a.wav"), "text": "hum"}], audio_tag="<s>")
    with exploring(store.path) as (address, _):
        page.goto(f"{address}/examples")
        settle(page, "♪ 0.50 s")
        page.wait_for_function("document.querySelector('audio')?.duration === 0.5")


def test_a_run_that_lacks_its_states_and_its_store_says_what_gives_them(page, build, tmp_path):
    store = build([{"tokens": ["a", "b"], "tags": ["O", "B-X"]}])
    tokenloom.score(store, tagger(store.label_names), tmp_path / "run")
    store.path.rename(tmp_path / "gone")
    with exploring(tmp_path / "run") as (address, _):
        page.goto(f"{address}/embeddings")
        settle(page, "--hidden-states")
        go_to(page, "Overview", "tokenloom build")
        go_to(page, "Compare", "--compare OTHER")
        go_to(page, "By loss", "Example 0")


def test_pairs_are_ranked_by_how_wrong_the_model_is(page, build, tmp_path):
    long, short = "a long and unlikely answer", "no"
    rows = [
        {"prompt": "Why?", "chosen": short, "rejected": long},
        {"prompt": "How?", "chosen": long, "rejected": short},
    ]
    tiny_model().save_pretrained(tmp_path / "model")
    tokenloom.score(build(rows), tmp_path / "model", tmp_path / "run")
    with exploring(tmp_path / "run") as (address, _):
        page.goto(address)
        settle(page, "Mean log-probability")
        go_to(page, "Pairs", "Right by")
        worst = page.locator(".tl-pair").first.inner_text()
        assert all(part in worst for part in ("Example 2", "chosen:", "Example 3", "rejected:"))
        go_to(page, "Examples", "Example 3 (rejected)")
        assert page.locator(".tl-pair").count() == 2
        go_to(page, "Batches", "(chosen)")
        go_to(page, "Probe", "Type something")
        for label, text in ("User", "q"), ("Chosen reply", "a"), ("Rejected reply", "b"):
            page.get_by_label(label, exact=True).fill(text)
        page.get_by_role("button", name="Predict").click()
        settle(page, "rejected: loss")


def test_a_classifiers_confusion_leads_to_its_examples(page, build, tmp_path):
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    store = build(ROOT / "examples" / "reviews.csv", tokenizer=name, task="classification")
    tokenloom.score(store, name, tmp_path / "run")
    with exploring(tmp_path / "run") as (address, _):
        page.goto(address)
        settle(page, "Macro F1")
        page.get_by_title("negative predicted as positive").click()
        settle(page, "coat rack")
        go_to(page, "Examples", "label: positive")
        go_to(page, "Batches", "Row 3")
        go_to(page, "Probe", "Type something")
        page.get_by_label("Text", exact=True).fill("A wonderful loom.")
        page.get_by_role("button", name="Predict").click()
        settle(page, "predicted positive")
