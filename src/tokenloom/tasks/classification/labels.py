"""The names of the classes, which depend on the whole input."""

import math
from collections import Counter
from collections.abc import Sequence
from unicodedata import normalize

from tokenloom.core.rows import Row
from tokenloom.tasks.classification.records import LabelledText, label_in
from tokenloom.tasks.options import LabelOptions

# Labels are trimmed, so this cannot clash with those that are counted beside it.
_STATED = "\n"


def with_label_named(row: Row, options: LabelOptions) -> Row:
    """A number is a place among `labels`, unless those are numbers themselves."""
    names = options["labels"] or ()
    if not (number := str(label_in(row.get("label"))) if names else "").isdecimal():
        return row
    if any(map(str.isdecimal, names)):
        return {**row, "label": number}
    return {**row, "label": names[int(number)]} if int(number) < len(names) else row


def survey(records: Sequence[LabelledText]) -> Counter[str]:
    seen = Counter(record.label for record in records if isinstance(record.label, str))
    for classes in dict.fromkeys(record.classes for record in records):
        seen.update(_STATED + name for name in classes)
    return seen


def settle(seen: Counter[str], options: LabelOptions) -> LabelOptions:
    """Names that a table states keep its order. Any others are sorted, with numbers as numbers."""
    stated = [name.removeprefix(_STATED) for name in seen if name.startswith(_STATED)]
    found = (name for name in seen if not name.startswith(_STATED))
    others = sorted(found, key=lambda name: (len(name) if name.isdecimal() else math.inf, name))
    return {**options, "labels": options["labels"] or list(dict.fromkeys(stated + others))}


def look_alikes(names: Sequence[str]) -> dict[str, str]:
    """For each name that differs from an earlier one only in case or a full stop, that one."""
    firsts: dict[str, str] = {}
    pairs = (
        (name, firsts.setdefault(normalize("NFKC", name).casefold().rstrip("."), name))
        for name in names
    )
    return {name: first for name, first in pairs if name != first}
