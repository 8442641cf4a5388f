"""From a chunk's rows to the typed records of one task."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tokenloom.core import registry
from tokenloom.core.errors import BadRecord
from tokenloom.core.log import Log
from tokenloom.core.options import Options
from tokenloom.core.records import LAST_RESORT, Dialect, Record
from tokenloom.core.rows import Row, folded
from tokenloom.core.spec import TaskSpec
from tokenloom.reading.chunk import Chunk
from tokenloom.reading.rows import decode_row, passed_over_columns, raw_rows
from tokenloom.records.reshaping import Reshaping
from tokenloom.records.unknown_format import unknown_format
from tokenloom.records.unread import KeyAdvice, Unread, WatchedRow

Resolver = Callable[[Sequence[Any], Chunk, Options], Sequence[Record | BadRecord]]


NOT_SAMPLED = "records left out by --limit: {count}"


@dataclass(frozen=True)
class Decoder:
    """Reads the records of `options["task"]`, or of any task while that is None.

    It travels to workers, so it carries the tasks and dialects that they may not have.
    """

    options: Any
    added: Sequence[Dialect] = ()
    outside: Sequence[TaskSpec] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return Decoder, (self.options, self.added, self.outside)

    @cached_property
    def specs(self) -> dict[str, TaskSpec]:
        return registry.built_in() | {spec.name: spec for spec in self.outside}

    @property
    def spec(self) -> TaskSpec:
        """That of its task, once there is one."""
        return self.specs[str(self.options["task"])]

    @property
    def runs_outside_code(self) -> bool:
        """Another package's code can change unseen, so what it has made is never reused."""
        return bool(self.added) or self.spec in self.outside

    @cached_property
    def keys(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(key for spec in self.specs.values() for key in spec.keys))

    @cached_property
    def _reshaped(self) -> Reshaping:
        return Reshaping(self.options)

    @cached_property
    def _declared(self) -> list[Dialect]:
        every = (dialect for spec in self.specs.values() for dialect in spec.dialects)
        return sorted(every, key=lambda dialect: dialect.priority)

    def records(self, chunk: Chunk, log: Log) -> Iterator[Record]:
        """The chunk's sound records. The others are accounted for in `log`."""
        for line, reason in chunk.unreadable:
            log.counts["records"] += 1
            log.reject(line, reason)
        spec = self.specs.get(self.options["task"] or "")
        plain = not (self._reshaped.named or self.added)
        shortcut = spec.shortcuts.get(chunk.kind) if spec and plain else None
        mend = spec.mending(self.options) if spec and spec.mending else None
        unread = Unread(spec.key_advice() if spec else KeyAdvice())
        passed_over = dict.fromkeys(passed_over_columns(chunk), True)
        for line, raw in raw_rows(chunk):
            log.counts["records"] += 1
            decoded = shortcut(raw) if shortcut and isinstance(raw, bytes) else None
            try:
                record, left = decoded or self._parse(decode_row(raw, chunk), chunk)
                record.file, record.line = chunk.file, line
                if mend:
                    mend(record)
                if passed_over:
                    left = passed_over | (left or {})
                if left:
                    unread.add(record, left)
            except BadRecord as reason:
                log.reject(line, reason)
            else:
                yield record
        unread.report_to(log)

    def resolved(self, chunk: Chunk, log: Log) -> Iterator[Record]:
        """The same, within the chunk's sample, and with what the files that they name have said."""
        drawn, passed = None if chunk.sample is None else set(chunk.sample), []
        for number, record in enumerate(self.records(chunk, log)):
            if drawn is not None and number not in drawn:
                passed.append(record.line)
            elif isinstance(
                found := chunk.resolved[number] if chunk.resolved else record, BadRecord
            ):
                log.reject(record.line, found)
            else:
                yield found
        log.filter("not-sampled", passed, NOT_SAMPLED)

    def resolve(self, chunk: Chunk, resolver: Resolver) -> Chunk:
        records = list(self.records(chunk, Log(chunk.file)))
        return dataclasses.replace(chunk, resolved=tuple(resolver(records, chunk, self.options)))

    def detect(self, chunk: Chunk) -> Dialect | None:
        """The dialect of the chunk's first row that has one."""
        for _, raw in raw_rows(chunk):
            try:
                return self._recognise(self._reshaped(decode_row(raw, chunk), chunk)[0])[0]
            except BadRecord:
                continue
        return None

    def _recognise(self, row: Row) -> tuple[Dialect, Row]:
        """A row's dialect, and the row as that dialect should have it."""
        if added := self._first_of(self.added, row):
            return added, row
        known = folded(row, self.keys)
        # Keys that make a record as they are spelled outrank those that would make another kind.
        exact = None if known is row else self._first_of(self._declared, row)
        if exact and exact.priority <= LAST_RESORT:
            respelled = self._first_of(self._declared, known)
            known = known if respelled and respelled.task == exact.task else row
        dialect = self._dialect_of(known, self.added)
        # A table that holds several kinds of record leaves all the others' cells empty.
        if "" in known.values() and dialect.matches({k: v for k, v in known.items() if v == ""}):
            filled = {key: value for key, value in known.items() if value != ""}
            if other := self._first_of(
                [each for each in self._declared if not each.applies], filled
            ):
                dialect, known = other, filled
        return dialect, row if dialect.keeps_case else known

    def _matching(self, dialects: Sequence[Dialect], row: Row) -> Iterator[Dialect]:
        for each in dialects:
            if each.matches(row) and (not each.applies or each.applies(row, self.options)):
                yield each

    def _first_of(self, dialects: Sequence[Dialect], row: Row) -> Dialect | None:
        task = self.options["task"]
        own = dialects if task is None else [each for each in dialects if each.task == task]
        return next(self._matching(own, row), None)

    def _dialect_of(self, row: Row, added: Sequence[Dialect]) -> Dialect:
        dialects = self._declared
        if self._reshaped.named:
            # What the user has named comes before whatever else the row has.
            named = {key: row.get(key) for key in self._reshaped.named}
            dialects = sorted(dialects, key=lambda each: not each.suits(named, row))
        dialects = [*added, *dialects] if added else dialects
        if found := self._first_of(dialects, row):
            return found
        if other := next(self._matching(dialects, row), None):
            raise BadRecord(
                "mixed-tasks",
                f"a {other.task} record among {self.options['task']} records",
                "A store holds one task. Build a store for each, and mix them in the loader.",
            )
        for each in dialects:
            if (
                each.applies
                and each.matches(row)
                and each.applies(row, self.options | {"task": each.task})
            ):
                advice = f"To read it as {each.task}, pass --task {each.task}."
                raise BadRecord(
                    "unknown-format", "such a record is read only when asked for", advice
                )
        raise unknown_format(row, self.specs.values(), self.keys)

    def _parse(self, row: Row, chunk: Chunk) -> tuple[Record, Row]:
        """The record, and what is left of the row."""
        row, left = self._reshaped(row, chunk)
        dialect, row = self._recognise(row)
        if dialect in self.added:
            parsed = dialect.parse(watched := WatchedRow(row))
            if isinstance(parsed, Record):
                return parsed, left | watched.left
            row = {key: parsed[key] for key in parsed}
            dialect, left = self._dialect_of(row, ()), left | watched.left
        spec = self.specs[dialect.task]
        if spec.prepare_row and (prepared := spec.prepare_row(row, self.options)) is not row:
            row, dialect = prepared, self._dialect_of(prepared, ())
        if spec.name in self._watched:
            record = dialect.parse(watched := WatchedRow(row))
            row = watched.left
        else:
            record = dialect.parse(row)
        assert isinstance(record, Record)
        return record, left | row if left else row

    @cached_property
    def _watched(self) -> set[str]:
        """An outside task's dialects may only look keys up, and not take them."""
        return {spec.name for spec in self.outside}
