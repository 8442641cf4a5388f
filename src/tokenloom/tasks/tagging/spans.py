"""A text with spans of characters, as doccano, spaCy and Prodigy export it."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from itertools import pairwise
from typing import Any, NamedTuple

from tokenloom.core.errors import BadRecord, Filtered, quote
from tokenloom.core.rows import Row
from tokenloom.records import fields
from tokenloom.tasks.tagging import records
from tokenloom.tasks.tagging.options import TaggingOptions
from tokenloom.tasks.tagging.records import Sentence
from tokenloom.tasks.tagging.tags import OUTSIDE
from tokenloom.tasks.tagging.words import Range, place_tokens, split_words, trimmed

KEYS = "ents", "entities", "spans", "label", "labels"
SECOND_LAYER = " (more spans)"
"""After the name of a key whose spans are not read, since another's are."""
_PARTS = ("start", "start_offset"), ("end", "end_offset"), ("label", "type")
# Arrow's lists have one type, so offsets beside a name are saved as text. pandas makes them floats.
_OFFSET = re.compile(r"-?[0-9]{1,15}(\.0)?")
_NESTED = re.compile(r"\s*\[\s*[\[({]")
_SHAPE = 'Write a list of [start, end, "TYPE"], or of objects with start, end and label.'
_CONSEQUENCE = "The word is split there, as it will not be in new text."
CUTS_WORD = fields.Notice(
    "warning",
    "span-cuts-word",
    f"sentences in which a span cuts a word: {{count}}\n{_CONSEQUENCE} tokenloom check names each.",
)


class Span(NamedTuple):
    start: int
    end: int
    type: str

    def shown(self, text: str) -> str:
        return f"{quote(text[self.start : self.end])} ({self.type}, {self.start} to {self.end})"


class CutSentence(Sentence):
    """One in which a span starts or ends inside a word. `warning` says where."""

    warning: str = ""


def matches(row: Row) -> bool:
    return fields.has(row, "text")


def is_asked_for(row: Row, options: TaggingOptions) -> bool:
    """Otherwise such rows are plain documents."""
    return options["task"] == "tagging"


def prepare_row(row: Row, options: TaggingOptions) -> Row:
    """The spans that `--columns` names are read, whichever others the row has."""
    if records.matches(row):
        return records.name_numbers(row, options)
    others = set(KEYS).difference(options["columns"] or ())
    if len(others) == len(KEYS):
        return row
    return {f"{key} (replaced)" if key in others else key: value for key, value in row.items()}


def parse(row: Row) -> Sentence:
    _require_annotated(row)
    _require_accepted(row)
    text = fields.text(row, "text")
    if not trimmed(text, 0, len(text)):
        raise BadRecord("empty-text", "the sentence has no words")
    # Annotators who share a text may each mark the same span.
    spans = sorted({_span(each, text, row) for each in _take_spans(row)})
    for key in KEYS:
        if _holds_spans(row.get(key)):
            row[key + SECOND_LAYER] = row.pop(key)
    for first, second in pairwise(spans):
        if second.start < first.end:
            raise BadRecord(
                "overlapping-spans",
                f"the spans {first.shown(text)} and {second.shown(text)} overlap",
                "A word has one tag. Keep one of them, or build a store for each layer.",
            )
    if _is_list(row.get("tokens")):
        whole = place_tokens(text, fields.embedded(row.pop("tokens"), "'tokens'"))
    else:
        whole = split_words(text)
    places = _parted(text, whole, [edge for span in spans for edge in span[:2]])
    words, name = [text[start:end] for start, end in places], fields.name(row, "id")
    if len(places) == len(whole):
        return Sentence(words, _tags(places, spans), name)
    row[CUTS_WORD] = True
    return CutSentence(words, _tags(places, spans), name, _first_cut(text, whole, spans))


def _require_annotated(row: Row) -> None:
    """Prodigy writes no `spans` where nothing was marked, but it does write an `answer`."""
    if not (fields.has(row, *KEYS) or row.get("answer") in ("accept", "reject", "ignore")):
        raise BadRecord(
            "mixed-tasks",
            "a text with no spans among tagging records",
            f"Its keys are {quote(list(row), 200)}.",
            "Name the spans' key, as in --columns spans=marks. For a text with none, write [].",
        )


def _require_accepted(marked: Row) -> None:
    if (answer := marked.get("answer")) in ("reject", "ignore"):
        raise Filtered("not-accepted", f"left out: its annotator's answer is {quote(answer)}")
    if answer == "accept":
        del marked["answer"]


def _is_list(value: object) -> bool:
    return isinstance(value, list) or (isinstance(value, str) and value.lstrip().startswith("["))


def _holds_spans(value: object) -> bool:
    """As a list, as a table's cell, or in spaCy's named groups. A list of classes holds none."""
    if isinstance(value, dict):
        return any(map(_holds_spans, value.values()))
    return isinstance(value, list | str) and bool(_NESTED.match(str(value)))


def _take_spans(row: Row) -> list[Any]:
    """Those of the first key that lists any. A table's empty cell lists none."""
    lists = [key for key in KEYS if _is_list(row.get(key))]
    for key in lists:
        if listed := fields.embedded(row.pop(key), quote(key)):
            return fields.expect(listed, list, quote(key))
    for key in () if lists else KEYS:
        if row.get(key) not in (None, "", {}):
            raise BadRecord("invalid-span", f"{quote(key)} is {quote(row[key])}, not spans", _SHAPE)
    return []


def _span(written: Any, text: str, row: Row) -> Span:
    """Without blanks at its ends. The keys that it leaves unread are put in `row`."""
    parts, quoted = written, None
    if isinstance(written, dict):
        _require_accepted(rest := dict(written))
        parts, quoted = [fields.take(rest, *keys) for keys in _PARTS], fields.take(rest, "text")
        fields.leave(rest, row, "spans[]")
    if not _is_span(parts):
        raise BadRecord("invalid-span", f"{quote(written, 100)} is not a span", _SHAPE)
    start, end, kind = int(float(parts[0])), int(float(parts[1])), parts[2].strip()
    if not 0 <= start < end <= len(text):
        fault = f"is not within the text's {len(text):,} characters" if start < end else "is empty"
    elif isinstance(quoted, str) and quoted.strip() != text[start:end].strip():
        fault = f"holds {quote(text[start:end])}, but its own text is {quote(quoted)}"
    elif place := trimmed(text, start, end):
        return Span(*place, kind)
    else:
        fault = "is blank"
    raise BadRecord("invalid-span", f"the span from {start} to {end} {fault}", _on_offsets(text))


def _is_span(parts: object) -> bool:
    match parts:
        case [start, end, str(kind)] if len(kind.strip().splitlines()) == 1:
            return all(_OFFSET.fullmatch(str(offset)) for offset in (start, end))
    return False


def _on_offsets(text: str) -> str:
    rule = "Offsets count characters from 0, and a span stops before its end."
    if wide := next((each for each in text if each > "\uffff"), None):
        return f"{rule} {quote(wide)} is one character here, and two in JavaScript."
    if not unicodedata.is_normalized("NFC", text):
        return f"{rule} This text writes accents apart, and each is a character."
    return f"{rule} A Windows line end is two characters." if "\r\n" in text else rule


def _inside(word: Range, edges: list[int]) -> list[int]:
    return edges[bisect_right(edges, word[0]) : bisect_left(edges, word[1])]


def _parted(text: str, words: list[Range], edges: list[int]) -> list[Range]:
    """The words, with each parted at any of the sorted `edges` that is inside it."""
    places = []
    for word in words:
        if inside := _inside(word, edges):
            parts = pairwise([word[0], *inside, word[1]])
            places += [place for part in parts if (place := trimmed(text, *part))]
        else:
            places.append(word)
    return places


def _tags(words: list[Range], spans: list[Span]) -> list[str]:
    starts, tags = [start for start, _ in words], [OUTSIDE] * len(words)
    for span in spans:
        first, stop = bisect_left(starts, span.start), bisect_left(starts, span.end)
        tags[first:stop] = [f"B-{span.type}", *[f"I-{span.type}"] * (stop - first - 1)]
    return tags


def _first_cut(text: str, words: list[Range], spans: list[Span]) -> str:
    owners = {edge: span for span in spans for edge in span[:2]}
    edges = list(owners)
    start, end = next(word for word in words if _inside(word, edges))
    span = owners[_inside((start, end), edges)[0]]
    return (
        f"the span {span.shown(text)} cuts the word {quote(text[start:end])}\n"
        f"{_CONSEQUENCE}\n{_on_offsets(text)}"
    )
