import pytest

import tokenloom
from tests.support import chat, molecules
from tests.support.stores import conversations, tagger, tiny_model
from tokenloom.explorer.report import write_report
from tokenloom.explorer.subject import Subject


def report_of(path, **options):
    write_report(Subject.open(path, **options), out := path.with_name("report.html"))
    return out.read_text("utf-8")


def test_a_report_on_a_view_of_chats_shows_the_worst_with_its_prompt(build, tmp_path):
    store = build([*conversations(20), *(chat(f'<b href="{n}">?', "<i>" * 30) for n in range(9))])
    run = tokenloom.score(store.split(0.5)[1], tiny_model(), tmp_path / "run")
    html = report_of(run.path)
    worst = max(run.examples().to_pylist(), key=lambda row: row["loss"] / row["scored"])
    first = html.split('class="tl-card"')[1]
    assert Subject.open(run.path).is_aligned
    assert f"{run.metrics['perplexity']:,.3f}" in html
    assert f"&lt;iterable&gt;:{worst['line']}<" in first
    assert first.count("tl-token") == worst["length"]
    assert [
        t for t in ("<i>", "<script", "<button", 'href="', "http:", "https:") if t in html
    ] == []


def test_a_taggers_report_has_its_pages(build, tmp_path):
    rows = [{"tokens": [word, "cd"], "tags": ["B-X", "I-X"]} for word in ("ab", "ab", "e", "f")]
    store = build([*rows, {}], on_error="skip")
    for name, names in ("old", store.label_names), ("new", store.label_names[::-1]):
        tokenloom.score(store, tagger(names), tmp_path / name)
    html = report_of(tmp_path / "new", compare=str(tmp_path / "old"))
    titles = "Confusion", "Loss by label", "Errors: ", "Suspects", "Compare", "Findings", "2 copies"
    assert [title for title in (*titles, "Row 0", "Options") if f">{title}" not in html] == []


def test_a_report_draws_molecules(build, tmp_path):
    pytest.importorskip("rdkit")
    html = report_of(build(molecules.table(tmp_path / "a.csv"), tokenizer="smiles").path)
    assert f'alt="{molecules.SMILES[0]}"' in html
    assert "img-src data:" in html
