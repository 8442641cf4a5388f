"""The keys that a build did not read, as one finding.

A dialect takes what it reads out of its row, and puts in what it left of a message under a name
such as `messages[].lang`. So what remains in the row is unread, whatever the dialect.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from typing import Any

from tokenloom.errors import BadRecord, Finding, Level, plural, quote
from tokenloom.log import Log, sum_tallies
from tokenloom.reading.rows import Row
from tokenloom.records.types import Conversation, Record

CODE = "unread-keys"
_MOST_KEPT, _MOST_NAMED = 200, 30
_MEDIA = {"image", "images", "img", "audio", "audios", "sound", "wav", "video", "videos"}
_PLACES = {"path", "paths", "filepath", "file", "files", "url", "urls", "base64", "bytes"}
_PLACEHOLDER = re.compile(r"<(image|audio|sound|video)>")
_TEMPLATE_MARKS = re.compile(r"###|<\||\[INST\]|<start_of_turn>")
_BACKGROUND = {"context", "passage", "document", "article", "hint", "instruction"}
# A key is judged by its last word, as in `gold_answer`, and for training by its first too.
_CONTENT = {
    *("context", "contexts", "passage", "passages", "document", "documents", "article", "hint"),
    *("choices", "options", "instruction", "input", "question", "prompt", "query", "system"),
    *("answer", "answers", "output", "completion", "response", "solution", "summary", "refusal"),
    *("reasoning", "rationale", "explanation", "thinking", "thought", "cot", "chosen", "rejected"),
    *("messages", "message", "conversations", "history", "content", "text", "value"),
    *("tools", "functions", "calls", "arguments", "params", "kwargs"),
}
_SETTINGS = {"parallel_tool_calls"}
_LABELS = {"label", "labels", "entities", "spans"}
_TRAINING = {
    "weight",
    "weights",
    "loss",
    "mask",
    "masked",
    "train",
    "trainable",
    "training",
    "skip",
    "skipme",
}
# In these tasks, another key is nearly always another annotation, or the text over again.
_ANNOTATED = "tagging", "molecules"


class Unread:
    """Counts the unread keys of one chunk's records."""

    def __init__(self, task: str | None) -> None:
        self._task = task
        self._shapes: dict[tuple[tuple[str, Level], ...], list[int]] = {}

    def add(self, record: Record, left: Row) -> None:
        """`left` is what remains of the record's row. An empty value is no loss."""
        keys = tuple([key for key, value in left.items() if value or value == 0])
        shape, has_warning = _judged(keys, self._task)
        if has_warning and isinstance(record, Conversation):
            _refuse_media(keys, left, record)
            shape = tuple(
                (key, "note" if _is_copy(key, left[key], record) else level) for key, level in shape
            )
        self._shapes.setdefault(shape, [record.line, 0])[1] += 1

    def add_columns(self, names: Iterable[str], line: int, count: int) -> None:
        shape = _judged(tuple(names), self._task)[0]
        self._shapes.setdefault(shape, [line, 0])[1] += count

    def report_to(self, log: Log) -> None:
        seen: set[str] = set()
        for shape, (line, count) in self._shapes.items():
            for key, level in shape:
                # Keys that are data, such as ids, must not fill the memory.
                if level == "warning" or key in seen or len(seen) < _MOST_KEPT:
                    seen.add(key)
                    log.tally(level, CODE, line, key, count)


class WatchedRow(dict[str, Any]):
    """A row for an outside dialect, which notes the keys that are looked up."""

    def __init__(self, row: Row) -> None:
        super().__init__(row)
        self.left = dict(row)

    def __getitem__(self, key: str) -> Any:
        self.left.pop(key, None)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self.left.pop(key, None)
        return super().get(key, default)

    def pop(self, key: str, *default: Any) -> Any:
        self.left.pop(key, None)
        return super().pop(key, *default)

    def __iter__(self) -> Iterator[str]:
        """Defining this makes `{**row}` and `dict(row)` look each key up."""
        return super().__iter__()

    def items(self) -> Any:
        self.left.clear()
        return super().items()

    def values(self) -> Any:
        self.left.clear()
        return super().values()


@lru_cache(maxsize=1024)
def _judged(keys: tuple[str, ...], task: str | None) -> tuple[tuple[tuple[str, Level], ...], bool]:
    shape: tuple[tuple[str, Level], ...] = tuple(
        (key, "warning" if _advice(key, task) else "note") for key in keys
    )
    return shape, any(level == "warning" for _, level in shape)


def _words(key: str) -> list[str]:
    own = key.rpartition(".")[2]
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", own)] or [""]


def _advice(key: str, task: str | None) -> str | None:
    """What to do about a key whose name suggests that it matters."""
    words = _words(key)
    if task == "molecules" or key in _SETTINGS or words[-1] in ("id", "ids", "idx"):
        return None
    if {words[0], words[-1]} & _TRAINING:
        return (
            f"{quote(key)} may say what to train, and has no effect. "
            'Replies alone are trained, unless they have "weight": 0.'
        )
    if task in _ANNOTATED:
        return None
    if words[-1] in _LABELS and task == "text":
        return (
            f"{quote(key)} is not trained: these are plain documents. "
            "To train on the tags of words, give tokens and ner_tags, and pass --task tagging."
        )
    if words[-1] in _LABELS:
        return f"{quote(key)} may say which answers are good, and all are trained alike."
    if words[-1] not in _CONTENT and not _is_media(words):
        return None
    lost = f"{quote(key)} may hold part of the example, which the model would not see."
    if "." in key or _is_media(words):
        return lost
    if task == "chat" and words[-1] in _BACKGROUND:
        return f"{lost} To make it the system prompt, pass --columns system={key}."
    return f"{lost} To read it in another key's place, pass --columns."


def _is_media(words: list[str]) -> bool:
    return words[-1] in _MEDIA or (words[-1] in _PLACES and not _MEDIA.isdisjoint(words))


def _refuse_media(keys: tuple[str, ...], left: Row, record: Conversation) -> None:
    """A key such as `image_url` may be mere metadata, unless a message refers to it."""
    for key in keys:
        if not (_is_media(words := _words(key)) and left[key] and left[key] != "[]"):
            continue
        if len(words) == 1 or any(_PLACEHOLDER.search(each.content) for each in record.messages):
            raise BadRecord(
                "unsupported-media",
                f"the conversation has {quote(key)}, and a chat store holds only text",
                "The model would be trained to answer without it.",
                "For audio, write a speech manifest. If it is only metadata, rename the key.",
            )


def _is_copy(key: str, value: object, record: Conversation) -> bool:
    """Data sets often repeat the first question as `prompt`, or all of it, rendered, as `text`."""
    if not isinstance(value, str):
        return False
    if key == "text" and _TEMPLATE_MARKS.search(value):
        return all(part in value for each in record.messages for part in each.content.split("\n"))
    return any(value in (each.content, each.reasoning) for each in record.messages)


def summed(tallies: Iterable[Finding], task: str) -> list[Finding]:
    """`sum_tallies`, with those of all the unread keys as one finding."""
    others: list[Finding] = []
    own: list[Finding] = []
    for tally in tallies:
        (own if tally.code == CODE else others).append(tally)
    return sum_tallies(others) + ([_finding(own, task)] if own else [])


def _finding(tallies: list[Finding], task: str) -> Finding:
    counts: Counter[str] = Counter()
    for tally in tallies:
        counts[tally.message] += tally.count
    serious = [tally for tally in tallies if tally.level == "warning"]
    warned = dict.fromkeys(tally.message for tally in serious)
    keys = sorted(counts, key=lambda key: (key not in warned, -counts[key], key))
    named = "; ".join(
        f"{', '.join(quote(key, 40) for key in alike)} in {plural(count, 'record')}"
        for count, alike in groupby(keys[:_MOST_NAMED], counts.__getitem__)
    )
    more = f"; and {len(keys) - _MOST_NAMED:,} others" if len(keys) > _MOST_NAMED else ""
    advice = [_advice(key, task) or "" for key in keys[:_MOST_NAMED] if key in warned]
    places = serious or tallies
    line = min(each.line or 0 for each in places if each.file == places[0].file)
    message = "\n".join([f"keys that were not read: {named}{more}", *advice])
    return Finding(places[0].level, CODE, places[0].file, line, message, max(counts.values()))
