import csv
import re
from pathlib import Path

import pytest

import tokenloom
from tests.support.browser import (
    click,
    downloaded,
    exploring,
    go_to,
    pick,
    run_printed,
    settle,
    type_in,
)
from tests.support.stores import tagger
from tests.support.tagged import NER, conll

pytestmark = pytest.mark.slow

HOSTILE = "<script>window.hacked=1</script> **bold** $x$ =1+1 o'clock <img/src=//a.invalid>"
SENTENCES = [
    "Marta/B-PER Keller/I-PER moved to Lisbon/B-LOC last spring .",
    "The train from Vienna/B-LOC to Prague/B-LOC was late .",
    "She works for Siemens/B-ORG in Munich/B-LOC .",
    "We flew to Lisbon/B-PER on Monday .",
    "The weather in Lisbon/B-LOC is mild .",
    "The weather in Lisbon/B-LOC is mild .",
    f"He wrote {HOSTILE}",
]


def scored(folder, sentences, **options):
    (folder / "dev.conll").write_text(conll(sentences))
    store = tokenloom.build(folder / "dev.conll", tokenizer=NER, out=folder / "dev.store")
    return store, tokenloom.score(store, NER, folder / "dev.run", **options)


def test_every_page_of_a_real_run(page, tmp_path):
    store, run = scored(tmp_path, SENTENCES, hidden_states=True)
    (other := tagger(store.label_names)).resize_token_embeddings(
        len(store.tokenizer.pieces), mean_resizing=False
    )
    tokenloom.score(store, other, tmp_path / "other.run")

    with exploring(run.path) as (address, process):
        page.goto(address)
        assert "F1, strict" in settle(page, "Confusion")
        server = pytest.importorskip("psutil").Process(process.pid)
        assert {each.laddr.ip for each in server.net_connections()} == {"127.0.0.1"}

        page.get_by_title("B-PER predicted as B-LOC").click()
        said = settle(page, "1–1 of 1 examples")
        assert ("Example 3" in said, "[CLS]" in said) == (True, False)
        assert page.locator(".tl-marked").all_inner_texts() == ["Lisbon"]
        assert re.search(r"Example \d", click(page, "Clear", "1–7 of 7"))[0] == "Example 3"
        page.go_back()
        settle(page, "1–1 of 1 examples")
        go_to(page, "Metrics", "Confusion")
        assert "Type · 1" in click(page, "PER", "1–1 of 1 such errors")
        go_to(page, "Tokens and labels", "Median")
        page.locator(".tl-table a").first.click()
        settle(page, "1–4 of 4 examples")
        assert "Words fixed" in go_to(page, "Compare", "Words broken")

        go_to(page, "Embeddings", "A sample of")
        point = page.locator(".scatterlayer .point").last.bounding_box()
        page.mouse.click(
            point["x"] + point["width"] / 2, point["y"] + point["height"] / 2, delay=50
        )
        settle(page, "1–1 of 1 sentences")
        box = page.locator(".nsewdrag").bounding_box()
        page.mouse.move(box["x"] + 2, box["y"] + 2)
        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] - 2, box["y"] + box["height"] - 2, steps=4)
        page.mouse.up()
        settle(page, "of 7 sentences")
        type_in(page, "Word", "vienna")
        assert re.search(r"Cosine\s+(Prague|Munich|Lisbon)", settle(page, "Nearest to “Vienna”"))

        assert "Tokens labelled" in go_to(page, "Overview", "Lengths in tokens")
        go_to(page, "Examples", "1–7 of 7 matching")
        type_in(page, "Search", "o'clock")
        settle(page, "1–1 of 1 matching")
        assert page.locator(".tl-marked").all_inner_texts() == ["o'clock"]
        said = click(page, "Source", '"tokens"')
        assert [word for word in HOSTILE.split() if word not in said] == []
        go_to(page, "Batches", "Row 3")
        go_to(page, "Duplicates", "2 copies")
        assert "Marta Keller moved" in go_to(page, "Tables", "1–7 of 7 rows")
        click(page, "loss", "loss ↓")
        assert "We flew" in page.locator("tbody tr").first.inner_text()
        click(page, "Tokens", "word_id", "radio")
        words = {row["word"] for row in csv.DictReader(downloaded(page, "CSV").splitlines())}
        assert ("'=1+1" in words, "=1+1" in words) == (True, False)
        assert not any("libtorch" in each.path for each in server.memory_maps())

        go_to(page, "Suspects", "The model says B-LOC")
        assert re.search(r"Lisbon\s+B-LOC", click(page, "Probe", "Confidence"))
        type_in(page, "Sentence", "Tom lives in Oslo.")
        assert re.search(r"Tom\s*B-PER.*Oslo\s*B-LOC", settle(page, "Oslo"), re.S)
        go_to(page, "Suspects", "The model says B-LOC")
        said = click(page, "Activations", "Factor 6")
        assert ("36,864 neurons" in said, "Example 3" in said) == (True, True)
        assert page.evaluate("window.hacked") is None


def test_two_rounds_of_correct_convert_build_score_and_compare(page, tmp_path):
    right = [*SENTENCES[:3], "He left for the United/B-LOC States/I-LOC in May ."]
    right.append("I met Anna/B-PER Berg/I-PER there .")
    wrong = [*right[:3], "He left for the/B-LOC United/I-LOC States/I-LOC in May ."]
    wrong.append("I met Anna Berg/B-ORG there .")
    _, run = scored(tmp_path, wrong)

    with exploring(run.path) as (address, _):
        page.goto(f"{address}/suspects")
        settle(page, "0 corrections so far")
        card = page.locator(".tl-card", has_text="the United States")
        card.get_by_role("button", name="Accept").click()
        settle(page, "2 corrections so far")
        assert card.locator(".tl-replaced").all_inner_texts() == ["B-LOC", "I-LOC"]
        first, *_ = run_printed(go_to(page, "Corrections", "tokenloom score"))
        assert Path(first).read_text() == conll([*right[:4], wrong[4]])
        said = go_to(page, "Compare", "After")
        # Of eight entities, the model agreed on six, and then on seven.
        assert re.search(r"F1 before\s+0.750\s+F1 after\s+0.875\s+Words fixed\s+2\s", said)

        # The second round keeps the first one's names, and the page stays open.
        go_to(page, "Suspects", "2 corrections so far")
        scored(tmp_path, [*right[:4], wrong[4]])
        assert "United" not in settle(page, "0 corrections so far")
        page.locator(".tl-card").first.get_by_text("Berg", exact=True).first.click()
        pick(page, "First word", "3. Anna")
        pick(page, "Type", "PER")
        page.get_by_role("dialog").get_by_text("I-PER").wait_for()
        page.get_by_role("button", name="Apply").click()
        settle(page, "2 corrections so far")
        page.locator(".tl-card").first.get_by_role("button", name="Undo corrections").click()
        settle(page, "0 corrections so far")
        click(page, "Accept", "2 corrections so far", "button")
        said = go_to(page, "Corrections", "2 retired")
        page.get_by_role("button", name="Write the corrected file").click()
        assert downloaded(page, "Download") == conll(right)
        second, *_ = run_printed(said)
        assert (second != first, Path(second).read_text()) == (True, conll(right))
        assert re.search(r"F1 before\s+0.875\s+F1 after\s+1.000", go_to(page, "Compare", "After"))


def test_umap_warns_and_then_runs(page, build, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")  # For so few words, compiling is the slow way.
    rows = [{"tokens": list("abcdefgh"[n:]), "tags": ["B-X"] * (8 - n)} for n in range(6)]
    store = build(rows)
    tokenloom.score(store, tagger(store.label_names), tmp_path / "run", hidden_states=True)
    with exploring(tmp_path / "run") as (address, _):
        page.goto(f"{address}/embeddings?method=UMAP")
        settle(page, "can take a few minutes")
        page.get_by_role("button", name="Run UMAP").click()
        settle(page, "A sample of 33")
        page.wait_for_function("document.querySelectorAll('.scatterlayer .point').length === 33")


def test_a_run_that_lacks_its_states_and_its_store_says_what_gives_them(page, build, tmp_path):
    store = build([{"tokens": ["a", "b"], "tags": ["B-Y", "B-X"]}])
    tokenloom.score(store, tagger(store.label_names), tmp_path / "run", ignore_type="Y")
    store.path.rename(tmp_path / "gone")
    with exploring(tmp_path / "run") as (address, _):
        page.goto(f"{address}/embeddings")
        said = settle(page, "--hidden-states")
        assert f"--ignore-type Y --hidden-states --out {tmp_path / 'run-2'}" in said
        go_to(page, "Overview", "tokenloom build")
        go_to(page, "Compare", "--compare OTHER")
        go_to(page, "Suspects", "suspects")
        go_to(page, "By loss", "1–1 of 1")
        assert "B-X" in click(page, "Open", "Example 0")
