import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import tokenloom
from tests.support import ROOT, chat, python, tokens, vocabularies, write_lines
from tests.support.stores import contents, conversations

resource = pytest.importorskip("resource")


@pytest.mark.once
@pytest.mark.slow
def test_fifty_kills_never_leave_a_partial_store_and_always_end_in_the_right_one(tmp_path, small):
    done = python("-m", "tests.support.killing", small, tmp_path, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert (sum(seen.values()), seen["old"] > 5, seen["none"] > 2) == (50, True, True)


def test_with_no_room_the_old_store_stays_and_the_next_build_goes_on(build, tmp_path, small):
    source = write_lines(tmp_path / "a.jsonl", [chat("a", "b")])
    old = tokens(build(source, out=tmp_path / "out"))
    write_lines(source, [*conversations(30), chat("a", "b" * 40_000)])
    flags = "--tokenizer", small, "--out", tmp_path / "out", "--shard-bytes", 500, "--workers", 1
    done = python(
        *("-B", "-m", "tokenloom", "build", source, *flags),  # Bytecode would be cut short too.
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000)),
    )
    assert (done.returncode, "no room" in done.stderr, "Traceback" in done.stderr) == (
        1,
        True,
        False,
    )
    assert tokens(tokenloom.open(tmp_path / "out")) == old
    finished = {path: path.stat().st_ino for path in (tmp_path / "out").glob("00000[1-5]*.arrow")}
    assert len(build(source, out=tmp_path / "out", shard_bytes=500)) == 31
    assert (len(finished), {path: path.stat().st_ino for path in finished}) == (5, finished)


@pytest.mark.slow
def test_two_builds_to_one_path_leave_one_of_the_two(build, tmp_path, small):
    sources = [write_lines(tmp_path / f"{n}.jsonl", conversations(300, seed=n)) for n in (0, 1)]
    flags = "--tokenizer", small, "--out", tmp_path / "out", "--shard-bytes", 500, "--workers", 1
    with ThreadPoolExecutor() as threads:
        done = threads.map(
            lambda source: python("-m", "tokenloom", "build", source, *flags), sources
        )
        assert [each.returncode for each in done] == [0, 0]
    assert contents(tmp_path / "out") in [
        contents(build(each, shard_bytes=500, workers=1).path) for each in sources
    ]


def test_a_loader_outlives_a_rebuild_with_another_tokenizer(build, tmp_path):
    store = build(conversations(60), shard_bytes=500, workers=1)
    expected = [batch["input_ids"].tolist() for batch in tokenloom.Loader(store, 128)]
    loader = tokenloom.Loader(store.path, 128)
    other = vocabularies.save(tmp_path / "other", vocabularies.definition(merges=[("a", "b")]))
    build([{"text": "ab"}], out=store.path, tokenizer=other)
    assert [batch["input_ids"].tolist() for batch in loader] == expected
    assert loader.stores[0].tokenizer.decode([100, 259]) == "a<|im_start|>"


@pytest.mark.parametrize("interrupt", [True, False])
@pytest.mark.slow
def test_neither_ctrl_c_nor_a_kill_leaves_a_worker(tmp_path, small, interrupt):
    psutil = pytest.importorskip("psutil")
    source = write_lines(tmp_path / "a.jsonl", conversations(50) * 400)
    flags = "--tokenizer", small, "--out", tmp_path / "out", "--shard-bytes", 500, "--workers", 2
    command = map(str, [sys.executable, "-m", "tokenloom", "build", source, *flags])
    with psutil.Popen(list(command), stderr=subprocess.PIPE, process_group=0) as process:
        while process.poll() is None and not any((tmp_path / "out").glob("*.arrow")):
            time.sleep(0.01)
        workers = process.children(recursive=True)
        os.killpg(process.pid, signal.SIGINT) if interrupt else process.kill()
        # Each worker holds the pipe, so it ends only when they all have.
        try:
            said = process.communicate(timeout=20)[1]
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    assert len(workers) >= 2
    assert (process.returncode, b"Traceback" in said) == (130 if interrupt else -9, False)
