import math
import re

import numpy as np
import pytest

import tokenloom
from tests.support import ROOT, molecules
from tests.support.browser import click, exploring, go_to, settle, type_in
from tests.support.stores import tiny_model

pytestmark = pytest.mark.slow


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


def test_cloze_options_have_probabilities_and_the_probe_gives_hints(page, build, tmp_path):
    tiny_model().save_pretrained(tmp_path / "model")
    store = build([{"question": "The _ is warm.", "options": ["wool", "loom"], "answer": "wool"}])
    (item,) = tokenloom.score(store, tmp_path / "model", tmp_path / "run").examples().to_pylist()
    wool, loom = item["scores"]
    with exploring(tmp_path / "run") as (address, _):
        page.goto(address)
        settle(page, "95% interval")
        share = f"{1 / (1 + math.exp(loom - wool)):.3f}"
        assert re.search(rf"wool.*{share}\s+loom", go_to(page, "By loss", "Probability"), re.S)
        assert share in click(page, "Probe", "typed:1")
        type_in(page, "Sentence, with _ for the gap", "No gap here.")
        settle(page, "Put _ in the sentence")


def test_the_probe_takes_a_translation(page, build, tmp_path):
    tiny_model().save_pretrained(tmp_path / "model")
    store = build([{"source_text": "a loom", "target_text": "ein Webstuhl"}])
    (pair,) = tokenloom.score(store, tmp_path / "model", tmp_path / "run").examples().to_pylist()
    with exploring(tmp_path / "run") as (address, _):
        page.goto(f"{address}/probe?typed=a+loom&typed=ein+Webstuhl")
        settle(page, f"{pair['loss']:.2f} in all")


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
        go_to(page, "Pairs", "Right by")
        click(page, "Drop", "Marked to drop", "button")
        assert page.locator(".tl-drop").count() == 2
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
        go_to(page, "Metrics", "Macro F1")
        page.locator(".tl-table").get_by_text("negative").click()
        assert "coat rack" in settle(page, "predicted wrongly")
        go_to(page, "Examples", "label: positive")
        go_to(page, "Batches", "Row 3")
        go_to(page, "Probe", "Type something")
        page.get_by_label("Text", exact=True).fill("A wonderful loom.")
        page.get_by_role("button", name="Predict").click()
        settle(page, "predicted positive")
