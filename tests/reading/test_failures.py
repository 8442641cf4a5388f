"""An input that cannot be read to its end is never a bad record, and never builds in part."""

import gzip
import http.server
import io
import json
import lzma
import os
import random
import threading

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import tokenloom
from tests.support import codes, python, tokens, write_lines
from tokenloom.cli import app
from tokenloom.core import limits

RNG = random.Random(0)
ROWS = [{"text": RNG.randbytes(40).hex()} for _ in range(3000)]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS).encode()


def parquet():
    pq.write_table(
        pa.Table.from_pylist(ROWS),
        file := io.BytesIO(),
        compression=None,
        write_page_checksum=True,
    )
    return file.getvalue()


def cut(data):
    return data[: len(data) * 9 // 10]


def flipped(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


DAMAGED = {
    "cut.jsonl.gz": lambda: cut(gzip.compress(LINES)),
    "cut.jsonl.zst": lambda: cut(pa.compress(LINES, "zstd", asbytes=True)),
    "cut.jsonl.xz": lambda: cut(lzma.compress(LINES)),
    "second.jsonl.xz": lambda: lzma.compress(LINES) + flipped(lzma.compress(LINES[:94])),
    "inner.json": lambda: b'[\n {"text": "a"},\n {\n  "text": [\n  ]',
    "flipped.jsonl.gz": lambda: flipped(gzip.compress(LINES, 0)),
    "flipped.parquet": lambda: flipped(parquet()),
    "cut.parquet": lambda: cut(parquet()),
    "cut.json": lambda: cut(json.dumps(ROWS, indent=1).encode()),
    "one-line.json": lambda: json.dumps(ROWS).replace(ROWS[9]["text"], '"').encode(),
}


@pytest.fixture(params=DAMAGED)
def damaged(request, tmp_path):
    (path := tmp_path / request.param).write_bytes(DAMAGED[request.param]())
    return path


@pytest.mark.slow
@pytest.mark.once
def test_a_damaged_file_fails_every_command_and_the_old_store_stays(
    build, small, damaged, tmp_path
):
    good = write_lines(tmp_path / "good.jsonl", ROWS[:2])
    old, options = build(good), {"on_error": "skip", "shard_bytes": 20_000}
    sources = [good, damaged]
    for attempt in (
        lambda: build(sources, out=old.path, **options),
        lambda: list(tokenloom.read(sources, **options)),
        lambda: tokenloom.convert(sources, to="jsonl", out=tmp_path / "out.jsonl", **options),
        lambda: tokenloom.check(good, tokenizer=small, against=damaged),
    ):
        with pytest.raises(tokenloom.DataError) as caught:
            attempt()
        assert any(
            each.file == str(damaged) and "cannot be read to its end" in each.message
            for each in caught.value.findings
        )
    assert tokens(tokenloom.open(old.path)) == tokens(old)
    assert not (tmp_path / "out.jsonl").exists()
    assert not tokenloom.check(sources, tokenizer=small, **options).ok
    flags = "--tokenizer", str(small), "--on-error", "skip"
    assert CliRunner().invoke(app, ["check", *map(str, sources), *flags]).exit_code == 1


def test_skipping_a_damaged_file_leaves_all_of_it_out(build, damaged, tmp_path):
    good = write_lines(tmp_path / "good.jsonl", ROWS[:2])
    store = build([damaged, good], skip_damaged_files=True, shard_bytes=20_000)
    assert tokens(store) == tokens(build(good))
    assert [(each.code, each.file) for each in store.findings] == [("skipped-file", str(damaged))]


def test_a_broken_last_record_of_an_indented_array_is_only_a_bad_record(build, tmp_path):
    (path := tmp_path / "a.json").write_text('[\n {"text": "a"},\n {"text": b}\n]\n')
    store = build(path, on_error="skip")
    assert (len(store), codes(store.findings)) == (1, ["invalid-json"])


@pytest.fixture
def dropping_server(monkeypatch):
    """Serves `LINES`, and hangs up halfway through as many answers as `drops` has entries."""
    pytest.importorskip("aiohttp")
    monkeypatch.setattr("time.sleep", lambda _: None)
    monkeypatch.setitem(fsspec.config.conf, "http", {"block_size": 1 << 15})
    drops = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self, start=0, stop=None):
            stop = stop or len(LINES)
            self.send_response(206 if "Range" in self.headers else 200)
            self.send_header("Content-Length", str(stop - start))
            self.send_header("Content-Range", f"bytes {start}-{stop - 1}/{len(LINES)}")
            self.end_headers()

        def do_GET(self):
            first, _, last = self.headers.get("Range", "=0-").partition("=")[2].partition("-")
            start, stop = int(first), min(int(last or len(LINES)) + 1, len(LINES))
            self.do_HEAD(start, stop)
            if start > len(LINES) // 3 and drops and drops.pop():
                stop = (start + stop) // 2
            self.wfile.write(LINES[start:stop])

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/a.jsonl", drops
        server.shutdown()


def test_a_connection_that_drops_is_taken_up_at_the_same_byte(build, dropping_server):
    url, drops = dropping_server
    drops += [True] * 2
    assert tokens(build(url, shard_bytes=20_000, workers=1)) == tokens(build(ROWS))
    assert not drops


def test_one_that_keeps_dropping_is_no_damage_to_skip(refusal, dropping_server):
    url, drops = dropping_server
    drops += [True] * 99
    options = {"on_error": "skip", "skip_damaged_files": True, "shard_bytes": 20_000}
    assert codes(refusal(url, **options)) == ["unreadable-file"]


def test_a_file_that_shrinks_while_it_is_read(tmp_path):
    (path := tmp_path / "a.jsonl").write_bytes(LINES)
    next(records := tokenloom.read(path, shard_bytes=1000, on_error="skip"))
    os.truncate(path, 100_000)
    with pytest.raises(tokenloom.DataError, match="cut short while"):
        list(records)


def test_a_bug_in_a_reader_is_not_blamed_on_the_file(build, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "tokenloom.tasks.tagging.conll_layout.find_layout.__code__", (lambda *_: [][0]).__code__
    )
    with pytest.raises(IndexError):
        build(write_lines(tmp_path / "a.conll", ["Oslo B-LOC"]), on_error="skip")


def test_xz_may_have_several_streams_with_padding_between(tmp_path):
    (path := tmp_path / "a.jsonl.xz").write_bytes((lzma.compress(LINES) + bytes(4)) * 2)
    assert [{"text": record.text} for record in tokenloom.read(path)] == ROWS * 2


def test_zstd_may_open_with_a_skippable_frame(tmp_path):
    skippable = b"\x50\x2a\x4d\x18\x04\0\0\0abcd"
    (path := tmp_path / "a.jsonl.zst").write_bytes(skippable + pa.compress(LINES, "zstd", True))
    assert [{"text": record.text} for record in tokenloom.read(path)] == ROWS


@pytest.mark.parametrize("name", ["-", "/dev/stdin"])
@pytest.mark.parametrize("mark", ",;\t")
@pytest.mark.slow
def test_a_table_comes_through_a_pipe(build, small, tmp_path, name, mark):
    text = f"prompt{mark}completion\na{mark}b\nc{mark}d\na{mark}b\n"
    flags = "--tokenizer", small, "--out", tmp_path / "piped", "--dedupe"
    assert python("-m", "tokenloom", "build", name, *flags, input=text).returncode == 0
    expected = build([{"prompt": "a", "completion": "b"}, {"prompt": "c", "completion": "d"}])
    assert tokens(tokenloom.open(tmp_path / "piped")) == tokens(expected)


def test_a_pipe_that_gives_a_byte_at_a_time_is_still_known_by_its_head(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")

    def trickle():
        with open(path, "wb", buffering=0) as pipe:
            pipe.writelines(bytes([byte]) for byte in gzip.compress(LINES[: LINES.index(b"\n")]))

    threading.Thread(target=trickle, daemon=True).start()
    assert [record.text for record in tokenloom.read(path)] == [ROWS[0]["text"]]


def test_stray_quotes_in_a_tsv_do_not_join_its_rows(build, tmp_path):
    rows = [("a", '"b'), ("c", "d"), ("e", 'f"'), ("g", "h")]
    source = write_lines(tmp_path / "a.tsv", ["prompt\tcompletion", *map("\t".join, rows)])
    store = build(source)
    assert tokens(store) == tokens(build([{"prompt": a, "completion": b} for a, b in rows]))
    assert [(each.code, each.line) for each in store.findings] == [("stray-quotes", 2)]
    quoted = write_lines(tmp_path / "b.tsv", ["prompt\tcompletion", 'a\t"b', 'c"'])
    assert [each.messages[1].content for each in tokenloom.read(quoted)] == ["b\nc"]


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.parquet", None])
def test_the_limit_on_a_record_holds_in_every_container(build, tmp_path, monkeypatch, name):
    monkeypatch.setattr(limits, "RECORD_BYTES", 1000)
    source = rows = [{"text": "a"}, {"text": "b" * 1001}, {"text": "c"}]
    if name == "a.parquet":
        pq.write_table(pa.Table.from_pylist(rows), source := tmp_path / name)
    elif name:
        source = write_lines(tmp_path / name, [json.dumps(rows)] if name == "a.json" else rows)
    store = build(source, on_error="skip")
    assert (len(store), [(f.code, f.line) for f in store.findings]) == (
        2,
        [("record-too-large", 2)],
    )


def test_read_and_convert_refuse_or_warn_of_what_they_would_not_do(tmp_path):
    with pytest.raises(tokenloom.UsageError, match="limit"):
        tokenloom.read(ROWS, limit=10)
    with pytest.raises(tokenloom.UsageError, match="dedupe"):
        tokenloom.convert(ROWS, to="jsonl", out=tmp_path / "a.jsonl", dedupe=True)
    with pytest.warns(tokenloom.TokenloomWarning, match="chat_template"):
        tokenloom.read(ROWS, chat_template="chatml")
