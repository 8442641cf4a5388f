"""Dividing the input into splits, without reading its records where that can be helped.

- A large file of one record a line is divided into ranges of bytes, and Parquet into row groups.
- Any other file goes to one worker whole, and small ones go together.
- The driver reads what is left: a pipe, an iterable, and a file that can only be read from its
  start and is too much of the input for one worker.

Workers measure each split first, since a shard must know its number and its first line.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from itertools import groupby, islice
from typing import Any

from xxhash import xxh3_64_intdigest

from tokenloom.building.workers import Workers, done
from tokenloom.core import registry
from tokenloom.core.options import Options
from tokenloom.reading.encodings import keeps_utf8
from tokenloom.reading.failures import Unreadable
from tokenloom.reading.lookahead import Lookahead
from tokenloom.reading.raw import Location, open_raw
from tokenloom.reading.sources import FileInput, Input, LineLayout
from tokenloom.reading.splits import Files, Held, Lines, Split
from tokenloom.reading.streams import buffered

FEW_FILES = 16
"""Up to this many small files have a shard each, which keeps their store in format 1."""
_SMALL = 1 / 8  # Of a shard.
_LEAST_WEIGHT = 2048
# A web server may not serve ranges, and its address may be good only once.
_DRIVER_ONLY = "http://", "https://"


@dataclasses.dataclass(frozen=True)
class _Proposed:
    """A split of input `number`, or None for the driver to read all of it."""

    number: int
    split: Files | Lines | None
    is_guessed: bool = False
    """Whether its file's encoding rests on the first text that is not ASCII."""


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
            if self.delegates and each.split and not each.split.name.startswith(_DRIVER_ONLY):
                return self._workers.call(_measure, each.split, self._options)
            return done(None)

        pairs = self._workers.in_order(measure, self._propose())
        for number, own in groupby(pairs, lambda pair: pair[0].number):
            yield from self._settle(number, own)

    def _settle(self, number: int, own: Iterator[tuple[_Proposed, Any]]) -> Iterator[Split]:
        """At any doubt the driver reads the input, and gives whatever has not been given."""
        line, given, is_settled = 1, 0, False
        for proposed, result in own:
            split: Any = proposed.split
            if result is None and isinstance(split, Files) and split.shared:
                yield from self.held(split)
                return
            if result is None:
                break
            if isinstance(split, Files):
                split = dataclasses.replace(split, count=result)
            elif result.lines < 0:
                continue
            else:
                decides = proposed.is_guessed and not is_settled and result.beyond_ascii is not None
                if decides and not _keeps_utf8(split.location, result.beyond_ascii):
                    break
                is_settled |= decides
                found = {"start": result.start, "first_line": line, "checksum": result.checksum}
                split, line = dataclasses.replace(split, **found), line + result.lines
            given += split.count
            self._reading.forget(number)
            if split.count:
                yield split
        else:
            return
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
        if not (self.delegates and _is_plain_file(source)) or source.name.startswith(_DRIVER_ONLY):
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


def _is_plain_file(source: Input) -> bool:
    return type(source) is FileInput and not source.companion and source.can_reread


def _measure(split: Files | Lines, options: Options) -> Any:
    return split.measure(options) if split.is_here() else None


def _keeps_utf8(location: Location, place: int) -> bool:
    with suppress(Unreadable), buffered(open_raw(location, ahead=1 << 16)) as reader:
        return keeps_utf8(reader, place)
    return False
