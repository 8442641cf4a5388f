import json
import re

import pytest

import tokenloom
from tests.support import chat, write_lines
from tests.support.browser import (
    click,
    downloaded,
    exploring,
    go_to,
    run_printed,
    settle,
    type_in,
)
from tests.support.s3 import s3_server
from tests.support.stores import tiny_model

pytestmark = pytest.mark.slow

TOPIC = "![x](http://a.invalid/x)"
ROWS = [
    chat(
        f"question {n}",
        f"{'abcdefg'[n % 7] * (n + 3)} {n}",
        **{TOPIC: ["math", "it's"][n % 3 == 0]},
    )
    for n in range(24)
]


def test_from_a_chat_runs_worst_examples_to_a_view_that_a_loader_serves(page, build, tmp_path):
    store = build(write_lines(tmp_path / "chats.jsonl", ROWS), keep=[TOPIC])
    run = tokenloom.score(store, tiny_model(), tmp_path / "run")
    losses = {row["example"]: row["loss"] / row["scored"] for row in run.examples().to_pylist()}
    worst = sorted((n for n in losses if n % 3), key=losses.get, reverse=True)
    limit = (losses[worst[3]] + losses[worst[4]]) / 2

    with exploring(run.path) as (address, _):
        page.goto(f"{address}/by-loss")
        settle(page, "1–10 of 24")
        page.get_by_role("button", name="Filters").click()
        topics = page.get_by_test_id("stMultiSelect")
        assert TOPIC in topics.inner_text()
        topics.locator("input").click()
        page.get_by_role("option", name="math").click()
        said = settle(page, "1–10 of 16")
        assert list(map(int, re.findall(r"Example (\d+)", said))) == worst[:10]
        page.keyboard.press("Escape")
        page.get_by_role("heading", name="Examples by loss").click()
        click(page, "Right", "Marked right", "button")
        last = page.locator(".tl-card").nth(9)
        last.get_by_role("button", name="Drop").click()
        settle(page, "Marked to drop")
        click(page, "Drop", "Marked to drop", "button")
        page.locator(".tl-card").nth(1).get_by_role("button", name="Unmark").click()
        page.locator(".tl-card").nth(1).get_by_role("button", name="Drop").wait_for()

        click(page, "Keep only these", "1–2 of 2 marked records")
        page.get_by_role("button", name="Filters").click()
        type_in(page, "Mean loss, at most", str(limit))
        said = settle(page, "mean_loss <=")
        page.keyboard.press("Escape")
        kept = sorted({worst[0], *worst[4:]} - {worst[9]})
        assert re.search(rf"Kept\s+{len(kept)}\s", said)
        view = re.search(r"as (\S+view)", click(page, "Save view", "Saved", "button"))[1]
        loader = tokenloom.Loader(view, seq_len=256, batch_size=2)
        assert sorted(number["line"] - 1 for batch in loader for number in batch.info) == kept

        page.get_by_role("button", name="Write the cleaned file").click()
        assert list(map(json.loads, downloaded(page, "Download").splitlines())) == [
            ROWS[n] for n in kept
        ]
    (tmp_path / view).unlink()
    assert (
        tokenloom.open(run_printed(said.partition("tokenloom convert")[0])[0]).numbers.tolist()
        == kept
    )


def test_a_stores_pages_keep_their_state_and_follow_a_rebuild(page, build, tmp_path, monkeypatch):
    (folder := tmp_path / "data").mkdir()
    monkeypatch.chdir(folder)
    rows = [*ROWS, chat("q", "x " * 400 + "needle" + " y" * 400), {"messages": 1}, {"messages": 2}]
    write_lines(folder / "chats.jsonl", rows)
    store = build(
        "chats.jsonl", on_error="skip", max_length=4000, out=tmp_path / "deep" / "chats.store"
    )
    with exploring(store.path, cwd=tmp_path) as (address, _):
        page.goto(address)
        said = settle(page, "Chat template")
        assert re.search(r"max_length\s+4000", said)
        page.locator(".tl-columns a").last.click()
        settle(page, "1–1 of 1 matching")
        assert "needle" not in click(page, "Clear", "1–10 of 25 matching")
        page.get_by_role("button", name="Page 2").click()
        settle(page, "11–20 of 25")
        page.wait_for_function("!document.querySelector('[data-testid=stMain]').scrollTop")

        type_in(page, "Search", "needle")
        settle(page, "1–1 of 1 matching")
        assert "".join(page.locator(".tl-marked").all_inner_texts()) == "needle"
        said = go_to(page, "Findings", "chats.jsonl:27")
        assert "chats.jsonl:26" in said
        assert downloaded(page, "CSV").count("chats.jsonl") >= 2
        go_to(page, "Examples", "1–1 of 1 matching")
        page.reload()
        settle(page, "1–1 of 1 matching")
        type_in(page, "Go to", "chats.jsonl:5")
        settle(page, "Previous")
        assert '"question 4"' in click(page, "Source record", '"messages"', "radio")

        go_to(page, "Batches", "Row 0")
        type_in(page, "seq_len", "8")
        assert "seq_len=8, batch_size=4).batch_at(0)" in settle(page, "The loader refuses this")
        page.goto(f"{address}/batches?seq_len=2048&batching=pad&world_size=2&rank=1&step=2")
        batch = tokenloom.Loader(store, 2048, 4, "pad", world_size=2, rank=1).batch_at(2)
        assert ", ".join(str(n) for _, n in batch.examples) in settle(page, "Row 3")

        go_to(page, "Duplicates", "There are no records that repeat")
        build(["chats.jsonl"] * 2, on_error="skip", out=store.path)
        assert re.search(r"Exact repeats\s+25\s+Surplus\s+50.0%", settle(page, "2 copies"))


@pytest.mark.xdist_group("s3")
def test_a_store_on_s3(page, build, tmp_path, monkeypatch):
    pytest.importorskip("s3fs")
    (folder := tmp_path / "s3").mkdir()
    with s3_server(folder) as (environment, _):
        for name, value in {**environment, "TOKENLOOM_CACHE": tmp_path / "cache"}.items():
            monkeypatch.setenv(name, str(value))
        build(write_lines(tmp_path / "chats.jsonl", [*ROWS, ROWS[0]]), out="s3://test/chats")
        with exploring("s3://test/chats", cwd=tmp_path) as (address, _):
            page.goto(address)
            settle(page, "Lengths in tokens")
            go_to(page, "Batches", "Row 0")
            go_to(page, "Tables", "question 3")
            go_to(page, "Examples", "1–10 of 25")
            page.locator(".tl-card").nth(1).get_by_role("button", name="Drop").click()
            settle(page, "Marked to drop")
            assert '"question 0"' in click(page, "Source", '"messages"')
            go_to(page, "Duplicates", "2 copies")
            click(page, "Remove the surplus", "--dedupe exact")
            click(page, "Save view", "Saved 23 examples", "button")
        view = tokenloom.open(tmp_path / "chats.clean.view")
        assert view.lines.tolist() == [1, *range(3, 25)]
        with exploring(view.view_path) as (address, _):
            page.goto(address)
            settle(page, "a view of 23 of the 25")
