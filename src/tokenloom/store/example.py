"""What `store[i]` gives: a shard's row, as a dict that shows in colour in a notebook."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from tokenloom.core.arrays import Array
from tokenloom.core.examples import IGNORE, reply_marks
from tokenloom.core.kept import value_of
from tokenloom.core.schema import Field
from tokenloom.store.shard import ShardData, to_numpy

if TYPE_CHECKING:
    from tokenloom.store.store import Store


class StoredExample(dict[str, Any]):
    __slots__ = ("origin",)
    origin: tuple[Any, int]
    """Its store, and its number there."""

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def _repr_html_(self) -> str | None:
        from tokenloom.display.cards import example_card
        from tokenloom.display.markup import style

        if not hasattr(self, "origin"):  # Other libraries make a new one of the same type.
            return None
        store, number = self.origin
        return str(style() + example_card(store, self, number))


def read_example(store: Store, shard: ShardData, row: int, file: str) -> StoredExample:
    ids = shard.ids[shard.offsets[row] : shard.offsets[row + 1]].astype(np.int64)
    example: dict[str, Any] = {
        "input_ids": ids,
        "labels": np.where(shard.mask(row), ids, IGNORE),
        "file": file,
        "line": int(shard.lines[row]),
    }
    for field in store.schema:
        if field.is_optional:
            example[field.name] = _floats(field, shard, row)
            continue
        value = _value(shard.columns[field.name][row])
        if field.role == "kept":
            value = {name: value_of(value[name], kind) for name, kind in store.kept.items()}
        value = field.spans_within(value, len(ids)) if field.level == "span" else value
        example["labels" if field.role == "labels" else field.name] = value
    if complete := store.spec.complete_example:
        complete(store, example)
    context = _context_length(store, example)
    apart = store.schema.labels_stand_apart and np.ndim(example["labels"])
    total = len(ids) + (len(example["labels"]) if apart else 0)
    return StoredExample(
        example, context_length=context, answer_length=total - context, total_length=total
    )


def _context_length(store: Store, example: dict[str, Any]) -> int:
    """The tokens before the last reply. A document is all answer."""
    flag = store.schema.with_role("prompt-flag")
    if not store.predicts_next_tokens or (flag and example[flag.name]):
        return len(example["input_ids"])
    if store.manifest.fit == "split":
        return 0
    labelled = example["labels"] != IGNORE
    replies = reply_marks(labelled, store.schema, lambda field: example[field.name]) > 0
    starts = np.flatnonzero(replies[1:] & ~replies[:-1]) + 1
    return int(starts[-1]) if len(starts) else len(replies)


def _floats(field: Field, shard: ShardData, row: int) -> Array:
    labelled = shard.mask(row)
    if field.name not in shard.columns:
        values: Array = field.where_absent(labelled)
        return values
    values = shard.flat(field.name)[shard.offsets[row] : shard.offsets[row + 1]]
    return values * labelled if field.role == "weights" else values.copy()


def _value(cell: pa.Scalar) -> Any:
    if pa.types.is_list(cell.type) and pa.types.is_integer(cell.type.value_type):
        return to_numpy(cell.values).astype(np.int64)
    return cell.as_py()
