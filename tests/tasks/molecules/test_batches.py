"""Batches of molecules: their conditions, and the transforms."""

import itertools
import json
import re

import numpy as np
import pytest

import tokenloom
from tests.support import GPT2
from tests.support.molecules import SMILES, table
from tokenloom import Loader
from tokenloom.molecules import Fragments, Randomize

pytestmark = pytest.mark.filterwarnings("ignore:Fragments have tokens")


@pytest.fixture
def store(build, tmp_path):
    source = table(tmp_path / "a.csv")
    defaults = {"tokenizer": "smiles", "context": ["score", "origin"]}
    return lambda **options: build(source, **defaults | options)


@pytest.fixture
def chem():
    return pytest.importorskip("rdkit.Chem")


def served(loader, batches=None):
    """Each row as (example, SMILES, fragment, context), read from the arrays."""
    decode, rows = loader.stores[0].tokenizer.decode, []
    for batch in itertools.islice(loader, batches):
        lacking = "|".join(map(re.escape, batch.unknown_tokens)) or "(?!)"
        for row, (_, example) in enumerate(batch.examples):
            smiles = decode(batch["input_ids"][row][batch["attention_mask"][row] == 1][1:-1])
            fragment = decode(batch["fragment_ids"][row][batch["fragment_mask"][row]])
            masks = batch["context_mask"]
            context = {k: v[row].item() for k, v in batch["context"].items() if masks[k][row]}
            assert smiles == batch.smiles[row]
            assert fragment == re.sub(lacking, "[UNK]", batch.fragments[row])
            rows.append((example, smiles, batch.fragments[row], context))
    return rows


def drawn(loader, epochs):
    found = [set() for _ in SMILES]
    for _ in range(epochs):
        for example, _, fragment, _ in served(loader):
            found[example].add(fragment)
    return found


def test_a_batch_masks_what_is_missing_and_its_filler(store):
    (batch,) = Loader(store(), batch_size=15, shuffle=False)
    assert batch["context"]["score"].tolist() == [0, 1, 0, *range(3, 13), 0, 0]
    assert batch["context_mask"]["score"].tolist() == [n not in (2, 13, 14) for n in range(15)]
    assert [each.dtype for each in batch["context"].values()] == [np.float32, np.int64]
    assert not batch["fragment_mask"].any()
    assert (batch["labels"][batch["attention_mask"] == 0] == -100).all()
    src, tgt = batch.shifted()
    ids = batch["input_ids"][6].tolist()
    assert (src[6, :4].tolist(), tgt[6, :6].tolist()) == (ids[:4], [*ids[1:5], -100, -100])
    assert batch.smiles == SMILES


def test_keys_select_and_dropout_hides(store):
    assert list(next(iter(Loader(store(), context_keys=["origin"])))["context"]) == ["origin"]
    with pytest.raises(tokenloom.UsageError, match="Did you mean 'score'"):
        Loader(store(), context_keys=["scor"])
    rows = served(Loader({store(): 1}, batch_size=100, context_dropout=0.25), 10)
    both = sum(len(context) == 2 for example, *_, context in rows if example != 2)
    assert np.mean(["origin" in row[3] for row in rows]) == pytest.approx(0.75, abs=0.05)
    assert both / (len(rows) * 12 / 13) == pytest.approx(0.75**2, abs=0.05)
    options = {"transform": Fragments("span"), "context_dropout": {"score": 1, "fragment": 1}}
    (batch,) = Loader(store(), batch_size=13, **options)
    assert not batch["context"]["score"].any()
    assert not batch["fragment_mask"].any()
    assert batch["context_mask"]["origin"].all()


def test_brics_fragments_are_rdkits_whether_prebuilt_or_not(store, chem):
    from rdkit.Chem import BRICS

    expected = [
        BRICS.BRICSDecompose(chem.MolFromSmiles(each), minFragmentSize=3) - {chem.CanonSmiles(each)}
        or {""}
        for each in SMILES
    ]
    prebuilt = store(fragments="brics")
    assert drawn(Loader(prebuilt, batch_size=4), 40) == expected
    ways = [(prebuilt, None), (prebuilt, Fragments("brics")), (store(), Fragments("brics"))]
    ways.append((prebuilt, lambda example, _: example))
    first, *others = (served(Loader(each, transform=transform)) for each, transform in ways)
    assert others == [first] * 3


@pytest.mark.parametrize("prebuilt", ["scaffold", "brics", None])
def test_a_scaffold_is_never_a_copy_of_the_target(store, chem, prebuilt):
    found = drawn(Loader(store(fragments=prebuilt), transform=Fragments("scaffold")), 1)
    assert found[0] == found[2] == {"c1ccccc1"}
    assert found[9] == {"c1cncc(C2CCCN2)c1"}
    assert found[5] == found[6] == found[11] == {""}


def test_a_span_is_a_run_of_tokens_short_of_the_whole(store):
    found = drawn(Loader(store(), batch_size=13, transform=Fragments("span")), 40)
    assert found[6:9] == [{"O", "C", "OC", "CC"}, {""}, {"[Na+]", ".", "[Cl-]", "[Na+].", ".[Cl-]"}]


def test_rss_draws_a_start_and_then_a_run_of_under_fifty_tokens(build):
    atoms = [f"[{mass}C]" for mass in range(1, 61)]
    store = build([{"smiles": "".join(atoms)}] * 2000, tokenizer="smiles")
    (batch,) = Loader(store, batch_size=2000, transform=Fragments("rss"))
    runs = [re.findall(r"\[\d+C\]", fragment) for fragment in batch.fragments]
    starts, lengths = [atoms.index(run[0]) for run in runs], list(map(len, runs))
    assert runs == [atoms[at : at + n] for at, n in zip(starts, lengths, strict=True)]
    assert (set(starts), set(lengths)) == (set(range(60)), set(range(1, 50)))
    # Llamol's own code gives these means.
    assert (np.mean(starts), np.mean(lengths)) == pytest.approx((29.5, 15.2), rel=0.05)


def test_rss_is_never_the_whole_molecule(store):
    found = drawn(Loader(store(), batch_size=13, transform=Fragments("rss")), 40)
    assert found[6:8] == [{"O", "C", "OC", "CC"}, {""}]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("recap", {2: {"*C(C)=O", "*Nc1ccc(O)cc1"}, 5: {""}, 8: {""}}),
        ("mol_frags", {2: {""}, 8: {"[Na+]", "[Cl-]"}}),
    ],
)
def test_recap_and_components_whether_prebuilt_or_not(store, chem, kind, expected):
    prebuilt = store(fragments=kind)
    found = drawn(Loader(prebuilt, batch_size=13), 20)
    assert {number: found[number] for number in expected} == expected
    assert served(Loader(store(), transform=Fragments(kind))) == served(Loader(prebuilt))


def test_recap_gives_rdkits_descendants_up_to_a_limit(build, chem):
    from rdkit.Chem import MolFromSmiles, Recap

    triester = "CCC(=O)OCC(COC(=O)c1ccccc1)OC(=O)CCN(C)CC"
    polyester = "C" + "C(OC(C)=O)" * 14 + "N"
    rows = [{"smiles": triester}, {"smiles": polyester}]
    few, many = (each["fragments"] for each in build(rows, tokenizer="smiles", fragments="recap"))
    tree = Recap.RecapDecompose(MolFromSmiles(triester), minFragmentSize=3)
    assert list(few) == sorted(tree.GetAllChildren())
    assert len(many) == 500
    assert "*C(C)=O" in many


def test_a_users_fragments_and_their_unknown_tokens(store):
    loader = Loader(store(), batch_size=13, transform=Fragments(lambda smiles: ["OCC"]))
    assert drawn(loader, 1)[5:7] == [{"OCC"}, {""}]
    loader = Loader(store(), batch_size=5, transform=Fragments(lambda smiles, rng: "C[Se]"))
    with pytest.warns(tokenloom.TokenloomWarning, match=r"\[Se\]"):
        batches = list(loader)
    assert loader.unknown_tokens == {"[Se]": 13}
    assert loader.stores[0].tokenizer.decode(batches[0]["fragment_ids"][0]) == "C[UNK]"


def test_randomize_respells_within_the_vocabulary_and_the_length(store, chem):
    built = store(max_length=28)
    loader = Loader(built, batch_size=4, transform=Randomize())
    rows = [row for _ in range(12) for row in served(loader)]
    for example, smiles, *_ in rows:
        assert chem.CanonSmiles(smiles) == chem.CanonSmiles(built[example]["smiles"])
    assert len({smiles for example, smiles, *_ in rows if example == 0}) > 6
    # Half of nicotine's spellings need [C@@H], which the vocabulary lacks.
    assert not any("UNK" in smiles for _, smiles, *_ in rows)
    assert max(batch["input_ids"].shape[1] for _ in range(9) for batch in loader) <= 28


def test_resuming_and_ranks_change_no_row(store, chem):
    built = store()

    def loader(**sizes):
        transform = [Randomize(), Fragments("brics")]
        return Loader({built: 1}, transform=transform, context_dropout=0.3, seed=5, **sizes)

    expected = served(loader(batch_size=6), 5)
    first = loader(batch_size=3)
    start = served(first, 2)
    ranks = [loader(batch_size=1, rank=rank, world_size=4) for rank in range(4)]
    for each in ranks:
        each.load_state_dict(json.loads(json.dumps(first.state_dict())))
    steps = zip(*(served(each, 6) for each in ranks), strict=True)
    assert start + [row for step in steps for row in step] == expected


def test_a_hub_tokenizer_takes_the_same_transforms(store, chem):
    rows = served(
        Loader(store(tokenizer=GPT2), shuffle=False, transform=[Randomize(), Fragments("scaffold")])
    )
    assert (chem.CanonSmiles(rows[0][1]), rows[0][2]) == (SMILES[0], "c1ccccc1")


def test_what_cannot_work_is_refused(store, build):
    with pytest.raises(tokenloom.UsageError, match="a molecule a row"):
        Loader(store(), 64, batching="pack")
    with pytest.raises(tokenloom.UsageError, match="molecules alone"):
        Loader(build([{"text": "a"}]), 8, transform=Fragments("span"))
    one, other = (build([{"smiles": "C", "k": k}], tokenizer="smiles", context="k") for k in "ab")
    with pytest.raises(tokenloom.UsageError, match="different meanings"):
        Loader([one, other])


@pytest.mark.parametrize(
    ("changed", "name"),
    [
        ({"context_dropout": 0.5}, "context_dropout"),
        ({"context_keys": ["score"]}, "context_keys"),
        ({"transform": Fragments(lambda smiles: None)}, "transforms"),
    ],
)
def test_resuming_with_other_conditions_is_refused_by_name(store, changed, name):
    built, options = store(), {"transform": Fragments("span")}
    state = json.loads(json.dumps(Loader(built, **options).state_dict()))
    Loader(built, **options).load_state_dict(state)
    with pytest.raises(tokenloom.UsageError, match=name):
        Loader(built, **options | changed).load_state_dict(state)
