import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenloom
from tests.support import write_lines

pytestmark = pytest.mark.once

BARE = ["CCO", "C[C@H](N)O", "[CH2]C*"]
CELLS = ["CCO", "C[C@H](N)O |&1:1|", "[CH2]C*  |$;;[R 1]$,^1:0|"]
ROWS = [{"smiles": cell, "score": number} for number, cell in enumerate(CELLS)]


def save(path, row):
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(ROWS), path)
        return path
    if row is None:
        return write_lines(path, ROWS)
    heading = {"smiles": "smiles", "score": "score"}
    return write_lines(path, [row.format(**each) for each in (heading, *ROWS)])


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("a.csv", '"{smiles}",{score}'),
        ("a.smi", "{smiles}\t{score}"),
        ("a.smi", "{smiles} {score}"),
        ("a.jsonl", None),
        ("a.parquet", None),
    ],
)
def test_an_extension_is_left_out_and_counted(build, tmp_path, name, row):
    store = build(source := save(tmp_path / name, row), tokenizer="smiles", context="score")
    assert [store.tokenizer.decode(each["input_ids"][1:-1]) for each in store] == BARE
    assert [each["context"]["score"] for each in store] == [0, 1, 2]
    assert [(each.code, each.line, each.count) for each in store.findings] == [
        ("dropped-extension", 3 if row else 2, 2)
    ]
    records = list(tokenloom.read(source))
    assert [each.smiles for each in records] == BARE
    assert [each.extension for each in records] == ["", "|&1:1|", "|$;;[R 1]$,^1:0|"]
    assert [int(each.properties["score"]) for each in records] == [0, 1, 2]


def test_a_name_may_follow_an_extension_in_a_file_with_no_header(tmp_path):
    lines = ["# a |b|", "CCO ethyl alcohol", "", " C* |$;R1$|\tan R group\r", "C* |$;R2$|", "C a|b"]
    records = tokenloom.read(write_lines(tmp_path / "a.smi", lines))
    assert [(each.line, each.smiles, each.properties["name"]) for each in records] == [
        (2, "CCO", "ethyl alcohol"),
        (4, "C*", "an R group"),
        (5, "C*", ""),
        (6, "C", "a|b"),
    ]


def test_the_first_extension_may_come_late(build, tmp_path):
    source = write_lines(tmp_path / "a.smi", ["C" * 99 + " a"] * 1000 + ["C* |$;R1$| b"])
    store = build(source, tokenizer="smiles", context="name")
    assert store.context["name"] == ["a", "b"]
    assert [(each.code, each.line) for each in store.findings] == [("dropped-extension", 1001)]


def test_an_extension_adds_no_token_to_the_vocabulary(build, tmp_path):
    bare, extended = (
        build(write_lines(tmp_path / name, ["smiles", *cells]), tokenizer="smiles")
        for name, cells in (("a.csv", ["C*"]), ("b.csv", ["C* |$;[R1]$|"]))
    )
    assert list(extended.tokenizer.pieces) == list(bare.tokenizer.pieces)


@pytest.mark.parametrize("cell", ["CCO |&1:1", "CCO|&1:1|", "CC O |&1:1|", "|&1:1|"])
def test_anything_else_after_the_smiles_is_still_bad(refusal, tmp_path, cell):
    source = write_lines(tmp_path / "a.csv", ["smiles", "C", cell])
    errors = refusal(source, tokenizer="smiles")
    assert [(each.code, each.line) for each in errors] == [("invalid-smiles", 3)]
