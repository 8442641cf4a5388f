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

from tokenloom.core.errors import Finding, plural, quote
from tokenloom.core.log import Log, sum_tallies
from tokenloom.core.records import Record
from tokenloom.core.rows import Row
from tokenloom.records.fields import Notice

CODE = "unread-keys"
_MOST_KEPT, _MOST_NAMED = 200, 30
_MEDIA = {"image", "images", "img", "audio", "audios", "sound", "wav", "video", "videos"}
_PLACES = {"path", "paths", "filepath", "file", "files", "url", "urls", "base64", "bytes"}
# A key is judged by its last word, as in `gold_answer`, and for training by its first too.
_CONTENT = re.compile(
    "contexts?|passages?|documents?|article|hint|choices|options|instruction|input|question|prompt"
    "|query|system|answers?|output|completion|response|solution|summary|refusal|reasoning|rationale"
    "|explanation|thinking|thought|cot|chosen|rejected|messages?|conversations?|history|content|text"
    "|dialogue|traj|trajectory|trajectories|instructions|value|tools|functions|calls|arguments|params|kwargs"
)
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


class KeyAdvice:
    """Says which unread keys may matter, and what to do. A task's subclass may know better."""

    def about(self, key: str) -> str | None:
        """None for a key that is worth only a note."""
        words = words_of_key(key)
        if words[-1] in ("id", "ids", "idx"):
            return None
        if {words[0], words[-1]} & _TRAINING:
            return (
                f"{quote(key)} may say what to train, and has no effect. {self.on_weights}".strip()
            )
        if words[-1] in ("label", "labels", "entities", "spans"):
            return self.about_labels(key)
        if _CONTENT.fullmatch(words[-1]) or is_media(words):
            return self.about_content(key)
        return None

    on_weights = ""

    def about_labels(self, key: str) -> str | None:
        return f"{quote(key)} may say which answers are good, and all are trained alike."

    def about_content(self, key: str) -> str | None:
        lost = f"{quote(key)} may hold part of the example, which the model would not see."
        if "." in key or is_media(words_of_key(key)):
            return lost
        return f"{lost} {self.on_reading(key)}"

    def on_reading(self, key: str) -> str:
        return "To read it in another key's place, pass --columns."

    def is_harmless(self, key: str, value: Any, record: Any) -> bool:
        """For a key that may matter: whether it does not in this record. May raise `BadRecord`."""
        return False


class Unread:
    """Counts the unread keys of one chunk's records."""

    def __init__(self, advice: KeyAdvice) -> None:
        self._advice = advice
        self._serious = lru_cache(1024)(self._serious_among)
        self._shapes: dict[tuple[tuple[str, ...], tuple[str, ...]], list[int]] = {}

    def add(self, record: Record, left: Row) -> None:
        """`left` is what remains of the record's row. An empty value is no loss."""
        keys = tuple([key for key, value in left.items() if value or value == 0])
        if serious := self._serious(keys):
            harmless = self._advice.is_harmless
            serious = tuple(key for key in serious if not harmless(key, left[key], record))
        self._shapes.setdefault((keys, serious), [record.line, 0])[1] += 1

    def add_columns(self, names: Iterable[str], line: int, count: int) -> None:
        keys = tuple(names)
        self._shapes.setdefault((keys, self._serious(keys)), [line, 0])[1] += count

    def _serious_among(self, keys: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(key for key in keys if not isinstance(key, Notice) and self._advice.about(key))

    def report_to(self, log: Log) -> None:
        seen: set[str] = set()
        for (keys, serious), (line, count) in self._shapes.items():
            for key in keys:
                if isinstance(key, Notice):
                    log.tally(key.level, key.code, line, str(key), count)
                # Keys that are data, such as ids, must not fill the memory.
                elif key in serious or key in seen or len(seen) < _MOST_KEPT:
                    seen.add(key)
                    log.tally("warning" if key in serious else "note", CODE, line, key, count)


class WatchedRow(dict[str, Any]):
    """A row for an outside dialect, which notes the keys that are looked up."""

    def __init__(self, row: Row) -> None:
        super().__init__(row)
        self._seen: set[str] = set()

    @property
    def left(self) -> Row:
        return {key: value for key, value in super().items() if key not in self._seen}

    def __getitem__(self, key: str) -> Any:
        self._seen.add(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self._seen.add(key)
        return super().get(key, default)

    def __iter__(self) -> Iterator[str]:
        """Defining this makes `{**row}` and `dict(row)` look each key up."""
        return super().__iter__()

    def items(self) -> Any:
        self._seen.update(self)
        return super().items()

    def values(self) -> Any:
        self._seen.update(self)
        return super().values()


def words_of_key(key: str) -> list[str]:
    own = key.rpartition(".")[2]
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", own)] or [""]


def is_media(words: list[str]) -> bool:
    return words[-1] in _MEDIA or (words[-1] in _PLACES and not _MEDIA.isdisjoint(words))


def summed(tallies: Iterable[Finding], advice: KeyAdvice) -> list[Finding]:
    """`sum_tallies`, with those of all the unread keys as one finding."""
    others: list[Finding] = []
    own: list[Finding] = []
    for tally in tallies:
        (own if tally.code == CODE else others).append(tally)
    return sum_tallies(others) + ([_finding(own, advice)] if own else [])


def _finding(tallies: list[Finding], advice: KeyAdvice) -> Finding:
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
    lines = [advice.about(key) or "" for key in keys[:_MOST_NAMED] if key in warned]
    places = serious or tallies
    line = min(each.line or 0 for each in places if each.file == places[0].file)
    message = "\n".join([f"keys that were not read: {named}{more}", *lines])
    return Finding(places[0].level, CODE, places[0].file, line, message, max(counts.values()))
