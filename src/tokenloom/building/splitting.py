"""Dividing the input into splits, without reading its records where that can be helped.

- A large file of one record a line is divided into ranges of bytes, and Parquet into row groups.
- Any other file goes to one worker whole, and small ones go together.
- The driver reads what is left: a pipe, an iterable, and a file that can only be read from its
  start and is too much of the input for one worker.

Workers measure each split first, since a shard must know its number and its first line.
"""

from __future__ import annotations

import dataclasses
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from itertools import chain, groupby, islice
from typing import Any

from xxhash import xxh3_64_intdigest

from tokenloom.building.workers import Workers, done
from tokenloom.core import registry
from tokenloom.core.options import Options
from tokenloom.reading.encodings import READ_AHEAD, keeps_utf8
from tokenloom.reading.failures import Unreadable
from tokenloom.reading.lookahead import Lookahead
from tokenloom.reading.raw import Location, open_raw
from tokenloom.reading.sources import FileInput, Input, LineLayout
from tokenloom.reading.splits import Files, Held, Lines, Measured, Split
from tokenloom.reading.streams import buffered

FEW_FILES = 16
"""Up to this many small files have a shard each, which keeps their store in format 1."""
_SMALL = 1 / 8  # Of a shard.
_LEAST_WEIGHT = 2048
# A web server may not state sizes or serve ranges, and its address may be good only once.
_DRIVER_ONLY = "http://", "https://"


@dataclasses.dataclass(frozen=True)
class _Proposed:
    """A split of input `number`, or None for the driver to read all of it."""

    number: int
    split: Files | Lines | None
    is_guessed: bool = False
    """Whether its file's encoding rests on the first text that is not ASCII."""


class _Doubt(Exception):
    """From here on, a worker might not give the chunks that the driver would."""


class Splitter:
    def __init__(self, reading: Lookahead, workers: Workers) -> None:
        self._reading, self._workers = reading, workers
        self._inputs, self._options = reading.inputs, reading.options
        self._shard_bytes = self._options["shard_bytes"]
        # Another process may not know an outside task's kinds of file.
        has_own_files = any(spec.containers for spec in registry.outside_tasks.values())
        self.delegates = bool(workers.ahead) and not has_own_files
        """Whether workers read. It is turned off once one of them cannot."""
        total = sum(each.size for each in self._inputs)
        self._most_for_one = max(self._shard_bytes, total / max(workers.ahead, 1))

    def splits(self) -> Iterator[Split]:
        def measure(each: _Proposed) -> Future[Any]:
            if self.delegates and each.split:
                return self._workers.call(_measure, each.split, self._options)
            return done(None)

        pairs = self._workers.in_order(measure, self._propose())
        for number, own in groupby(pairs, lambda pair: pair[0].number):
            yield from self._settle(number, own)

    def _settle(self, number: int, own: Iterator[tuple[_Proposed, Any]]) -> Iterator[Split]:
        """At any doubt the driver reads the input, and gives whatever has not been given."""
        proposed, result = first = next(own)
        if result is None and isinstance(proposed.split, Files) and proposed.split.shared:
            yield from self.held(proposed.split)
            return
        own, given = chain([first], own), 0
        is_of_lines = isinstance(proposed.split, Lines)
        try:
            for split in _numbered(own, proposed.is_guessed) if is_of_lines else _counted(own):
                given += split.count
                self._reading.forget(number)
                if split.count:
                    yield split
        except _Doubt:
            yield from self._read_here(number, given)

    def held(self, split: Split) -> Iterator[Held]:
        """A split's shards, read by this process."""
        for place, chunks in enumerate(split.shards(self._options)):
            yield Held(chunks, 0 if place else split.size)

    def _read_here(self, number: int, skipped: int) -> Iterator[Held]:
        source = self._inputs[number]
        shown = min(skipped * self._shard_bytes, source.size)
        for chunk in islice(self._reading.take(number), skipped, None):
            yield Held([chunk], max(source.consumed - shown, 0))
            shown = max(source.consumed, shown)

    def _propose(self) -> Iterator[_Proposed]:
        small = [self._is_small(each) for each in self._inputs]
        shares = sum(small) > FEW_FILES
        for is_small, run in groupby(range(len(small)), lambda n: shares and small[n]):
            if is_small:
                yield from self._grouped(list(run))
                continue
            for number in run:
                yield from self._divided(number) or [_Proposed(number, None)]

    def _is_small(self, source: Input) -> bool:
        return source.size < self._shard_bytes * _SMALL and _is_plain_file(source)

    def _grouped(self, numbers: list[int]) -> Iterator[_Proposed]:
        """A group ends after a file that its name picks, so a new file changes few groups."""
        first, weight = 0, 0
        for place, number in enumerate(numbers, 1):
            source = self._inputs[number]
            weight += (own := max(source.size, min(_LEAST_WEIGHT, self._shard_bytes // 64)))
            name = source.name.replace("\\", "/").rpartition("/")[2]
            draw = xxh3_64_intdigest(name.encode(errors="surrogatepass")) / 2**64
            is_full = weight > self._shard_bytes * (1 - _SMALL)
            is_picked = weight > self._shard_bytes / 4 and draw < 4 * own / self._shard_bytes
            if is_full or is_picked or place == len(numbers):
                group = [self._inputs[n] for n in numbers[first:place]]
                for each in numbers[first:place]:
                    self._reading.forget(each)
                locations = tuple(Location.of(each.name, each.size) for each in group)
                files = Files(locations, sum(each.size for each in group), shared=True)
                yield _Proposed(numbers[first], files)
                first, weight = place, 0

    def _divided(self, number: int) -> list[_Proposed] | None:
        source = self._inputs[number]
        if not (self.delegates and _is_plain_file(source)):
            return None
        assert isinstance(source, FileInput)
        location, layout = Location.of(source.name, source.size), None
        # To leave out all of a damaged file, one reader must see all of it.
        if location.size > self._shard_bytes / 2 and not self._options["skip_damaged_files"]:
            with suppress(Unreadable):
                layout = source.layout(self._options)
        if isinstance(layout, LineLayout):
            kind, header, origin, is_guessed = layout
            size = self._shard_bytes
            return [
                _Proposed(number, Lines(location, kind, header, origin, at, size), is_guessed)
                for at in range(origin, location.size, size)
            ]
        if layout and max(layout) <= self._most_for_one:
            parts = (Files((location,), size, part=part) for part, size in enumerate(layout))
            return [_Proposed(number, each) for each in parts]
        if location.size <= self._most_for_one and len(self._inputs) > 1:
            return [_Proposed(number, Files((location,), location.size))]
        return None


def _counted(measured: Iterator[tuple[_Proposed, int | None]]) -> Iterator[Files]:
    for proposed, count in measured:
        if count is None or not isinstance(proposed.split, Files):
            raise _Doubt
        yield dataclasses.replace(proposed.split, count=count)


def _numbered(
    measured: Iterator[tuple[_Proposed, Measured | None]], is_guessed: bool
) -> Iterator[Lines]:
    """While the encoding is open, a split waits until the text just after it is seen to be ASCII.

    Otherwise it could be the one on which a reader from the start reports its guess.
    """
    line, waiting = 1, deque[Lines]()
    for proposed, found in measured:
        if found is None or not isinstance(split := proposed.split, Lines):
            raise _Doubt
        if not found.length:
            continue
        if is_guessed and found.beyond_ascii is not None:
            if not _keeps_utf8(split.location, found.beyond_ascii):
                raise _Doubt
            is_guessed = False
        waiting.append(split.as_measured(found, line))
        line += found.lines
        while waiting and (not is_guessed or waiting[0].end + READ_AHEAD <= waiting[-1].end):
            yield waiting.popleft()
    yield from waiting


def _is_plain_file(source: Input) -> bool:
    is_file = type(source) is FileInput and not source.companion and source.can_reread
    return is_file and not source.name.startswith(_DRIVER_ONLY)


def _measure(split: Files | Lines, options: Options) -> Any:
    return split.measure(options) if split.is_here() else None


def _keeps_utf8(location: Location, place: int) -> bool:
    with suppress(Unreadable), buffered(open_raw(location, ahead=1 << 16)) as reader:
        return keeps_utf8(reader, place)
    return False
