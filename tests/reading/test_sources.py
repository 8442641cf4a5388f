"""Every container and kind of source gives the same records, each with its place."""

import bz2
import codecs
import gzip
import json
import lzma

import fsspec
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import tokenloom
from tests.support import assistant, call, chat, codes, tool, user, write_lines

TEXTS = ['a "quoted", [bracketed] {text}', "ü\\\u2028😀", "NA"]
ROWS = [{"text": text} for text in TEXTS]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def places(source, **options):
    return [(record.line, record.text) for record in tokenloom.read(source, **options)]


@pytest.mark.parametrize("compression", ["", ".gz", ".zst"])
@pytest.mark.parametrize(
    ("name", "content", "lines"),
    [
        ("a.jsonl", LINES, [1, 2, 3]),
        ("a.JSONL", "\ufeff\n" + LINES.replace("\n", "\r\n\r\n").rstrip(), [2, 4, 6]),
        ("lines.json", LINES, [1, 2, 3]),
        ("no extension", LINES, [1, 2, 3]),
        ("a.json", json.dumps(ROWS), [1, 2, 3]),
        ("array.jsonl", json.dumps(ROWS, indent=2), [1, 2, 3]),
        ("indented.json", "\n".join(json.dumps(row, indent=1) for row in ROWS), [1, 4, 7]),
        ("a.txt", "\r\n".join(TEXTS), [1, 2, 3]),
        ("mac.txt", "\r".join(TEXTS), [1, 2, 3]),
        ("a.csv", "".join(f"1; {text}\n" for text in ["text", *TEXTS]), [2, 3, 4]),
        (
            "a.csv",
            'id,text\n"1\n1","a ""quoted"", [bracketed] {text}"\n2,ü\\\u2028😀\n\n3,NA\n',
            [2, 4, 6],
        ),
        ("a.tsv", "".join(f"{text}\t1\n" for text in ["text", *TEXTS]), [2, 3, 4]),
    ],
)
def test_text_containers(tmp_path, name, content, lines, compression):
    with pa.output_stream(path := tmp_path / (name + compression)) as file:
        file.write(content.encode())
    for shard_bytes in (1, 30, 1 << 20):
        assert places(path, shard_bytes=shard_bytes) == list(zip(lines, TEXTS, strict=True))


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("kind", ["parquet", "file", "stream"])
def test_tables_give_each_row_only_its_own_keys(tmp_path, kind, packed):
    calls = [
        assistant(tool_calls=[call("f", "1", **arguments)]) for arguments in ({"a": 1}, {"b": "x"})
    ]
    rows = [chat(user("q"), reply) for reply in calls] * 300
    table, path = pa.Table.from_pylist(rows), tmp_path / f"a.{kind.replace('file', 'arrow')}"
    if kind == "stream":
        with pa.ipc.new_stream(path, table.schema) as writer:
            writer.write_table(table)
    else:
        (pq.write_table if kind == "parquet" else pyarrow.feather.write_feather)(table, path)
    if packed:
        path.write_bytes(gzip.compress(path.read_bytes()))
    found = list(tokenloom.read(path, shard_bytes=1000))
    assert [record.line for record in found] == list(range(1, 601))
    assert [record.messages for record in found] == [
        record.messages for record in tokenloom.read(rows)
    ]


def test_a_datasets_dataset_and_a_generator_are_sources():
    datasets = pytest.importorskip("datasets")
    assert places(row for row in ROWS) == list(enumerate(TEXTS, 1))
    assert places(datasets.Dataset.from_list(ROWS).select([2, 0])) == [(1, TEXTS[2]), (2, TEXTS[0])]


def test_utf_16_is_told_by_its_mark(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(codecs.BOM_UTF16_LE + LINES.encode("utf-16-le"))
    assert places(tmp_path / "a.jsonl") == list(enumerate(TEXTS, 1))


def test_text_units(tmp_path):
    (path := tmp_path / "a.txt").write_bytes(b"one\r\n two\r\n \r\n\r\nthree\r\n")
    assert places(path) == [(1, "one"), (2, " two"), (5, "three")]
    assert places(path, text_unit="paragraph") == [(1, "one\n two"), (5, "three")]
    assert places(path, text_unit="file") == [(1, "one\n two\n \n\nthree\n")]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (".", ["a_08", "a_09", "a_10", "b[1]", "sub/c"]),
        ("a_*.txt", ["a_08", "a_09", "a_10"]),
        ("**/c.txt", ["sub/c"]),
        ("b[1].txt", ["b[1]"]),
        ("{sub/c,a_08}.txt", ["sub/c", "a_08"]),
        *(
            (f"a_{a}08..10{b}.txt", ["a_08", "a_09", "a_10"])
            for a, b in ("{}", "()", "[]", "<>", ("_OP_", "_CL_"))
        ),
    ],
)
def test_folders_globs_and_patterns(tmp_path, monkeypatch, build, source, expected):
    for name in ("a_10", "a_08", "sub/c", "a_09", "b[1]", ".hidden"):
        write_lines(tmp_path / f"{name}.txt", [name])
    write_lines(tmp_path / "README.md", ["not data"])
    build(ROWS)
    monkeypatch.chdir(tmp_path)
    assert [text for _, text in places(source)] == expected


def test_a_missing_shard_is_named_and_a_huge_pattern_refused(tmp_path):
    write_lines(tmp_path / "a_0.txt", ["x"])
    with pytest.raises(tokenloom.UsageError, match=r"a_1\.txt"):
        tokenloom.read(tmp_path / "a_{0..1}.txt")
    with pytest.raises(tokenloom.UsageError, match="more than 1,000,000"):
        tokenloom.read("a_{0..99999999999}.txt")


def test_an_fsspec_url(tmp_path):
    folder = f"memory://{tmp_path.name}"
    with fsspec.open(f"{folder}/a.jsonl.gz", "wb", compression="gzip") as file:
        file.write(LINES.encode())
    for source in (folder, f"{folder}/*.gz", f"{folder}/a.jsonl.gz"):
        assert places(source) == list(enumerate(TEXTS, 1))


def test_reading_resumes_on_the_line_after_a_broken_records_start(tmp_path, build):
    lines = [
        b'{"text": "cut',
        b'{"text": "a"}',
        b"[1]",
        b'{"text": "\xff"}',
        b'{"text": "\\ud800"}',
    ]
    lines += [b'{"text": "b", "score": NaN}', b"[" * 100_000, b'{"body": "c"}']
    (path := tmp_path / "a.jsonl").write_bytes(b"\n".join(lines))
    store = build(path, on_error="skip")
    assert [example["line"] for example in store] == [2, 6]
    assert [(finding.line, finding.code) for finding in store.findings] == [
        (1, "invalid-json"),
        (3, "not-an-object"),
        (4, "invalid-utf8"),
        (5, "invalid-json"),
        (7, "invalid-json"),
        (8, "unknown-format"),
    ]
    assert (store.report["records"], store.report["rejected"]) == (8, 6)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("broken", ['"b', '"b" "c"', '["b"', '"b"}}'])
def test_a_broken_record_in_an_array_costs_only_itself(tmp_path, build, indent, broken):
    rows = [{"text": text, "more": {"x": 1}} for text in "abc"]
    text = (
        json.dumps(rows, indent=2) if indent else "[\n" + ",\n".join(map(json.dumps, rows)) + "\n]"
    )
    (path := tmp_path / "a.json").write_text(text.replace('"b"', broken))
    store = build(path, on_error="skip")
    texts = [store.tokenizer.decode(example["input_ids"][:1]) for example in store]
    assert (texts[0], texts[-1], store.findings[0].code) == ("a", "c", "invalid-json")
    if "}" not in broken:
        assert ([example["line"] for example in store], store.report["rejected"]) == ([1, 3], 1)


def test_an_array_larger_than_a_block_is_read_whole(tmp_path):
    rows = [{"text": "é" * (n % 977 + 1), "n": -1.5e10} for n in range(5000)]
    (path := tmp_path / "a.json").write_text(json.dumps(rows, indent=1))
    assert places(path) == [(number, row["text"]) for number, row in enumerate(rows, 1)]


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("a.json", json.dumps(ROWS)[:-1].encode(), "invalid-json"),
        ("a.jsonl.gz", gzip.compress(LINES.encode() * 999)[:-20], "unreadable-file"),
        ("a.parquet", b"PAR1 and no more", "unreadable-file"),
        ("a.csv", b"text,n\na,1,2\n", "invalid-row"),
        ("a.jsonl", b"\n\n", "no-records"),
    ],
)
def test_a_file_that_is_cut_short_or_empty_is_an_error(tmp_path, refusal, name, content, code):
    (tmp_path / name).write_bytes(content)
    assert codes(refusal(tmp_path / name)) == [code]


def test_a_line_may_be_a_bare_list_of_messages(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", [chat("q", "a")["messages"]] * 2)
    assert [(record.line, len(record.messages)) for record in tokenloom.read(path)] == [
        (1, 2),
        (2, 2),
    ]


def test_an_open_quote_costs_one_row_of_a_csv_and_none_of_a_tsv(tmp_path):
    lines = ["text", "a", '"open', "b", "c"]
    found = [
        places(write_lines(tmp_path / name, lines), on_error="skip") for name in ("a.csv", "a.tsv")
    ]
    assert found == [[(2, "a"), (4, "b"), (5, "c")], list(enumerate(lines, 1))[1:]]


def test_a_folder_keeps_all_of_its_data(tmp_path):
    write_lines(tmp_path / "shop" / "receipts" / "a.txt", ["a"])
    (tmp_path / "shop" / "b.txt.xz").write_bytes(lzma.compress(b"b"))
    (tmp_path / "shop" / "c.txt.bz2").write_bytes(bz2.compress(b"c"))
    times = pa.array([1735689600123456789], pa.timestamp("ns"))
    pq.write_table(pa.table({"text": ["d"], "at": times}), tmp_path / "shop" / "d.parquet")
    assert [text for _, text in places(tmp_path)] == ["b", "c", "d", "a"]


def test_read_is_lazy_and_raises_at_the_bad_record(tmp_path):
    records = tokenloom.read(path := write_lines(tmp_path / "a.jsonl", [ROWS[0], "{", ROWS[1]]))
    assert next(records).file == str(path)
    with pytest.raises(tokenloom.DataError, match=r"a\.jsonl:2: error"):
        next(records)
    assert len(places(path, on_error="skip")) == 2


def test_empty_tools_in_one_file_and_real_ones_in_the_next(tmp_path):
    a = write_lines(tmp_path / "a.jsonl", [chat("a", "b", tools=[])])
    b = write_lines(tmp_path / "b.jsonl", [chat("a", "b", tools=[tool("f", "x")])])
    assert [record.tools for record in tokenloom.read([a, b, a])] == [(), (tool("f", "x"),), ()]
    assert [record.tools for record in tokenloom.read([b, a])] == [(tool("f", "x"),), ()]
