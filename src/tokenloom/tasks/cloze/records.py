"""Cloze items: IndicGLUE's `question`, `options` and `answer`, and WinoGrande's."""

import itertools
import re
from typing import Any

from tokenloom.core.errors import BadRecord, Filtered, quote
from tokenloom.core.records import Record
from tokenloom.core.rows import Row
from tokenloom.records import fields

_GAPS = re.compile(r"<MASK>|\[MASK\]|<mask>"), re.compile("_+")


class Cloze(Record):
    """`stretches` are the texts around the gaps. Only the first gap is to be filled."""

    stretches: list[str]
    options: list[str]
    answer: int
    id: str | None = None

    def content(self) -> Any:
        return self.stretches, self.options, self.answer

    def questions(self) -> list[str]:
        """With its answer in the gap, as a document would have it."""
        first, *rest = self.stretches
        return [first + self.options[self.answer] + " ".join(rest)]


def matches(row: Row) -> bool:
    return fields.has(row, "question", "sentence") and fields.has(row, "options", "option1")


def parse(row: Row) -> Cloze:
    text = fields.text(row, "question", "sentence")
    answer = fields.text(row, "answer")
    if fields.has(row, "options"):
        listed = fields.expect(fields.embedded(row.pop("options"), "'options'"), list, "'options'")
        options = names = [fields.expect(option, str, "an option") for option in listed]
    else:
        options = _numbered_options(row)
        names = [str(number + 1) for number in range(len(options))]
    # IndicGLUE leaves such an item out before it looks at anything else.
    if not all(map(str.strip, options)):
        raise Filtered("blank-option", f"left out: one of {quote(options, 200)} is blank")
    stretches = next((parts for gap in _GAPS if len(parts := gap.split(text)) > 1), None)
    if stretches is None:
        raise BadRecord("missing-gap", "the text has no gap", "Mark it with <MASK>, [MASK] or _.")
    if len(options) < 2:
        raise BadRecord("invalid-field", "a cloze item needs two options or more")
    if answer not in names:
        cause = f"It must be one of {quote(names, 200)}."
        raise BadRecord("invalid-answer", f"the answer {quote(answer)} is not an option", cause)
    return Cloze(stretches, options, names.index(answer), fields.name(row, "id", "qID"))


def _numbered_options(row: Row) -> list[str]:
    """Empty cells after the last option are a table's spare columns, and no blank options."""
    keys = (f"option{number}" for number in itertools.count(1))
    options = [fields.text(row, key) for key in itertools.takewhile(row.__contains__, keys)]
    while len(options) > 2 and not options[-1]:
        options.pop()
    return options


def has_gap(text: str) -> bool:
    return any(gap.search(text) for gap in _GAPS)
