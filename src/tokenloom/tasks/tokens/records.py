"""`input_ids` with labels or a mask; or `prompt_ids` and a completion's, with its masks.

The masks and floats of the second form run beside the completion alone.
"""

from __future__ import annotations

from itertools import compress, islice
from operator import and_, ne
from typing import Annotated, Any

import msgspec

from tokenloom.core.errors import BadRecord, quote
from tokenloom.core.records import Record
from tokenloom.core.rows import Row
from tokenloom.records import fields

_COMPLETIONS = "completion_ids", "response_ids"
ID_KEYS = "input_ids", "prompt_ids", *_COMPLETIONS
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
    """`mask` says which tokens have labels. Each of `floats` is as long as `ids`.

    A rollout has a `prompt`, which counts the ids before its first label. Any other record has 0.
    """

    ids: list[int]
    mask: list[bool]
    floats: dict[str, list[float]]
    prompt: int

    def content(self) -> Any:
        """The rollouts of one prompt lie on one side of a split."""
        return self.ids[: self.prompt or None]

    def particulars(self) -> Any:
        return self.ids, self.mask, self.floats


def parse(row: Row) -> Tokens:
    for name in KEYS:
        if row.get(name) == "":  # A table's empty cell.
            del row[name]
    key = next((key for key in _COMPLETIONS if fields.has(row, key)), _COMPLETIONS[0])
    has_parts = fields.has(row, "prompt_ids") and fields.has(row, key)
    # Beside its parts, the whole says where the prompt ends only if it has labels.
    if fields.has(row, "input_ids") and (fields.has(row, "labels") or not has_parts):
        key, prompt = "input_ids", []
    else:
        prompt = _ids(row, "prompt_ids")
    own = _ids(row, key)
    mask, floats = _loss_on(row, key, own)
    real = _unpadded(row, prompt, own)
    if not (ids := list(compress(prompt + own, real))):
        raise BadRecord("empty-text", "the record has no ids")
    # Nothing comes before the first token to predict it.
    mask = [False, *islice(compress([False] * len(prompt) + mask, real), 1, None)]
    for name, values in floats.items():
        if isinstance(values, list):
            floats[name] = list(compress([0.0] * len(prompt) + values, real))
        else:
            floats[name] = [values if labelled else 0.0 for labelled in mask]
    if "weights" in floats:
        mask = list(map(and_, mask, map(bool, floats["weights"])))
    is_rollout = any(mask) and (prompt or floats.keys() - {"weights"})
    return Tokens(ids, mask, floats, mask.index(True) if is_rollout else 0)


def _loss_on(row: Row, key: str, ids: list[int]) -> tuple[list[bool], dict[str, Any]]:
    """Which of the ids under `key` have labels, and their floats."""
    masks = [_beside(row, name, _Bit, key, ids) for name in _MASKS if fields.has(row, name)]
    if key == "input_ids" and fields.has(row, "labels"):
        masks.append(_labelled(_beside(row, "labels", int, key, ids), ids))
    mask = list(map(all, zip(*masks, strict=True))) if masks else [True] * len(ids)
    return mask, {name: _floats(row, name, key, ids) for name in FLOATS if fields.has(row, name)}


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
    if any(wrong := list(map(and_, mask, map(ne, labels, ids)))):
        place = wrong.index(True)
        raise BadRecord(
            "wrong-label",
            f"token {place:,} is {ids[place]}, and its label is {labels[place]}",
            f"A label is the token's own id, or {_IGNORE}. If these are shifted, shift them back.",
        )
    return mask


def _floats(row: Row, key: str, ids_key: str, ids: list[int]) -> list[float] | float:
    """One for each id, or one for the record."""
    row[key] = value = fields.embedded(row[key], repr(key))
    code = "invalid-weight" if key == "weights" else "invalid-field"
    if isinstance(value, list):
        values = _beside(row, key, _Float, ids_key, ids)
    elif fields.is_finite(row.pop(key)):
        values = [float(value)]
    else:
        raise BadRecord(
            code, f"{key!r} must be a finite number or a list of them, but is {quote(value)}"
        )
    if key == "weights" and min(values, default=0) < 0:
        raise BadRecord(code, f"a weight is {min(values)}", "Use numbers of 0 or more.")
    return values if isinstance(value, list) else values[0]


def _unpadded(row: Row, prompt: list[int], own: list[int]) -> list[Any]:
    """Which of all the ids are not padding. A row that packs several examples is refused."""
    ids, name = prompt + own, "prompt_ids + completion_ids" if prompt else "input_ids"
    real = [True] * len(ids)
    if fields.has(row, "attention_mask"):
        real = _beside(row, "attention_mask", _Bit, name, ids)
    if prompt and fields.has(row, "prompt_mask"):
        real[: len(prompt)] = map(
            and_, real, _beside(row, "prompt_mask", _Bit, "prompt_ids", prompt)
        )
    is_packed = fields.has(row, "seq_lengths") and len(_list(row, "seq_lengths", int)) > 1
    if fields.has(row, "position_ids"):
        positions = list(compress(_beside(row, "position_ids", int, name, ids), real))
        is_packed |= positions != list(range(len(positions)))
    if is_packed:
        raise BadRecord(
            "packed-record",
            "the record packs several examples, or its positions do not count from 0",
            "They would see each other. Write a record for each, and let the loader pack them.",
        )
    return real
