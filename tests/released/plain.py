"""Examples and batches as plain JSON values, in the form in which the release's were recorded."""

import hashlib
import json


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def digest(value):
    return hashlib.sha256(json.dumps(plain(value), sort_keys=True).encode()).hexdigest()[:16]


def batch_facts(batch):
    """Its examples and its count of labels, and a digest of each of its arrays."""
    arrays = {key: digest(value) for key, value in batch.items()}
    return plain({"examples": batch.examples, "step_targets": batch.step_targets, "arrays": arrays})


def add_columns(example, generator):
    """A transform whose draws are part of what a saved state leads to."""
    return {"draw": generator.integers(1000), "reversed": example["labels"][::-1]}


def stores_of(stated, open_store):
    """A loader's first argument. A name is a store, and `{"split": …}` one side of a split."""
    if isinstance(stated, str):
        return open_store(stated)
    if isinstance(stated, list):
        return [stores_of(each, open_store) for each in stated]
    if "mixture" in stated:
        return {stores_of(each, open_store): weight for each, weight in stated["mixture"]}
    return open_store(stated["store"]).split(**stated["split"])[stated["side"]]


def next_batches(loader, count):
    """The next `count` batches, going on into later epochs."""
    batches = []
    while len(batches) < count:
        for batch in loader:
            batches.append(batch)
            if len(batches) == count:
                break
    return batches
