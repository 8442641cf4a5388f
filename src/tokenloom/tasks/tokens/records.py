"""`input_ids` with labels or a mask; or `prompt_ids` and a completion's, with its masks.

The masks and floats of the second form run beside the completion alone.
"""

from __future__ import annotations

from itertools import compress
from operator import and_, ne
from typing import Annotated, Any

import msgspec

from tokenloom.core.errors import BadRecord, quote
from tokenloom.core.records import Record
from tokenloom.core.rows import Row
from tokenloom.records import fields

ID_KEYS = "input_ids", "prompt_ids", "completion_ids", "response_ids"
FLOATS = "weights", "advantages", "logprobs"
_MASKS = "loss_mask", "completion_mask", "assistant_masks", "response_mask", "env_mask"
KEYS = (
    *ID_KEYS,
    *FLOATS,
    *_MASKS,
    "labels",
    "attention_mask",
    "prompt_mask",
    "position_ids",
    "seq_lengths",
)

_IGNORE = -100
_Id = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
_Float = Annotated[float, msgspec.Meta(ge=-fields.LARGEST_FLOAT, le=fields.LARGEST_FLOAT)]
_Bit = bool | Annotated[int, msgspec.Meta(ge=0, le=1)]


class Tokens(Record):
    """`mask` says which tokens have labels. Each of `floats` is as long as `ids`."""

    ids: list[int]
    mask: list[bool]
    floats: dict[str, list[float]]

    def content(self) -> Any:
        return self.ids

    def particulars(self) -> Any:
        return self.mask, self.floats


def parse(row: Row) -> Tokens:
    if is_whole := fields.has(row, "input_ids"):
        key, prompt = "input_ids", []
    else:
        key = (
            "response_ids"
            if fields.has(row, "response_ids") and not fields.has(row, "completion_ids")
            else "completion_ids"
        )
        prompt = _ids(row, "prompt_ids")
        if fields.has(row, "prompt_mask"):
            prompt = list(compress(prompt, _beside(row, "prompt_mask", _Bit, "prompt_ids", prompt)))
    ids = _ids(row, key)
    masks = [_beside(row, name, _Bit, key, ids) for name in _MASKS if fields.has(row, name)]
    if is_whole and fields.has(row, "labels"):
        masks.append(_labelled(_beside(row, "labels", int, key, ids), ids))
    mask = list(map(all, zip(*masks, strict=True))) if masks else [True] * len(ids)
    if mask and not prompt:
        mask[0] = False
    floats = {name: _floats(row, name, key, ids, mask) for name in FLOATS if fields.has(row, name)}
    if "weights" in floats:
        if min(floats["weights"], default=0) < 0:
            raise BadRecord(
                "invalid-weight",
                f"a weight is {min(floats['weights'])}",
                "Use numbers of 0 or more.",
            )
        mask = list(map(and_, mask, map(bool, floats["weights"])))
    if is_whole:
        real = _unpadded(row, ids)
        ids, mask = list(compress(ids, real)), list(compress(mask, real))
        floats = {name: list(compress(values, real)) for name, values in floats.items()}
    if not (prompt or ids):
        raise BadRecord("empty-text", "the record has no ids")
    floats = {name: [0.0] * len(prompt) + values for name, values in floats.items()}
    mask = [False] * len(prompt) + mask
    mask[0] = False  # Nothing predicts it, even where padding came before it.
    return Tokens(prompt + ids, mask, floats)


def as_row(record: Tokens) -> Row:
    labels = [
        number if labelled else _IGNORE
        for number, labelled in zip(record.ids, record.mask, strict=True)
    ]
    return {"input_ids": record.ids, "labels": labels, **record.floats}


def _ids(row: Row, key: str) -> list[int]:
    if not fields.has(row, key):
        advice = "Give input_ids, or prompt_ids with completion_ids. --columns reads other names."
        raise BadRecord("invalid-field", f"the record has no {key!r}", advice)
    return _list(row, key, _Id)


def _list(row: Row, key: str, kind: Any) -> list[Any]:
    """A table may have written whole numbers as floats, and the list as text."""
    value = fields.embedded(row.pop(key), repr(key))
    try:
        found: list[Any] = msgspec.convert(value, list[kind], strict=False)
    except msgspec.ValidationError as error:
        code = "invalid-weight" if key == "weights" else "invalid-field"
        what = {_Id: "token ids", _Float: "finite numbers", _Bit: "0 and 1"}.get(
            kind, "whole numbers"
        )
        raise BadRecord(
            code, f"{key!r} must be a list of {what}, but is {quote(value)}", f"{error}."
        ) from None
    return found


def _beside(row: Row, key: str, kind: Any, ids_key: str, ids: list[int]) -> list[Any]:
    if len(values := _list(row, key, kind)) != len(ids):
        headline = f"{key!r} has {len(values):,} values, and {ids_key!r} has {len(ids):,}"
        raise BadRecord("wrong-length", headline, "Give one for each of those ids, with no shift.")
    return values


def _labelled(labels: list[int], ids: list[int]) -> list[bool]:
    mask = [label != _IGNORE for label in labels]
    for place in compress(range(len(ids)), map(and_, mask, map(ne, labels, ids))):
        raise BadRecord(
            "wrong-label",
            f"token {place:,} is {ids[place]}, and its label is {labels[place]}",
            f"A label is the token's own id, or {_IGNORE}. If these are shifted, shift them back.",
        )
    return mask


def _floats(row: Row, key: str, ids_key: str, ids: list[int], mask: list[bool]) -> list[float]:
    """One number for the record stands at each of its labels."""
    row[key] = value = fields.embedded(row[key], repr(key))
    if isinstance(value, list):
        return _beside(row, key, _Float, ids_key, ids)
    if not fields.is_finite(value):
        code = "invalid-weight" if key == "weights" else "invalid-field"
        raise BadRecord(
            code, f"{key!r} must be a finite number or a list of them, but is {quote(value)}"
        )
    del row[key]
    return [float(value) if labelled else 0.0 for labelled in mask]


def _unpadded(row: Row, ids: list[int]) -> list[Any]:
    """Which tokens are not padding. A row that packs several examples is refused."""
    real = [True] * len(ids)
    if fields.has(row, "attention_mask"):
        real = _beside(row, "attention_mask", _Bit, "input_ids", ids)
    is_packed = fields.has(row, "seq_lengths") and len(_list(row, "seq_lengths", int)) > 1
    if fields.has(row, "position_ids"):
        positions = list(compress(_beside(row, "position_ids", int, "input_ids", ids), real))
        is_packed |= positions != list(range(len(positions)))
    if is_packed:
        raise BadRecord(
            "packed-record",
            "the record packs several examples, or its positions do not count from 0",
            "They would see each other. Write a record for each, and let the loader pack them.",
        )
    return real
