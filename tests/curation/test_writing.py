import datetime
import gzip
import json
import shutil

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenloom
from tests.support import ROOT, chat, codes, tokens, write_lines
from tests.support.stores import REWRITING

pytestmark = [pytest.mark.once, pytest.mark.filterwarnings("ignore::tokenloom.TokenloomWarning")]
BOM = b"\xef\xbb\xbf"

# Each has a head, and then three records.
FILES = {
    "a.jsonl": (
        BOM,
        b'{ "text":"a", "n":1.50 }\r\n',
        b'{"text": "b"}\n\n{\n',
        b'{"text":"\\u00e9"}\n',
    ),
    "lines.json": (b"", b'{"text": "a"}\n', b'{"text": "b"}\n', b'{"text": "c"}\n'),
    "a.txt": (b"", b" a \n", b"b\n \n", b"caf\xe9 cr\xe8me\n"),
    "a.csv": (b"My title\r\ntext;n\r\n", b'"a\r\n\r\nb";01\r\n', b'"c\r\nd";2\r\n', b'"=e";\r\n'),
    "a.tsv": (b"text\tn\n", b"a\t1\n", b"b\t2\n", b"c\t3\n"),
    "a.conll": (b"", b"# id = 1\nA B-LOC\n\n", b"# id = 2\nB O\n\n\n", b"# x\nC O\n# y\nD O\n\n"),
    "a.iob": (b"", b"A|B-LOC b|O\n", b"C|O\n", b"D|O e|O\n"),
    "a.smi": (b"smiles name\n", b"CCO  ethanol\n", b"CCN x\n", b"C methane gas\n"),
    "paragraphs.txt": (b"", b"a\nb\n\n", b"c\n\n", b"d\ne\n\n"),
}
OPTIONS = {"a.smi": {"tokenizer": "smiles"}, "paragraphs.txt": {"text_unit": "paragraph"}}


@pytest.mark.parametrize("shard_bytes", [1, 1000])
@pytest.mark.parametrize("name", FILES)
def test_lines_are_copied_byte_for_byte(build, tmp_path, name, shard_bytes):
    head, first, _, last = FILES[name]
    (source := tmp_path / name).write_bytes(b"".join(FILES[name]))
    options = {"on_error": "skip", "shard_bytes": shard_bytes, "workers": 1} | OPTIONS.get(name, {})
    store = build(source, **options)
    assert store[::2].write_records(out := tmp_path / f"out-{name}") == 2
    assert out.read_bytes() == head + first + last
    assert store[2:].write_records(out) == 1
    assert out.read_bytes().removeprefix(BOM) == head.removeprefix(BOM) + last

    store[::2].write_records(tmp_path / "any.jsonl")
    if name != "a.smi":
        again = build(tmp_path / "any.jsonl", **options | {"labels": store.label_names})
        assert tokens(again) == tokens(store[::2])


def test_several_files_go_under_one_header_as_utf8(build, tmp_path):
    (tmp_path / "a.csv").write_text("text,n\né,1\nb,2", "utf-16")
    (tmp_path / "b.csv.gz").write_bytes(gzip.compress(BOM + b"text,n\nc,3\nd,4\n"))
    store = build([tmp_path / "a.csv", tmp_path / "b.csv.gz", tmp_path / "b.csv.gz"])
    store.select([0, 1, 3, 4]).write_records(tmp_path / "out.csv.gz")
    assert (
        gzip.decompress((tmp_path / "out.csv.gz").read_bytes()).decode()
        == "text,n\né,1\nb,2\nd,4\nc,3\n"
    )


def test_only_json_holds_files_of_different_columns(build, tmp_path):
    files = (
        write_lines(tmp_path / "a.csv", ["text,n", "a,1"]),
        write_lines(tmp_path / "b.csv", ["n,text", "2,b"]),
    )
    with pytest.raises(tokenloom.UsageError, match=r"differ.*\.jsonl"):
        build(files).write_records(tmp_path / "out.csv")
    build(files).write_records(tmp_path / "out.json")
    assert json.loads((tmp_path / "out.json").read_text()) == [
        {"text": "a", "n": "1"},
        {"n": "2", "text": "b"},
    ]


def test_an_array_stays_one_or_becomes_lines(build, tmp_path):
    rows = [{"text": f"a\n{n}", "deep": {"n": [n, None]}} for n in range(3)]
    (tmp_path / "a.json").write_text(json.dumps(rows, indent=2))
    store = build(tmp_path / "a.json")
    for view, name, expected in (store[1:], "b.json", rows[1:]), (store[:0], "c.json", []):
        view.write_records(tmp_path / name)
        assert json.loads((tmp_path / name).read_text()) == expected
    store[1:].write_records(tmp_path / "b.jsonl")
    assert (tmp_path / "b.jsonl").read_text().splitlines() == list(map(json.dumps, rows[1:]))


def test_a_table_keeps_its_types_and_its_notes(build, tmp_path):
    columns = {
        "text": pa.array(list("abcd")).dictionary_encode(),
        "small": pa.array([1, None, 3, 4], pa.int8()),
        "day": [datetime.date(2020, 1, n) for n in (1, 2, 3, 4)],
        "blob": [b"\xff"] * 4,
    }
    table = pa.table(columns, metadata={"source": "loom"})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=2)
    view = build(tmp_path / "a.parquet", shard_bytes=1, workers=1)[1::2]
    for name, read in (
        ("b.parquet", pq.read_table),
        ("b.arrow", lambda path: pa.ipc.open_stream(path).read_all()),
        ("b.feather", lambda path: pa.ipc.open_file(path).read_all()),
    ):
        view.write_records(tmp_path / name)
        written = read(tmp_path / name)
        assert written.schema.equals(table.schema, check_metadata=False)
        assert (written.to_pylist(), written.schema.metadata[b"source"]) == (
            table.to_pylist()[1::2],
            b"loom",
        )
    view[1:].write_records(tmp_path / "b.jsonl")
    row = {"text": "d", "small": 4, "blob": "/w==", "day": "2020-01-04"}
    assert json.loads((tmp_path / "b.jsonl").read_text()) == row
    view[:0].write_records(tmp_path / "none.parquet")
    assert pq.read_table(tmp_path / "none.parquet").shape == (0, 4)


def test_a_workbook_keeps_its_cells_and_text_stays_text(build, tmp_path):
    rows = [("text", "n", "when"), ("a", 1, None), ("=1+1", 2.5, datetime.datetime(2020, 1, 2))]
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.active["A3"].data_type = "s"
    workbook.save(tmp_path / "a.xlsx")
    build(tmp_path / "a.xlsx")[1:].write_records(tmp_path / "b.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "b.xlsx").active
    assert (list(sheet.values), sheet["A2"].data_type) == (rows[::2], "s")


def test_aligned_files_become_rows(build, tmp_path):
    source, target = (write_lines(tmp_path / name, [name * 2, name]) for name in ("en", "de"))
    view = build(source, target=target)[1:]
    view.write_records(tmp_path / "a.jsonl")
    assert tokens(build(tmp_path / "a.jsonl")) == tokens(view)
    with pytest.raises(tokenloom.UsageError, match="inputs"):
        view.write_records(target)


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows[:-1],
        lambda rows: [*rows, rows[0]],
        lambda rows: [rows[0] | {"n": 9}, *rows[1:]],
        lambda rows: rows[::-1],
        lambda rows: [],
    ],
)
def test_a_changed_source_is_an_error_and_nothing_is_written(build, tmp_path, change):
    rows = [{"text": f"text {n}", "n": n} for n in range(9)]
    view = build(source := write_lines(tmp_path / "a.jsonl", rows), shard_bytes=60, workers=1)[2:4]
    write_lines(source, change(rows))
    with pytest.raises(tokenloom.DataError) as caught:
        view.write_records(tmp_path / "b.jsonl")
    assert [(f.code, f.file) for f in caught.value.findings] == [("changed-source", str(source))]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0.store", "a.jsonl"]


def test_the_source_is_found_from_another_folder_and_after_a_move(build, tmp_path, monkeypatch):
    write_lines(tmp_path / "here/data/a.txt", "ab")
    monkeypatch.chdir(tmp_path / "here")
    build("data/a.txt", out="stores/a")[1:].save("b.view")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "here").rename("there")
    tokenloom.convert("there/b.view", to="source", out="b.txt")
    assert (tmp_path / "b.txt").read_text() == "b\n"
    (tmp_path / "there/data/a.txt").unlink()
    for store in tokenloom.open("there/b.view"), build([{"text": "a"}]):
        with pytest.raises(tokenloom.DataError) as caught:
            store.write_records("c.txt")
        assert codes(caught.value.findings) == ["missing-source"]


def test_what_cannot_be_written_is_refused(build, tmp_path):
    store = build(source := write_lines(tmp_path / "a.jsonl", [{"text": "a"}]))
    view = store.save(tmp_path / "a.view").view_path
    for out in source, store.path / "b.jsonl", view:
        with pytest.raises(tokenloom.UsageError, match="inside the store or one of its inputs"):
            tokenloom.convert(view, to="source", out=out)
    for cause, given in (
        (r"End \S+ in \.jsonl\.$", {"to": "source", "out": tmp_path / "b.parquet"}),
        ("does not take sheet", {"to": "source", "out": tmp_path / "b.jsonl", "sheet": "x"}),
        ("only --to source", {"to": "openai", "out": tmp_path / "b.jsonl"}),
    ):
        with pytest.raises(tokenloom.UsageError, match=cause):
            tokenloom.convert(view, **given)


def test_part_of_a_record_is_written_whole_with_a_warning(build, tmp_path):
    source = write_lines(tmp_path / "a.jsonl", [chat(*"abcd")])
    with pytest.warns(tokenloom.TokenloomWarning, match="only part of 1 record"):
        build(source, chat_template=REWRITING)[1:].write_records(tmp_path / "b.jsonl")
    assert (tmp_path / "b.jsonl").read_bytes() == source.read_bytes()


def test_a_store_of_the_release_is_checked_by_its_records_hashes(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests/released/v1", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    view = tokenloom.select("store", where="line in (2, 3)")
    lines = (source := tmp_path / "chats.jsonl").read_bytes().splitlines(True)
    view.write_records("b.jsonl")
    assert (tmp_path / "b.jsonl").read_bytes() == b"".join(lines[1:3])
    source.write_bytes(b"".join(lines[1:]))
    with pytest.raises(tokenloom.DataError, match="has changed"):
        view.write_records("b.jsonl")
