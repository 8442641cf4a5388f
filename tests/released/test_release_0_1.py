"""What release 0.1.0 wrote for every task, and what it then served. Never write `v0.1` again.

The JSON files beside the stores hold that release's own answers. A later release may add keys to an
example, and findings to a build, but may change nothing that is recorded.
"""

import json
from pathlib import Path

import pytest

import tokenloom
from tests.released.plain import add_columns, batch_facts, digest, next_batches, plain, stores_of

HERE = Path(__file__).parent / "v0.1"
STORES, STATES, RUNS = (
    json.loads((HERE / f"{name}.json").read_text()) for name in ("stores", "states", "runs")
)
pytestmark = pytest.mark.filterwarnings("ignore::tokenloom.TokenloomWarning")


@pytest.fixture(autouse=True)
def beside_the_files(monkeypatch):
    monkeypatch.chdir(HERE)


def open_store(name):
    return tokenloom.open(HERE / f"{name}.store")


def recorded_part(found, recorded):
    return {key: found[key] for key in recorded}


@pytest.mark.parametrize("name", STORES)
def test_a_store_opens_whole(name):
    store, recorded = open_store(name), STORES[name]
    tokenloom.verify(store)
    for example, expected in zip(store, recorded["examples"], strict=True):
        assert plain(recorded_part(example, expected)) == expected
    for key in "task", "fingerprint", "hashes", "label_names", "context":
        assert plain(getattr(store, key)) == recorded[key]
    assert recorded_part(store.summary, recorded["summary"]) == recorded["summary"]
    assert [[each.level, each.code, each.line] for each in store.findings] == recorded["findings"]
    assert [each["line"] for each in store.split(0.4, seed=1)[1]] == recorded["held_out"]


@pytest.mark.parametrize("name", STORES)
def test_the_same_build_gives_the_same_store(name, tmp_path):
    if module := {"speech": "soundfile", "molecules": "rdkit"}.get(name):
        pytest.importorskip(module)
    recorded = STORES[name]
    store = tokenloom.build(**recorded["build"], out=tmp_path / "new.store")
    assert store.manifest.version == 1
    assert store.hashes.tolist() == recorded["hashes"]
    for key in "input_ids", "labels":
        assert [plain(each[key]) for each in store] == [each[key] for each in recorded["examples"]]
    if name != "speech":  # Its examples hold the audio's absolute paths.
        assert store.fingerprint == recorded["fingerprint"]


@pytest.mark.parametrize("name", STATES)
def test_the_same_arguments_and_a_saved_state_lead_to_the_same_batches(name):
    if module := {"speech": "soundfile", "scaffold-view": "rdkit"}.get(name):
        pytest.importorskip(module)
    recorded = STATES[name]
    options = recorded["options"].copy()
    if options.get("transform"):
        options["transform"] = add_columns
    fresh, resumed = (
        tokenloom.Loader(stores_of(recorded["stores"], open_store), **options) for _ in range(2)
    )
    resumed.load_state_dict(recorded["state"])
    for loader, expected in (fresh, recorded["first"]), (resumed, recorded["then"]):
        assert list(map(batch_facts, next_batches(loader, len(expected)))) == expected


@pytest.mark.parametrize("name", RUNS)
def test_a_run_opens_whole(name):
    run, recorded = tokenloom.open_run(HERE / f"{name}.run"), RUNS[name]
    assert recorded_part(run.report, recorded["report"]) == recorded["report"]
    assert run.examples(list(recorded["examples"][0])).to_pylist() == recorded["examples"]
    tokens = run.tokens(recorded["token_columns"])
    exact = [column for column in tokens.column_names if column != "hidden_state"]
    assert digest(tokens.select(exact).to_pylist()) == recorded["tokens"]


def test_the_corrections_apply(tmp_path):
    source, out = HERE / "inputs/sentences.conll", tmp_path / "corrected.conll"
    tokenloom.convert(source, corrections="tagging.run.corrections.json", to="conll", out=out)
    expected = source.read_text().replace("Acme\tB-ORG", "Acme\tB-PER", 1)
    assert out.read_text() == expected.replace("Oslo\tO", "Oslo\tB-LOC")
