"""States that release 0.1.0 saved under a NeMo config, and the batches that it then served."""

import json
import pickle

import pytest

import tokenloom
from tests.released.nemo_data import HERE, speech_rows, write_data
from tests.released.plain import batch_facts, next_batches
from tests.support import write_lines

pytestmark = pytest.mark.filterwarnings("ignore::tokenloom.TokenloomWarning")


@pytest.fixture
def config(tmp_path):
    return write_data(tmp_path, pytest.importorskip("soundfile"))


@pytest.fixture(params=["padded", "packed"])
def recorded(request, config, build, tmp_path):
    """A speech store's fingerprint holds its audio's absolute paths, so that one is made anew."""
    recorded = json.loads((HERE / "states.json").read_text())[request.param]
    as_it_read_them = build(write_lines(tmp_path / "plain.jsonl", speech_rows()), audio_tag="<s>")
    recorded["state"]["fixed"]["stores"][2] = [as_it_read_them.fingerprint]
    return recorded


def test_it_resumes_as_it_would_have_and_so_do_the_states_after_it(config, recorded, small):
    state = recorded["state"]
    for expected in recorded["then"][:6], recorded["then"][6:]:
        loader = tokenloom.from_recipe(config, tokenizer=small, **recorded["options"])
        loader = pickle.loads(pickle.dumps(loader))
        with pytest.warns(tokenloom.TokenloomWarning, match="shares of rows"):
            loader.load_state_dict(state)
        assert list(map(batch_facts, next_batches(loader, 6))) == expected
        state = loader.state_dict()


def test_a_state_that_is_refused_leaves_the_loader_as_it_was(config, recorded, small):
    options = recorded["options"] | {"tokenizer": small, "seq_len": 130}
    loader, fresh = (tokenloom.from_recipe(config, **options) for _ in range(2))
    with pytest.raises(tokenloom.UsageError, match=r"same: seq_len was \w+, and is now 130\."):
        loader.load_state_dict(recorded["state"])
    assert loader.state_dict() == fresh.state_dict()
    assert loader.weight_by == "examples"


def test_a_state_of_today_on_changed_data_is_refused_for_its_data_alone(config, small, tmp_path):
    loader = tokenloom.from_recipe(config, tokenizer=small)
    state = loader.state_dict()
    state["fixed"]["stores"][0] = ["another"]
    built = sorted(tmp_path.rglob("*.store"))
    with pytest.raises(tokenloom.UsageError, match=r"same: stores was [^;]*$"):
        loader.load_state_dict(state)
    assert sorted(tmp_path.rglob("*.store")) == built
