"""Applying a file of corrections to the sentences that it names."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tokenloom.core.errors import BadRecord, Finding, quote
from tokenloom.core.log import Log
from tokenloom.core.records import Record
from tokenloom.tasks.tagging.corrections import Correction, Corrections
from tokenloom.tasks.tagging.records import Sentence
from tokenloom.tasks.tagging.tags import OUTSIDE, Scheme, first_fault, from_iob2, split_tag, to_iob2

_STALE = "stale-correction"
_ADVICE = "The data has changed since it was scored. Take this correction out of the file."


class Correcting:
    """`names` are the files being read, which the corrections may know by other names."""

    def __init__(self, stated: Corrections, names: Sequence[str], scheme: Scheme) -> None:
        self._scheme, self.applied = scheme, 0
        self._ignored = stated.ignored_types
        self._waiting: dict[tuple[str, int], list[Correction]] = defaultdict(list)
        self._renamed: dict[tuple[int, str], tuple[str, int]] = {}
        """The places of those whose file is not being read, by line and their sentence's hash."""
        only = names[0] if len(names) == len(stated.sources) == 1 else None
        for each in stated.corrections:
            file = _among(names, stated.sources.get(each.file, each.file))
            file = file or (only if each.file in stated.sources else None)
            self._waiting[file or each.file, each.line].append(each)
            if each.sentence and not file:
                self._renamed[each.line, each.sentence] = each.file, each.line

    def __call__(self, record: Record, log: Log) -> Record:
        if not isinstance(record, Sentence):
            return record
        place = record.file, record.line
        if self._renamed and place not in self._waiting:
            place = self._renamed.get((record.line, f"{record.hash():016x}"), place)
        if not (own := self._waiting.pop(place, None)):
            return record
        tags = to_iob2(record.tags, self._scheme)
        before = from_iob2(tags, self._scheme)
        for each in own:
            if each.word < 0 or record.words[each.word : each.word + 1] != [each.text]:
                raise BadRecord(_STALE, f"word {each.word + 1} is not {quote(each.text)}", _ADVICE)
            if not each.is_meant_for(record.words):
                raise BadRecord(_STALE, f"{quote(each.text)} is now in another sentence", _ADVICE)
            spellings = {tags[each.word], record.tags[each.word]}
            spellings |= {OUTSIDE} if split_tag(tags[each.word])[1] in self._ignored else set()
            if not spellings & {each.old, each.new}:
                raise BadRecord(_STALE, f"{quote(each.text)} is no longer {each.old}", _ADVICE)
            tags[each.word] = each.new
        self.applied += len(own)
        if (word := first_fault(tags, "iob2")) is not None:
            headline = (
                f"once corrected, {quote(record.words[word])} is an I- that continues nothing"
            )
            log.add("warning", "ill-formed-tags", record.line, headline)
        # The file's own scheme is kept, and so is every tag that the corrections do not reach.
        versions = zip(record.tags, before, from_iob2(tags, self._scheme), strict=True)
        return replace(record, tags=[was if old == new else new for was, old, new in versions])

    def unapplied(self) -> Iterator[Finding]:
        for file, line in self._waiting:
            message = f"a correction names a sentence that is not here\n{_ADVICE}"
            yield Finding("error", _STALE, file, line, message)


def _among(names: Sequence[str], path: str) -> str | None:
    """The same file, or failing that, the only one that has its name."""
    same = [name for name in names if os.path.realpath(name) == os.path.realpath(path)]
    alike = same or [name for name in names if os.path.basename(name) == os.path.basename(path)]
    return alike[0] if len(alike) == 1 else None
