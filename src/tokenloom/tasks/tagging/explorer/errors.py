"""A tagger's errors, entity by entity."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from tokenloom.core.options import check_names
from tokenloom.explorer.queries.database import Found, sql
from tokenloom.scoring.run import Run
from tokenloom.tasks.tagging import entities as counting
from tokenloom.tasks.tagging.tags import Scheme, entities, to_iob2

_WORST = """
    select record from examples
    where example in (select example from words where label != prediction) {0}
    group by record order by sum(loss) desc, record"""
_WITH_TYPE = """and record in (
    select record from words join examples using (example)
    where $type in (label, label[3:], prediction, prediction[3:]))"""
# Words outside every entity cannot change what the entities are, so they are left out.
_SENTENCES = """
    select list(struct_pack(word_id, example, word, label, prediction)) as words
    from words join (from examples join wanted using (record)) using (example)
    where label != 'O' or prediction != 'O' group by rank order by rank"""
_SCHEMA = pa.schema(
    {
        "example": pa.int64(),
        "start": pa.int32(),
        "stop": pa.int32(),
        "type": pa.string(),
        "text": pa.string(),
    }
)


def errors(
    run: Run, kind: str, *, scheme: Scheme = "iob2", limit: int = 20, offset: int = 0
) -> Found:
    """Errors of one kind, as the strict metrics count them, from the worst sentences first.

    Args:
        run: A tagger's run.
        kind: "missed", "spurious", "boundary" or "type".
        scheme: "iob1" for a store with such labels.
        limit: The most rows to give.
        offset: The rows to pass over first.

    Returns:
        Rows of `example`, `type` and `text`, with `start` and `stop` as numbers of words.

    Examples:
        >>> missed = queries.errors(ner_run, "missed").rows
    """
    check_names([kind], counting.KINDS, "kind of error")
    total = run.metrics["errors"][kind]
    found = (error for error in _errors(run, scheme) if error["kind"] == kind)
    page = list(islice(found, min(offset, total), min(offset + limit, total)))
    return Found(pa.Table.from_pylist(page, _SCHEMA), total)


def errors_of_type(run: Run, entity_type: str, scheme: Scheme = "iob2") -> pa.Table:
    """All the errors whose entity has that type, each with its `kind`."""
    found = (error for error in _errors(run, scheme, entity_type) if error["type"] == entity_type)
    return pa.Table.from_pylist(list(found), _SCHEMA.append(pa.field("kind", pa.string())))


def _errors(run: Run, scheme: Scheme, entity_type: str | None = None) -> Iterator[dict[str, Any]]:
    records = sql(run, _WORST.format(_WITH_TYPE if entity_type else ""), type=entity_type)
    return (error for words in _sentences(run, records) for error in _errors_in(words, scheme))


def _sentences(run: Run, records: pa.Table) -> Iterator[list[dict[str, Any]]]:
    """In ever larger lots, since the first few are nearly always enough."""
    start, size = 0, 256
    records = records.append_column("rank", pa.array(np.arange(len(records))))
    while start < len(records):
        lot = sql(run, _SENTENCES, wanted=records.slice(start, size))
        yield from (words.as_py() for words in lot["words"])
        start, size = start + size, 8 * size


def _errors_in(listed: list[dict[str, Any]], scheme: Scheme) -> Iterator[dict[str, Any]]:
    words = {word["word_id"]: word for word in listed}
    sides = (
        [words[n][side] if n in words else "O" for n in range(max(words) + 1)]
        for side in ("label", "prediction")
    )
    gold, predicted = (entities(to_iob2(tags, scheme), strict=True) for tags in sides)
    for kind, entity in sorted(counting.errors(gold, predicted)):
        text = " ".join(words[n]["word"] for n in range(entity.start, entity.stop))
        yield {
            "example": words[entity.start]["example"],
            **entity._asdict(),
            "text": text,
            "kind": kind,
        }
