"""The ways of format 1, which only this module knows.

Its first manifests had no schema: a column's meaning went by its name and the store's task. A
reader of that format still goes by those, so a store that it would misread is written as format 2.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tokenloom.core.schema import Field

_OBJECTIVES = "next-token", "same-token", "seq2seq"
_KNOWN_BY_NAME = {
    "tagging": {"labels", "word_ids", "words"},
    "cloze": {"labels", "options"},
    "pairs": {"labels", "is_prompt"},
    "speech": {"clips", "is_prompt"},
    "molecules": {"context", "smiles", "fragments", "fragments_ids"},
    "chat": {"is_prompt"},
    "text": {"is_prompt"},
}
TASKS = frozenset(_KNOWN_BY_NAME)
"""Any other name in a store of format 1 is an outside task's, even if it is now built in."""
_TEXT, _TEXTS = pa.string(), pa.list_(pa.string())


def can_hold(task: str, objective: str, fields: Sequence[Field]) -> bool:
    """Whether a reader of format 1 would serve such a store rightly."""
    by_name = set().union(*_KNOWN_BY_NAME.values())
    others = [each for each in fields if each.name not in _KNOWN_BY_NAME.get(task, ())]
    return objective in _OBJECTIVES and all(
        each.name not in by_name
        and each.padding is None
        and each.level != "span"
        and each.role in (None, "searchable", "internal")
        for each in others
    )


def template_of(
    task: str, objective: str, options: Mapping[str, Any], checksum: str | None
) -> str | None:
    """`checksum` is that of the store's `chat_template.jinja`, which a text store has too."""
    return (checksum or "none") if _is_rendered(task, objective, options) else None


def fields_of(
    task: str,
    objective: str,
    options: Mapping[str, Any],
    context: Mapping[str, list[str] | None],
    vocabulary_size: int,
) -> list[Field]:
    """The schema of a store whose manifest has none."""
    fields = []
    if options.get("prompts") and _is_rendered(task, objective, options):
        fields.append(Field("is_prompt", pa.bool_(), role="prompt-flag"))
    if task == "text" and options.get("language") and not options.get("as_reply"):
        fields.append(Field("language", _TEXT))
    if task in ("tagging", "cloze", "speech"):
        fields.append(Field("id", _TEXT))
    if task == "tagging":
        fields += [
            Field("labels", pa.list_(pa.int16()), "token", -100, "labels"),
            Field("word_ids", pa.list_(pa.int32()), "token", role="word-index"),
            Field("words", _TEXTS, role="searchable"),
        ]
    elif task == "cloze":
        fields += [Field("before", _TEXT), Field("after", _TEXT), Field("answer", pa.int32())]
        fields.append(Field("options", _TEXTS, role="searchable"))
        if objective == "same-token":
            fields.append(Field("labels", pa.list_(pa.int32()), "token", -100, "labels"))
    elif task == "pairs":
        fields += [Field("source_lang", _TEXT), Field("target_lang", _TEXT)]
        if objective == "seq2seq":
            fields.append(Field("labels", pa.list_(pa.int32()), "example", -100, "labels"))
    elif task == "speech":
        whole = "rate", "start", "frames", "total", "position", "size", "first_slot", "slots"
        clip = {"path": _TEXT, "duration": pa.float64(), **dict.fromkeys(whole, pa.int64())}
        fields.append(Field("clips", pa.list_(pa.struct(clip)), "span", span=whole[-2:]))
    elif task == "molecules":
        fields += _of_molecules(options, context, vocabulary_size)
    return fields


def _of_molecules(
    options: Mapping[str, Any], context: Mapping[str, list[str] | None], vocabulary_size: int
) -> list[Field]:
    fields = [Field("smiles", _TEXT)]
    if context:
        kinds = {n: pa.float32() if names is None else pa.int32() for n, names in context.items()}
        fields.append(Field("context", pa.struct(kinds)))
    if options.get("fragments"):
        ids = pa.from_numpy_dtype(np.min_scalar_type(min(max(vocabulary_size - 1, 0), 2**32)))
        fields.append(Field("fragments", _TEXTS))
        fields.append(Field("fragments_ids", pa.list_(pa.list_(ids)), role="internal"))
    if options.get("fragments") == "scaffold":
        fields.append(Field("scaffold", pa.uint64()))
    return fields


def _is_rendered(task: str, objective: str, options: Mapping[str, Any]) -> bool:
    as_reply = task == "text" and bool(options.get("as_reply"))
    return objective == "next-token" and (task in ("chat", "pairs", "speech") or as_reply)
