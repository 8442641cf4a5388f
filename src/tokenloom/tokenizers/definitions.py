"""Reading the parts of a `tokenizer.json`."""

from __future__ import annotations

from typing import Any

import msgspec

Definition = dict[str, Any]
_RAW_VALUES = msgspec.json.Decoder(dict[str, msgspec.Raw])


def parse(source: bytes) -> Definition:
    """The merges are most of a file, and are left as JSON until `merges_of` is asked."""
    parts = _RAW_VALUES.decode(source)
    model = _RAW_VALUES.decode(parts.pop("model", msgspec.Raw(b"{}")))
    return {key: msgspec.json.decode(part) for key, part in parts.items()} | {
        "model": {
            key: part if key == "merges" else msgspec.json.decode(part)
            for key, part in model.items()
        }
    }


def merges_of(model: dict[str, Any]) -> list[tuple[str, ...]]:
    """A file has each merge as a pair, or as one text with a space."""
    merges = msgspec.json.decode(model["merges"], type=list[str | tuple[str, ...]])
    if merges and isinstance(merges[0], str):
        return [tuple(str(merge).split(" ")) for merge in merges]
    return merges  # type: ignore[return-value]


def steps_of(component: dict[str, Any] | None) -> list[dict[str, Any]]:
    """A normalizer or pre-tokenizer as a flat list of its steps."""
    if not component or component["type"] != "Sequence":
        return [component] if component else []
    inner: list[Any] = next((item for item in component.values() if isinstance(item, list)), [])
    return [step for part in inner for step in steps_of(part)]


def has_flag(definition: Definition, *flags: str) -> bool:
    """Whether any added token has one of these."""
    return any(token.get(flag) for token in definition["added_tokens"] for flag in flags)
