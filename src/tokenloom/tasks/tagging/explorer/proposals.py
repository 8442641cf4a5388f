"""From suspect words to corrections of whole entities."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tokenloom.core.rows import Row
from tokenloom.explorer.queries.database import sql
from tokenloom.scoring.run import Run
from tokenloom.tasks.tagging.explorer.suspects import data_labels, suspects
from tokenloom.tasks.tagging.tags import (
    OUTSIDE,
    Scheme,
    span_around,
    spliced,
    split_tag,
    tags_of,
    to_iob2,
)

_MOST_WORDS, _LEAST_SCORE = 2000, 1
_SENTENCES = """
    with wanted as (select distinct record from examples semi join found using (example))
    select list(distinct example) as examples, list(word order by word_id) as words,
        list(label order by word_id) as labels, list(prediction order by word_id) as predictions
    from words join (from examples join wanted using (record)) using (example)
    group by record having count(*) = max(word_id) + 1"""


class Proposal(NamedTuple):
    """New `tags` for the `words` from `start`. `suspect` is the row of the likeliest among them."""

    suspect: Row
    start: int
    words: list[str]
    tags: list[str]


def proposals(run: Run, scheme: Scheme = "iob2") -> list[Proposal]:
    """The likeliest first. No two are for the same words, and none leaves a stray `I-`."""
    found, known = suspects(run, limit=_MOST_WORDS), data_labels(run)
    found = found.filter(found["score"].to_numpy() > _LEAST_SCORE)
    sentences = sql(run, _SENTENCES, found=found.select(["example"])).to_pylist()
    by_example = {example: each for each in sentences for example in each["examples"]}
    taken: dict[int, set[int]] = defaultdict(set)
    made = []
    for suspect in found.to_pylist():
        if sentence := by_example.get(suspect["example"]):
            own = taken[min(sentence["examples"])]
            proposal = next(_proposed(suspect, sentence, known, scheme), None)
            if proposal and own.isdisjoint(span := _span_of(proposal)):
                own.update(span)
                made.append(proposal)
    return made


def _span_of(proposal: Proposal) -> range:
    return range(proposal.start, proposal.start + len(proposal.tags))


def _proposed(suspect: Row, sentence: Row, known: list[str], scheme: Scheme) -> Iterator[Proposal]:
    """The model's reading of the entities there, or else the word's own suggestion."""
    at, labels = suspect["word_id"], to_iob2(sentence["labels"], scheme)
    predicted = to_iob2([t if t in known else OUTSIDE for t in sentence["predictions"]], scheme)
    readings = []
    if predicted[at] != labels[at]:
        span = span_around(at, labels, predicted)
        readings.append((span, predicted[span.start : span.stop]))
    own = span_around(at, labels)
    if suspect["ill_formed"]:
        readings.append((own, labels[own.start : own.stop]))
    if suspect["suggestion"] != suspect["label"]:
        kind = split_tag(suspect["suggestion"])[1] or OUTSIDE
        readings.append((own, tags_of(kind, len(own), known)))
    for span, tags in readings:
        new = spliced(tags, 0, tags)  # It must not lean on a neighbour, which may change too.
        if new != labels[span.start : span.stop]:
            yield Proposal(suspect, span.start, sentence["words"][span.start : span.stop], new)
