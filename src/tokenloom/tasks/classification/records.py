"""A text, or a pair of texts, with a `label`."""

import re
from typing import Any

from tokenloom.core.errors import BadRecord, quote
from tokenloom.core.records import Record
from tokenloom.core.rows import Row
from tokenloom.records import fields

TEXT_KEYS = ("sentence1", "sentence2"), ("premise", "hypothesis"), ("text",), ("sentence",)


class LabelledText(Record):
    """`label` is a name, a number that has yet to be named, or None.

    `classes` are the names that its table gives the numbers, if it does.
    """

    texts: list[str]
    label: str | int | None
    id: str | None = None
    classes: tuple[str, ...] = ()

    def content(self) -> Any:
        """Without the label, so that a text lies on one side of a split however it is labelled."""
        return self.texts

    def particulars(self) -> Any:
        return [self.label]

    def questions(self) -> list[str]:
        return [" ".join(self.texts)]


def matches(row: Row) -> bool:
    return any(fields.has(row, *keys) for keys in TEXT_KEYS)


def parse(row: Row) -> LabelledText:
    keys = next(keys for keys in TEXT_KEYS if fields.has(row, *keys))
    texts = [fields.text(row, key) for key in keys]
    for key, text in zip(keys, texts, strict=True):
        if not text.strip():
            raise BadRecord("empty-text", f"{quote(key)} is missing or empty")
    return LabelledText(texts, label_in(fields.take(row, "label")), fields.name(row, "id"))


def label_in(value: object) -> str | int | None:
    """A table's cells are text, so digits stay a name unless they are given another."""
    if isinstance(value, str):
        # pandas writes whole numbers so, if any in their column is missing.
        value = re.sub(r"^(-?\d+)\.0$", r"\1", value.strip())
    elif isinstance(value, bool):
        value = str(value).lower()
    elif isinstance(value, float) and value.is_integer():
        value = int(value)
    if value in (None, ""):
        advice = "Name its key, as in --columns label=category. For a text that has none, write -1."
        raise BadRecord("missing-label", "the record has no 'label'", advice)
    if not isinstance(value, str | int):
        raise BadRecord(
            "invalid-field",
            f"the label is {quote(value)}",
            "It must be one name, or one whole number.",
        )
    return None if value in (-1, "-1") else value


def as_row(record: LabelledText) -> Row:
    keys = ("sentence1", "sentence2") if len(record.texts) > 1 else ("text",)
    named = {} if record.id is None else {"id": record.id}
    label = -1 if record.label is None else record.label
    return {**named, **dict(zip(keys, record.texts, strict=True)), "label": label}
