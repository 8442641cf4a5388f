"""Workers that read their own splits, against one process that reads from the start."""

import gzip
import http.server
import json
import os
import random
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenloom
from tests.support import chat, python, tokens, write_lines
from tests.support.stores import contents, conversations
from tokenloom.building import executors
from tokenloom.building.workers import ONE_THREAD, Workers
from tokenloom.objectives import OwnLoss
from tokenloom.reading.raw import Location
from tokenloom.reading.splits import Held, Lines


class Watched(Workers):
    """Is given splits as a pool is, but works in this process. It keeps their kinds."""

    ahead = 4

    def __init__(self):
        self.kinds = set()

    def call(self, function, *args):
        self.kinds |= {type(each.split) for each in args if hasattr(each, "split")}
        return super().call(function, *args)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass


@pytest.fixture
def both_ways(build, monkeypatch):
    """A store that is the same both ways, and whether the driver had to read any of it."""

    def run(source, **options):
        options = {"shard_bytes": 700, "on_error": "skip"} | options
        alone, workers = build(source, workers=1, **options), Watched()
        with monkeypatch.context() as patch:
            patch.setattr(executors, "_executor", lambda *_: workers)
            split = build(source, **options)
        assert contents(split.path) == contents(alone.path)
        return split, Held in workers.kinds

    return run


def places(store):
    return [(os.path.basename(each["file"]), each["line"]) for each in store]


def texts(store):
    return [bytes((each["input_ids"][:-1] - 3).tolist()).decode() for each in store]


@pytest.mark.parametrize("seed", range(12))
def test_ranges_of_lines_are_read_by_workers_with_their_true_numbers(both_ways, tmp_path, seed):
    rng = random.Random(seed)
    sizes = [rng.choice([0, 0, -1, 3, 30, 300, 686, 2500]) for _ in range(80)]
    words = ["é" * seed + "a" * size for size in sizes]
    lines = [
        {0: "", -1: "{broken"}.get(size, json.dumps({"text": word}, ensure_ascii=False))
        for size, word in zip(sizes, words, strict=True)
    ]
    ending, mark = rng.choice(["\n", "\r\n"]), rng.choice(["", "\ufeff"])
    text = mark + ending.join(['{"text": "a"}', *lines]) + ending * (seed % 2)
    (path := tmp_path / "a.jsonl").write_bytes(text.encode())
    store, driver_read = both_ways(path)
    kept = [number for number, size in enumerate(sizes) if size > 0]
    assert not driver_read
    assert places(store)[1:] == [("a.jsonl", number + 2) for number in kept]
    assert texts(store)[1:] == [words[number] for number in kept]
    broken = [number + 2 for number, size in enumerate(sizes) if size < 0]
    assert [each.line for each in store.findings if each.level == "error"] == broken


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_an_encoding_that_shows_late_is_still_found(both_ways, tmp_path, encoding):
    lines = [f"line {n}" for n in range(20_000)] + ["Le café est déjà très chaud"] * 9
    (path := tmp_path / "a.txt").write_text("\n".join(lines), encoding)
    store, driver_read = both_ways(path, shard_bytes=30_000)
    assert (len(store), driver_read) == (len(lines), encoding != "utf-8")
    assert store.tokenizer.decode(store[len(store) - 1]["input_ids"][:-1]) == lines[-1]


@pytest.mark.parametrize("ascii_bytes", [1_010_000, 2_400_000, 3_001_000])
def test_a_guess_just_past_the_end_of_a_shard_is_still_reported(both_ways, tmp_path, ascii_bytes):
    lines = ["a" * 999] * (ascii_bytes // 1000) + ["Le café est déjà très chaud"] * 9
    (path := tmp_path / "a.txt").write_text("\n".join(lines), "cp1252")
    store, _ = both_ways(path, shard_bytes=500_000)
    assert [finding.code for finding in store.findings] == ["guessed-encoding"]


def test_lines_added_after_a_file_was_measured_are_left_for_the_next_build(
    build, tmp_path, monkeypatch
):
    path = write_lines(tmp_path / "a.jsonl", [{"text": "some words"}] * 100)
    measure = Lines.measure

    def then_grow(split, options):
        found = measure(split, options)
        if found.start + found.length == split.location.size:
            path.write_text(path.read_text() + '{"text": "more"}\n')
        return found

    monkeypatch.setattr(Lines, "measure", then_grow)
    monkeypatch.setattr(executors, "_executor", lambda *_: Watched())
    assert (len(build(path, shard_bytes=1000)), len(path.read_text().splitlines())) == (100, 101)


def test_urls_of_unknown_size_do_not_pass_for_small_files(build):
    pytest.importorskip("aiohttp")

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(b'{"text": "some words"}\n' * 100)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        urls = [f"http://127.0.0.1:{server.server_port}/{n}.jsonl" for n in range(17)]
        store = build(urls, shard_bytes=1150, workers=1)
        server.shutdown()
    assert [shard.examples for shard in store.manifest.shards] == [50] * 34


def test_row_groups_are_read_by_workers(both_ways, tmp_path):
    rows = [f"{n} " + "a" * (n % 90) for n in range(300)]
    pq.write_table(pa.table({"text": rows}), tmp_path / "a.parquet", row_group_size=7)
    store, driver_read = both_ways(tmp_path / "a.parquet")
    assert (texts(store), driver_read) == (rows, False)
    assert places(store) == [("a.parquet", n + 1) for n in range(300)]


@pytest.mark.parametrize("short", [0, 3000])
def test_parquet_with_long_documents_keeps_to_the_size_of_a_shard(build, tmp_path, short):
    rows = ["a"] * short + [f"{n}" + "b" * 20_000 for n in range(100)]
    pq.write_table(pa.table({"text": rows}), tmp_path / "a.parquet")
    store = build(tmp_path / "a.parquet", shard_bytes=100_000, workers=1)
    assert len(store) == len(rows)
    # Two bytes a token, and a token a byte.
    assert max(shard.bytes for shard in store.manifest.shards) < 2.2 * 2 * 100_000


def test_files_that_cannot_be_divided_go_to_workers_whole(both_ways, tmp_path):
    for number in range(8):
        lines = "".join(json.dumps(row) + "\n" for row in conversations(12, seed=number))
        (tmp_path / f"{number}.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    store, driver_read = both_ways(str(tmp_path / "*.gz"), shard_bytes=1500)
    assert not driver_read
    assert places(store) == [(f"{n}.jsonl.gz", line + 1) for n in range(8) for line in range(12)]


@pytest.mark.parametrize("options", [{"dedupe": True}, {"limit": 30}])
def test_earlier_passes_read_the_same_splits(both_ways, tmp_path, options):
    path = write_lines(tmp_path / "a.jsonl", conversations(30) * 3)
    store, driver_read = both_ways(path, **options)
    assert (len(store), driver_read) == (30, False)


@pytest.mark.parametrize("blind_from", [0, 3, 12])
def test_a_worker_that_cannot_see_the_file_is_sent_its_records(
    both_ways, tmp_path, monkeypatch, blind_from
):
    looks = iter(range(blind_from, -1000, -1))
    monkeypatch.setattr(Location, "is_here", lambda _: next(looks) > 0)
    store, driver_read = both_ways(write_lines(tmp_path / "a.jsonl", conversations(200)))
    assert (places(store), driver_read) == ([("a.jsonl", n + 1) for n in range(200)], True)


@pytest.fixture
def many(tmp_path):
    """File n has n % 4 records, after a blank line."""
    for n in range(120):
        rows = ["", *(chat(f"{n % 100}", f"{line}") for line in range(n % 4))]
        write_lines(tmp_path / "many" / f"{n:03}.jsonl", rows)
    return tmp_path / "many"


def test_small_files_share_shards_and_keep_their_names_and_lines(both_ways, build, many):
    write_lines(many / "061.jsonl", ["{broken", chat("a", "")])
    store, driver_read = both_ways(many, shard_bytes=4000)
    assert (2 < len(store.shards) < 20, driver_read, store.manifest.version) == (True, False, 2)
    assert places(store) == [(f"{n:03}.jsonl", 2 + at) for n in range(120) for at in range(n % 4)]
    found = [(os.path.basename(each.file), each.line, each.code) for each in store.findings]
    assert found == [("061.jsonl", 1, "invalid-json"), ("061.jsonl", 2, "empty-reply")]
    apart = build(many, shard_bytes=8, workers=1, on_error="skip")
    assert (tokens(store), store.report) == (tokens(apart), apart.report)
    assert (store.fingerprint, apart.manifest.version) == (apart.fingerprint, 1)


@pytest.mark.parametrize("options", [{"dedupe": True}, {"limit": 50}, {"max_length": 22}])
def test_shared_shards_choose_the_records_that_separate_ones_do(both_ways, build, many, options):
    store, _ = both_ways(many, shard_bytes=4000, **options)
    assert 0 < len(store) < 180
    assert places(store) == places(build(many, shard_bytes=8, workers=1, **options))


def test_records_on_the_same_line_of_small_files_stay_apart(build, tmp_path):
    for n in range(30):
        write_lines(
            tmp_path / "in" / f"{n}.jsonl", [{"prompt": "q", "chosen": f"{n}", "rejected": "b"}]
        )
    store = build(tmp_path / "in")
    assert (len(store.shards), len(store)) == (1, 60)
    batches = tokenloom.Loader(store, 40, objective=OwnLoss(), overflow="error")
    pairs = sorted(sorted(n for _, n in batch.examples) for batch in batches)
    assert pairs == [[n, n + 1] for n in range(0, 60, 2)]


@pytest.mark.slow
def test_shared_shards_of_an_outside_task_are_not_taken_for_a_built_in_ones(many, small, tmp_path):
    script = """
import sys, tokenloom
tokenloom.register_task("preference", lambda *_: {"input_ids": [5, 6, 7], "labels": [5, 6, 7]})
parse = lambda _: tokenloom.Document("a")
tokenloom.register_dialect("mine", task="preference", matches=lambda _: True, parse=parse)
tokenloom.build(sys.argv[1], tokenizer=sys.argv[2], out=sys.argv[3], task="preference")
"""
    python("-c", script, many, small, tmp_path / "out")
    batch = next(iter(tokenloom.Loader(tmp_path / "out", 6)))
    assert batch["input_ids"].tolist() == [[5, 6, 7]]


def test_a_check_names_the_small_file_that_a_record_repeats(many, small):
    repeats = [
        each for each in tokenloom.check(many, tokenizer=small).findings if "101" in str(each)
    ]
    assert "001.jsonl:2" in str(repeats[0])


def test_a_new_small_file_changes_few_shards(build, many):
    before = build(many, shard_bytes=3000, workers=1)
    write_lines(many / "000a.jsonl", [chat("new", "file")])
    after = build(many, shard_bytes=3000, workers=1)
    keys = [{shard.key for shard in each.manifest.shards} for each in (before, after)]
    assert len(keys[1] - keys[0]) <= 2 < len(keys[0]) - 2


@pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="only Linux forks its workers")
@pytest.mark.slow
def test_the_command_loads_its_vocabulary_once(tmp_path, small, monkeypatch):
    for name in ONE_THREAD:  # It must see to that itself.
        monkeypatch.delenv(name, raising=False)
    script = """
import os, sys
from tokenloom.cli import main

def watch(frame, event, _):
    if event == "call" and frame.f_code.co_name in ("fast_plan", "build_shard"):
        os.write(1, f"{frame.f_code.co_name}:{os.getpid()} ".encode())

sys.setprofile(watch)
main()
"""
    source = write_lines(tmp_path / "a.jsonl", conversations(300))
    flags = "--tokenizer", small, "--out", tmp_path / "out", "--workers", 2, "--shard-bytes", 2000
    calls = [
        word.split(":") for word in python("-c", script, "build", source, *flags).stdout.split()
    ]
    loaders = [each[1] for each in calls if each[0] == "fast_plan"]
    builders = {each[1] for each in calls if each[0] == "build_shard"}
    # A worker that was not forked would not be watched.
    assert (len(loaders), bool(builders), builders & set(loaders)) == (1, True, set())
