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
    where example in (select example from words where label != prediction)
    group by record order by sum(loss) desc, record"""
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

    `start` and `stop` are numbers of words. `scheme` is "iob1" for a store with such labels.
    """
    check_names([kind], counting.KINDS, "kind of error")
    total = run.metrics["errors"][kind]
    found = (error for words in _sentences(run) for error in _errors_in(words, kind, scheme))
    page = list(islice(found, min(offset, total), min(offset + limit, total)))
    return Found(pa.Table.from_pylist(page, _SCHEMA), total)


def _sentences(run: Run) -> Iterator[list[dict[str, Any]]]:
    """In ever larger lots, since the first few are nearly always enough."""
    records, start, size = sql(run, _WORST), 0, 256
    records = records.append_column("rank", pa.array(np.arange(len(records))))
    while start < len(records):
        lot = sql(run, _SENTENCES, wanted=records.slice(start, size))
        yield from (words.as_py() for words in lot["words"])
        start, size = start + size, 8 * size


def _errors_in(listed: list[dict[str, Any]], kind: str, scheme: Scheme) -> Iterator[dict[str, Any]]:
    words = {word["word_id"]: word for word in listed}
    sides = (
        [words[n][side] if n in words else "O" for n in range(max(words) + 1)]
        for side in ("label", "prediction")
    )
    gold, predicted = (entities(to_iob2(tags, scheme), strict=True) for tags in sides)
    for own, entity in sorted(counting.errors(gold, predicted)):
        if own == kind:
            text = " ".join(words[n]["word"] for n in range(entity.start, entity.stop))
            yield {"example": words[entity.start]["example"], **entity._asdict(), "text": text}
