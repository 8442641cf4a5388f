"""A store's sentence, put together from the examples that it was cut into."""

from __future__ import annotations

from typing import NamedTuple

from tokenloom.core.examples import IGNORE
from tokenloom.core.rows import Row
from tokenloom.explorer.queries.examples import examples_of_record
from tokenloom.store.store import Store
from tokenloom.tasks.tagging.records import Sentence
from tokenloom.tasks.tagging.tags import can_spell_iob2, to_iob2


class Word(NamedTuple):
    """`number` counts within its sentence. A window's context has no `label`."""

    number: int
    text: str
    positions: list[int]
    label: str | None
    prediction: str | None = None
    loss: float | None = None


def stored_words(store: Store, example: Row) -> list[Word]:
    names, words = store.label_names or [], dict[int, Word]()
    pieces = zip(example["word_ids"].tolist(), example["labels"].tolist(), strict=True)
    for position, (number, label) in enumerate(pieces):
        if number >= 0 and number not in words:
            name = None if label == IGNORE else names[label]
            words[number] = Word(number, example["words"][len(words)], [], name)
        if number >= 0:
            words[number].positions.append(position)
    return list(words.values())


def scored_words(rows: list[Row]) -> list[Word]:
    """From a run's rows of one example. A word's first piece speaks for it."""
    words: dict[int, Word] = {}
    for row in sorted((row for row in rows if row["word_id"] >= 0), key=lambda r: r["position"]):
        said = row["label"], row["label"] and row["prediction"], row["loss"]
        word = words.setdefault(row["word_id"], Word(row["word_id"], row["word"], [], *said))
        word.positions.append(row["position"])
    return list(words.values())


def sentence_of(store: Store, number: int) -> Sentence:
    """With its tags in IOB2. `store` has all its examples, as a whole store does."""
    parts = (stored_words(store, store[each]) for each in examples_of_record(store, number))
    words = [word for part in parts for word in part if word.label]
    tags = [str(word.label) for word in words]
    if not can_spell_iob2(store.label_names or []):
        tags = to_iob2(tags, store.manifest.options["tag_scheme"])
    return Sentence([word.text for word in words], tags)
