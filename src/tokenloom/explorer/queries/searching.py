"""Finding text in a store's examples: which have it, and at which tokens."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenloom.core.arrays import Array, Ragged, offsets_of
from tokenloom.core.errors import TokenloomError
from tokenloom.core.examples import Examples, ragged_of
from tokenloom.core.rows import Row
from tokenloom.display.tokens import ids_and_labels
from tokenloom.explorer.task_views import views_of
from tokenloom.store.store import Store


class Search:
    """A special token is found by its whole name alone, so `Cl` is not in `[CLS]`."""

    def __init__(self, store: Store, text: str) -> None:
        self._store, self._any_case = store, not views_of(store.task).case_counts
        # A tokenizer may drop accents or put spaces around marks, so it gets to respell the text.
        self._needles = {text, _respelled(store, text)}
        surfaces = store.tokenizer.surfaces
        is_hidden = np.zeros(len(surfaces), bool)
        is_hidden[[n for name, n in store.tokenizer.special.items() if name not in text]] = True
        self._surfaces = pc.if_else(is_hidden, pa.scalar(b"\0", surfaces.type), surfaces)

    def found_in(self, examples: Examples) -> Array:
        found = np.zeros(len(examples), bool)
        for texts in self._texts(examples):
            for needle in self._needles:
                matches = pc.match_substring(texts, needle, ignore_case=self._any_case)
                found |= matches.to_numpy(zero_copy_only=False)
        return found

    def positions_in(self, example: Row) -> set[int]:
        """Those of the tokens that spell the text."""
        pieces = self._surfaces.take(ids_and_labels(self._store, example)[0]).to_pylist()
        whole = b"".join(pieces).decode(errors="surrogateescape")
        bounds, positions = offsets_of(list(map(len, pieces))), set[int]()
        pattern = "|".join(map(re.escape, self._needles))
        for match in re.finditer(pattern, whole, re.IGNORECASE if self._any_case else 0):
            start, stop = (len(whole[:n].encode(errors="surrogateescape")) for n in match.span())
            first = int(bounds.searchsorted(start, "right")) - 1
            positions.update(range(first, int(bounds.searchsorted(stop))))
        return positions

    def _texts(self, examples: Examples) -> Iterator[pa.Array]:
        store = self._store
        for field in store.schema:
            if field.role == "searchable":
                column = examples.columns[field.name]
                yield (pc.binary_join(column, " ") if field.is_list else column).fill_null("")
        sides = [examples.ids]
        if (labels := store.schema.decoder_labels) and not store.label_names:
            sides.append(ragged_of(examples.columns[labels.name]))
        yield from (_spelled(self._surfaces, ids) for ids in sides)


def _spelled(surfaces: pa.Array, ids: Ragged) -> pa.Array:
    """The tokens' bytes lie end to end, so other offsets make them the examples' texts."""
    _, bounds, data = surfaces.take(ids.values).buffers()
    offsets = np.frombuffer(bounds, np.int64)[ids.offsets]
    return pa.Array.from_buffers(pa.large_string(), len(ids), [None, pa.py_buffer(offsets), data])


def _respelled(store: Store, text: str) -> str:
    try:
        ids = store.tokenizer.encode([text]).values
    except TokenloomError:
        return text
    spelled = b"".join(store.tokenizer.surfaces.take(ids).to_pylist()).decode(errors="replace")
    return text if store.tokenizer.unknown_id in ids or text in spelled else spelled.strip() or text
