import csv
import json
import math

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokenloom
from tests.support import GPT2, codes, python, real_data, tokens, write_lines
from tests.support.molecules import SMILES, table


@pytest.fixture
def build(build):
    return lambda source, **options: build(source, **{"tokenizer": "smiles"} | options)


def rows(*smiles):
    return [{"smiles": each} for each in smiles]


def spelled(store):
    return [store.tokenizer.decode(each["input_ids"][1:-1]) for each in store]


def column(store, name):
    return [each["context"][name] for each in store]


def test_every_real_molecule_decodes_to_its_cell(build):
    path = real_data("molecules/aqsoldb_curated.csv")
    with path.open(encoding="utf-8") as file:
        cells = [row["SMILES"].strip() for row in csv.DictReader(file)]
    assert spelled(build(path, max_length=2000)) == cells
    assert len(cells) == 9982
    assert len(build(path, max_length=2000, drop_mixtures=True)) == 8884


def test_an_example_is_framed_and_trained_after_its_first_token(build, tmp_path):
    vocabulary = ["[PAD]", "C", "[CLS]", "Cl", "[SEP]", "[UNK]", "O", "#", "N"]
    given = f"smiles:{write_lines(tmp_path / 'vocab.txt', vocabulary)}"
    store = build(rows("ClCCO", "CCCO", "CC#N", "CCN"), tokenizer=given)
    expected = [[2, 3, 1, 1, 6, 4], [2, 1, 1, 1, 6, 4], [2, 1, 1, 7, 8, 4], [2, 1, 1, 8, 4]]
    assert tokens(store) == [(ids, [-100, *ids[1:]]) for ids in expected]


def test_every_container_gives_the_same_store(build, tmp_path):
    scores = [None if n == 2 else n for n in range(len(SMILES))]
    data = {"Smiles": SMILES, "score": scores, "origin": ["ab"[n % 2] for n in range(len(SMILES))]}
    pq.write_table(pa.table(data), tmp_path / "a.parquet")
    cells = [[str(v) for v in row] for row in zip(*data.values(), strict=True)]
    sources = [
        tmp_path / "a.parquet",
        pa.table(data).to_pylist(),
        write_lines(
            tmp_path / "a.smi", ["smiles score origin", "# a note", *map("  ".join, cells)]
        ),
        write_lines(tmp_path / "a.tsv", ["smiles\tscore\torigin", "", *map("\t".join, cells)]),
        write_lines(
            tmp_path / "b.csv",
            ["smiles;score;origin;note", *(";".join(c) + ';"a\nb"' for c in cells)],
        ),
    ]
    options = {"context": ["score", "origin"]}
    expected = build(table(tmp_path / "a.csv"), **options)
    assert (spelled(expected), column(expected, "score")) == (SMILES, scores)
    assert expected.context == {"score": None, "origin": ["a", "b"]}
    assert column(expected, "origin") == [n % 2 for n in range(len(SMILES))]
    for source in sources:
        store = build(source, shard_bytes=90, workers=1, **options)
        assert (tokens(store), store.fingerprint) == (tokens(expected), expected.fingerprint)


def test_a_smi_file_may_name_its_molecules(build, tmp_path):
    store = build(write_lines(tmp_path / "a.smi", ["CCO ethyl alcohol", "", " C", "N\tammonia"]))
    assert [(each["smiles"], each["line"]) for each in store] == [("CCO", 1), ("C", 3), ("N", 4)]


@pytest.mark.parametrize("extra", ["", '5" disk', "a,b"])
def test_bad_cells_are_listed_with_their_lines(refusal, build, tmp_path, extra):
    lines = ["smiles,n", "CCO,1", "CXeZnc1 hello,2", ",", ",3", "[Xe]?,4", f" NC ,{extra}"]
    errors = refusal(path := write_lines(tmp_path / "a.csv", lines))
    assert [(each.line, each.code) for each in errors[:3]] == [
        (n, "invalid-smiles") for n in (3, 5, 6)
    ]
    assert "column 2," in errors[0].message
    store = build(path, on_error="skip")
    assert (store.report["records"], "[Xe]" in store.tokenizer.pieces) == (5, False)
    assert spelled(store) == ["CCO", "NC"][: 1 + ("," not in extra)]


def test_a_learnt_vocabulary_serves_another_build_and_names_what_it_lacks(build):
    first = build([{"smiles": "[Na+]", "origin": "z"}], context="origin")
    assert {"Br", "%99", "$", "[16*]", "[Na+]"} <= set(first.tokenizer.pieces)
    later = [{"smiles": each, "origin": "a"} for each in ("[Na+]", "[Se]C[Se]", "[Te]", "[SEP]")]
    for given in (f"smiles:{first.path}", first.tokenizer):
        store = build(later, tokenizer=given, context="origin")
        assert tokens(store)[0] == tokens(first)[0]
        assert (spelled(store)[1], store[1]["smiles"]) == ("[UNK]C[UNK]", "[Se]C[Se]")
        (finding,) = store.findings
        assert (finding.count, finding.line) == (4, 2)
        assert "[Se] × 2, [SEP] × 1, [Te] × 1" in finding.message
        assert store.context["origin"] == ["z", "a"]


def test_a_hub_tokenizer_gives_its_own_ids(build):
    from tokenizers import Tokenizer

    store = build(rows("CC(=O)O"), tokenizer=GPT2)
    reference = Tokenizer.from_str(store.tokenizer.files.files["tokenizer.json"].decode())
    reference = reference.compile() if hasattr(reference, "compile") else reference
    ids = list(reference.encode("CC(=O)O", add_special_tokens=False).ids)
    assert tokens(store)[0][0] == [50256, *ids, 50256]


def test_filters_are_counted(build):
    cells = [("C" * 254, 1), ("C" * 255, 1), ("C.C", 1), ("N", math.nan), ("O", None), ("S", 0)]
    source = [{"smiles": smiles, "x": x} for smiles, x in cells]
    store = build(source, context=["x"], drop_mixtures=True, drop_missing=True)
    assert spelled(store) == ["C" * 254, "S"]
    counts = {finding.code: finding.count for finding in store.findings}
    assert (counts, store.report["filtered"]) == (
        {"too-long": 1, "mixture": 1, "missing-value": 2},
        4,
    )
    sample = build(
        rows(*["C.C", "CC"] * 20), drop_mixtures=True, limit=7, shard_bytes=99, workers=1
    )
    assert (spelled(sample), sample.report["filtered"]) == (["CC"] * 7, 33)


def test_numbers_as_people_write_them(build, refusal, tmp_path):
    def file(*cells):
        return write_lines(tmp_path / "a.csv", ["smiles;x", *(f"C;{cell}" for cell in cells)])

    assert column(build(file("1,5", "1,250", "NA", "-2"), context="x"), "x") == [
        1.5,
        1.25,
        None,
        -2,
    ]
    with pytest.raises(tokenloom.UsageError, match="--decimal comma"):
        build(file("1,250", "3"), context="x")
    assert column(build(file("1,250"), context="x", decimal="comma"), "x") == [1.25]
    errors = refusal(file("1", "2", "1.2.3", "inf", "1e60"), context="x")
    assert [(each.code, each.line) for each in errors] == [("invalid-number", n) for n in (4, 5, 6)]
    assert build(file("NA", "EU", "None"), context="x").context["x"] == ["EU", "NA", "None"]
    with pytest.raises(tokenloom.UsageError, match="Did you mean 'x'"):
        build(file("1"), context="xx")


def test_info_describes_each_column(build, tmp_path):
    source = [{"smiles": "C", "x": x} for x in (1, 3, None)]
    facts = python("-m", "tokenloom", "info", build(source, context="x").path, "--json").stdout
    assert json.loads(facts)["context"] == {
        "x": {"missing": 1, "min": 1, "max": 3, "mean": 2, "std": 1}
    }


def test_properties_agree_with_rdkit_and_a_tables_own_come_first(build, tmp_path):
    chem = pytest.importorskip("rdkit.Chem")
    from rdkit.Chem import Crippen, Descriptors
    from rdkit.Contrib.SA_Score import sascorer

    store = build(table(tmp_path / "a.csv"), context=["logp", "sascore", "mol_weight"])
    mols = list(map(chem.MolFromSmiles, SMILES))
    for name, function in (
        ("logp", Crippen.MolLogP),
        ("sascore", sascorer.calculateScore),
        ("mol_weight", lambda mol: Descriptors.ExactMolWt(mol) / 100),
    ):
        assert column(store, name) == pytest.approx(list(map(function, mols)), rel=1e-6)
    own = write_lines(tmp_path / "b.csv", ["smiles,LogP", "CCO,9", "CCN,"])
    assert column(build(own, context="logp"), "logp") == [9, None]


def test_validate_canonical_and_dedupe(build, refusal):
    pytest.importorskip("rdkit")
    source = rows("OCC", "C1CC", "C(C)O", "C1=CC=CC=C1", "c1ccccc1", "C(C)(C)(C)(C)C", "CCO")
    errors = refusal(source, validate=True)
    assert [(each.code, each.line) for each in errors] == [("invalid-molecule", n) for n in (2, 6)]
    assert "valence" in errors[1].message
    options = {
        "validate": True,
        "on_error": "skip",
        "dedupe": True,
        "shard_bytes": 400,
        "workers": 1,
    }
    assert spelled(store := build(source, **options)) == ["OCC", "C1=CC=CC=C1"]
    assert [store.report[name] for name in ("records", "rejected", "filtered")] == [7, 2, 3]
    assert spelled(build(iter(source), canonical=True, **options)) == ["CCO", "c1ccccc1"]
    assert codes(build(source, canonical=True).findings) == ["invalid-molecule"]


def test_dedupe_keeps_a_copy_whose_first_is_filtered(build):
    pytest.importorskip("rdkit")
    source = [{"smiles": "CO", "x": x} for x in (None, 2, 3)]
    assert column(build(source, context="x", drop_missing=True, dedupe=True), "x") == [2]


def test_workers_change_nothing(build, tmp_path):
    pytest.importorskip("rdkit")
    options = {"context": ["origin", "logp"], "fragments": "brics", "dedupe": True, "limit": 11}
    one = build(table(tmp_path / "a.csv"), **options)
    two = build(tmp_path / "a.csv", workers=2, shard_bytes=1000, **options)
    assert len(two.shards) > 2
    assert [repr(each) for each in one] == [repr(each) for each in two]


@pytest.mark.slow
def test_a_scaffold_split_keeps_scaffolds_whole_and_comes_near(build):
    murcko = pytest.importorskip("rdkit.Chem.Scaffolds.MurckoScaffold")
    path = real_data("molecules/aqsoldb_curated.csv")
    options = {"limit": 1500, "validate": True, "on_error": "skip"}
    store = build(path, **options)
    sides = store.split(0.1, by="scaffold")
    train, held = ({murcko.MurckoScaffoldSmiles(each["smiles"]) for each in side} for side in sides)
    assert not train & held
    assert len(held) > 20
    assert len(sides[1]) == pytest.approx(len(store) / 10, abs=1)
    prebuilt = build(path, fragments="scaffold", **options).split(0.1, by="scaffold")
    assert prebuilt[1].column("smiles").to_pylist() == sides[1].column("smiles").to_pylist()


def test_numbers_as_a_spreadsheet_shows_them_never_become_names(build, refusal, tmp_path):
    options = {"tokenizer": "smiles", "context": "x"}
    table = write_lines(tmp_path / "a.csv", ["smiles,x", "C,−1.5", "N,−2"])
    assert [each["context"]["x"] for each in build(table, **options)] == [-1.5, -2]
    for cell in ("(1.5)", "1.5-", "12%", "$1 200.50"):
        table = write_lines(tmp_path / "a.csv", ["smiles,x", f"C,{cell}", f"N,{cell}"])
        assert codes(refusal(table, **options)) == ["invalid-number"] * 2


def test_check_counts_molecules_past_the_default_length():
    checked = tokenloom.check([{"smiles": "C" * 300}, {"smiles": "N"}], tokenizer="smiles")
    assert "1 of 2 examples (50.0%) are longer than 256 tokens" in str(checked.findings)


def test_a_recipe_finds_its_vocabulary_beside_it(tmp_path):
    write_lines(tmp_path / "vocab.txt", ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "C"])
    write_lines(tmp_path / "a.smi", ["CC"])
    recipe = write_lines(tmp_path / "r.yaml", ["tokenizer: smiles:vocab.txt", "sources: [a.smi]"])
    assert next(iter(tokenloom.from_recipe(recipe)))["input_ids"].tolist() == [[2, 4, 4, 3]]


@pytest.mark.parametrize(
    ("lines", "learnt"),
    [
        (["C[Xe] a", "CC", "C%(123)CC%(123) b"], {"[Xe]", "%(123)"}),
        (["CC [Xe]", "C[Xe] a", "CC [Kr]"], {"[Xe]"}),
        (["C[Xe]? bad", "[Kr]? bad", "C[Xe] a"], {"[Xe]"}),
        (["C[ bad", "C] bad", "[Xe]"], {"[Xe]"}),
    ],
)
def test_only_tokens_of_sound_molecules_are_learnt(tmp_path, build, lines, learnt):
    plain = build(write_lines(tmp_path / "plain.smi", ["CC"]), tokenizer="smiles")
    store = build(write_lines(tmp_path / "a.smi", lines), tokenizer="smiles", on_error="skip")
    assert set(store.tokenizer.pieces) - set(plain.tokenizer.pieces) == learnt
