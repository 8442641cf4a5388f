"""A store, a run and loader states as format version 1 wrote them. Never write them again.

Every later release must open them whole, and go on with the very rows that were recorded.
"""

import json
from pathlib import Path

import pytest

import tokenloom
from tests.support import codes, marked

HERE = Path(__file__).parent / "v1"


def test_the_store_opens_whole_and_its_records_hash_as_they_did():
    store, records = tokenloom.open(HERE / "store"), list(tokenloom.read(HERE / "chats.jsonl"))
    for text, record in zip(marked(store), records, strict=True):
        replies = [f"{each.content}<|im_end|>" for each in record.messages if each.trained]
        assert [part.split("⟧")[0] for part in text.split("⟦")[1:]] == replies
    assert codes(store.findings) == ["trailing-messages"]
    assert store.hashes.tolist() == [record.hash() for record in records]


@pytest.mark.parametrize("case", json.loads((HERE / "states.json").read_text()))
def test_a_state_leads_to_the_same_rows(case):
    loader = tokenloom.Loader(HERE / "store", **case["options"])
    loader.load_state_dict(case["state"])
    assert [[n for _, n in b.examples] for _ in range(2) for b in loader] == case["then"]


def test_the_run_opens_whole():
    run, store = tokenloom.open_run(HERE / "run"), tokenloom.open(HERE / "store")
    assert (len(run.examples()), len(run.tokens())) == (len(store), store.report["targets"])
