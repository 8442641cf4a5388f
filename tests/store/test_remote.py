"""Stores on S3, and builds on Ray. They share a file since they share a server."""

import contextlib
import itertools
import json
import socket
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tokenloom
from tests.support import ROOT, chat, python, ray_cluster, tokens, write_lines
from tests.support.s3 import s3_server
from tests.support.stores import contents, conversations

pytest.importorskip("s3fs")
psutil = pytest.importorskip("psutil")
pytestmark = [pytest.mark.xdist_group("s3"), pytest.mark.slow]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as started:
        yield started


@pytest.fixture
def s3(server, tmp_path, monkeypatch):
    for name, value in {**server[0], "TOKENLOOM_CACHE": tmp_path / "cache"}.items():
        monkeypatch.setenv(name, str(value))
    return server[1]


@pytest.fixture
def url():
    return f"s3://test/{uuid.uuid4().hex}"


def fetched(s3, url, folder):
    s3.get(f"{url}/", f"{folder}/", recursive=True)
    return contents(folder)


def rows(store, **options):
    return [
        (each["input_ids"].tolist(), each["labels"].tolist())
        for each in tokenloom.Loader(store, 128, **options)
    ]


def test_from_s3_to_s3_is_the_local_store_byte_for_byte(build, s3, url, tmp_path):
    for number in (0, 1):
        s3.put(
            str(write_lines(tmp_path / "a", conversations(31, number))), f"{url}/in/{number}.jsonl"
        )
    remote = build(f"{url}/in", out=f"{url}/store", shard_bytes=1000, workers=2)
    local = build(f"{url}/in/*.jsonl", shard_bytes=1000)
    assert fetched(s3, f"{url}/store", tmp_path / "copy") == contents(local.path)
    assert (tokens(remote), remote.report, rows(remote.path)) == (
        tokens(local),
        local.report,
        rows(local),
    )
    assert remote.split(0.3)[1].hashes.tolist() == local.split(0.3)[1].hashes.tolist()
    assert remote.tokenizer.pieces == local.tokenizer.pieces


def test_planning_fetches_no_token_and_ranks_share_what_is_fetched(build, s3, url, tmp_path):
    store = build(conversations(100), out=url, shard_bytes=2000)
    whole = {shard.checksum for shard in store.manifest.shards}
    expected = rows(build(conversations(100)), rank=1, world_size=2)
    tokenloom.Loader(url, 128)
    assert whole.isdisjoint(path.name for path in (tmp_path / "cache").rglob("*"))
    assert python("-c", f"import tokenloom; list(tokenloom.Loader({url!r}, 128))").returncode == 0
    s3.rm(s3.glob(f"{url}/*.arrow"))
    assert rows(url, rank=1, world_size=2) == expected


def test_the_cache_keeps_within_its_bound(build, s3, url, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKENLOOM_CACHE_GB", "0.00001")
    store = build(conversations(100), out=url, shard_bytes=2000)
    assert sum(shard.bytes for shard in store.manifest.shards) > 20_000
    with pytest.warns(tokenloom.TokenloomWarning, match="larger than the cache"):
        assert rows(url) == rows(build(conversations(100)))
    assert (
        5000 < sum(path.stat().st_size for path in (tmp_path / "cache/shards").iterdir()) <= 10_000
    )


def test_damage_is_never_served_and_is_mended_by_a_rebuild(build, s3, url, tmp_path):
    (shard,) = build(conversations(5), out=url).manifest.shards
    (cached := tmp_path / "cache/shards" / shard.checksum).parent.mkdir(parents=True)
    cached.write_bytes(
        damaged := s3.cat_file(f"{url}/{shard.file}").replace(b"\x04\x01", b"\x05\x01")
    )
    assert tokens(tokenloom.open(url)) == tokens(build(conversations(5)))
    cached.unlink()
    s3.pipe_file(f"{url}/{shard.file}", damaged)
    for use in (rows, tokenloom.verify):
        with pytest.raises(tokenloom.DataError, match=shard.file):
            use(url)
    assert tokenloom.verify(build(conversations(5), out=url))["files"] == len(s3.find(url)) - 1


@pytest.mark.usefixtures("small_blocks")
def test_by_blocks_a_first_batch_fetches_little_and_the_rows_are_the_local_ones(
    build, s3, url, tmp_path
):
    local, remote = (
        build(conversations(120), shard_bytes=600, **out) for out in ({}, {"out": url})
    )
    next(iter(tokenloom.Loader(url, 128, plan="blocks", prefetch=0)))
    assert 0 < len(list((tmp_path / "cache/shards").iterdir())) < len(remote.shards) / 2
    assert rows(url, plan="blocks") == rows(local, plan="blocks")


def test_an_outage_is_waited_out(build, s3, url, monkeypatch, server):
    build(conversations(5), out=url)
    target, dropped = ("127.0.0.1", int(server[0]["AWS_ENDPOINT_URL"].rpartition(":")[2])), []

    def pump(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)

    def relay(listening):
        """Hangs up for the first second, and then passes everything on."""
        with contextlib.suppress(OSError):
            while client := listening.accept()[0]:
                if not dropped or time.monotonic() < dropped[0] + 1:
                    dropped.append(time.monotonic())
                    client.sendall(b"HTTP/1.1 507 No\r\nContent-Length: 0\r\n\r\n")
                    client.close()
                else:
                    for ends in itertools.permutations((client, socket.create_connection(target))):
                        threading.Thread(target=pump, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listening:
        threading.Thread(target=relay, args=(listening,), daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{listening.getsockname()[1]}")
        assert tokens(tokenloom.open(url)) == tokens(build(conversations(5)))
    assert 2 <= len(dropped) < 20


def test_builds_at_once_and_an_old_reader_all_work_until_a_prune(build, s3, url, tmp_path):
    versions = [conversations(20, seed) for seed in range(3)]
    old = build(versions[0], out=url, shard_bytes=1000)
    with ThreadPoolExecutor() as threads:
        list(
            threads.map(
                lambda each: build(each, out=url, shard_bytes=1000, workers=1), versions[1:]
            )
        )
    assert tokens(old) == tokens(build(versions[0]))
    assert tokenloom.prune(url) > 0
    assert fetched(s3, url, tmp_path / "copy") in [
        contents(build(each, shard_bytes=1000).path) for each in versions[1:]
    ]


def test_other_peoples_objects_and_wrong_keys_are_refused(build, s3, url, monkeypatch):
    s3.pipe_file(f"{url}/mine.txt", b"mine")
    for out in (url, f"{url}/mine.txt"):
        with pytest.raises(tokenloom.UsageError, match="not a store"):
            build([chat("a", "b")], out=out)
    assert len(s3.find(url)) == 1
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(OSError, match="Check the address, the network and the keys"):
        tokenloom.open(url)


def test_ray_builds_the_same_bytes_though_a_worker_is_killed(
    build, s3, url, server, tmp_path, small
):
    pytest.importorskip("ray")
    source = write_lines(tmp_path / "a.jsonl", [*conversations(1000), "{"])
    options = "--tokenizer", small, "--shard-bytes", 2000, "--on-error", "skip", "--executor", "ray"
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(prefix="ray") as home:
        started = {"env": ray_cluster.environment(Path(home)), "cwd": ROOT, "text": True}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with psutil.Popen(
            [sys.executable, "-m", ray_cluster.__name__], **pipes, **started
        ) as cluster:
            options += "--ray-address", cluster.stdout.readline().strip()
            started["env"] |= server[0]  # Only the driver knows the keys.
            command = [sys.executable, "-m", "tokenloom", "build", source, "--out", url, *options]
            with subprocess.Popen(list(map(str, command)), **started) as driver:
                killed = None
                while not killed and driver.poll() is None:
                    busy = (each for each in cluster.children(recursive=True) if _is_busy(each))
                    if s3.glob(f"{url}/*.arrow") and (killed := next(busy, None)):
                        killed.kill()
            assert (driver.returncode, bool(killed)) == (0, True)
            assert fetched(s3, url, tmp_path / "copy") == contents(
                build(source, shard_bytes=2000, on_error="skip").path
            )

            checked = python(
                "-m", "tokenloom", "check", source, "--json", *options, env=started["env"]
            )
            assert json.loads(checked.stdout)["examples"] == 1000
            held_out = write_lines(tmp_path / "test.jsonl", conversations(5))
            rules = "--dedupe", "near", "--against", held_out, "--out", f"{url}.view"
            selected = python(
                "-m", "tokenloom", "select", url, *rules, *options[-4:], env=started["env"]
            )
            assert selected.returncode == 0, selected.stderr
            here = tokenloom.select(build(source, on_error="skip"), dedupe="near", against=held_out)
            assert tokenloom.open(f"{url}.view").lines.tolist() == here.lines.tolist()
            assert len(here) <= 995
            assert s3.glob(f"{url}/stages/*")
            sockets = (each for node in cluster.children(recursive=True) for each in _sockets(node))
            assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} <= {
                "127.0.0.1",
                "::ffff:127.0.0.1",
            }


def _is_busy(process):
    with contextlib.suppress(psutil.Error):
        return "ray::_run" in " ".join(process.cmdline())


def _sockets(process):
    with contextlib.suppress(psutil.Error):
        return process.net_connections()
    return []
