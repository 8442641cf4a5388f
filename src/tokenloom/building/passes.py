"""Going over the input more than once, for what depends on all of it.

That is a random sample, a task's label names or vocabulary, and which records are repeats.
"""

from __future__ import annotations

import dataclasses
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, zip_longest
from typing import Any, TypeVar

import numpy as np

from tokenloom.building.workers import Workers
from tokenloom.core.arrays import Array, offsets_of
from tokenloom.core.errors import DataError
from tokenloom.core.log import Log
from tokenloom.core.shuffling import key_of, permute
from tokenloom.core.spec import TaskSpec
from tokenloom.core.terminal import progress_bar
from tokenloom.reading.chunk import Chunk
from tokenloom.records.decoding import Decoder
from tokenloom.records.stream import RecordStream

T = TypeVar("T")


class SameEachPass:
    """Lets the chunks of a pass through, as long as they are those of the first."""

    def __init__(self) -> None:
        self._first: list[tuple[str, bytes]] | None = None

    def __call__(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        if self._first is None:
            self._first = []
            for chunk in chunks:
                self._first.append(_signature(chunk))
                yield chunk
            return
        left = Counter(file for file, _ in self._first)
        for expected, found in zip_longest(self._first, chunks):
            if found is None:
                raise _changed(expected[0])
            if expected != _signature(found):
                found.raise_failure()
                # Either this file has gained a chunk, or the expected one has lost or changed one.
                raise _changed(expected[0] if left[found.file] else found.file)
            left[found.file] -= 1
            yield found


def _signature(chunk: Chunk) -> tuple[str, bytes]:
    """Which records are repeats is only known after a pass."""
    return chunk.file, dataclasses.replace(chunk, repeats=()).digest()


def _changed(file: str) -> DataError:
    message = (
        "the input changed between two passes over it\n"
        "What the first pass found no longer holds. Run the command again once it is at rest."
    )
    return DataError.at(file, "changed-input", message)


class Passes:
    """Files are read anew for each pass. What cannot be, such as a pipe, is kept on disk."""

    def __init__(
        self,
        stream: RecordStream,
        decoder: Decoder,
        chunks: Iterator[Chunk],
        workers: Workers,
        files: ExitStack,
    ) -> None:
        self.decoder, self.first = decoder, next(chunks)
        self._stream, self._workers, self._files = stream, workers, files
        self._unread: Iterator[Chunk] | None = chain([self.first], chunks)
        self._same = SameEachPass()
        self._again: Callable[[], Iterator[Chunk]] | None = None
        if all(each.can_reread for each in stream.inputs):
            self._again = self._reread

    def chunks(self, *, last: bool = False) -> Iterator[Chunk]:
        unread, self._unread = self._unread, None
        if unread is not None and last:
            return unread
        if unread is not None and self._again:
            return self._same(unread)
        if unread is not None:
            self._again = self._spooled(unread)
        assert self._again is not None
        return self._again()

    def look(self, title: str, function: Callable[[Decoder, Chunk], T]) -> Iterator[T]:
        """What `function`, run by the workers, finds in each chunk."""
        futures = (self._workers.call(function, self.decoder, chunk) for chunk in self.chunks())
        return self.with_progress(title, self._workers.in_order(futures))

    def rewrite(self, title: str, function: Callable[[Decoder, Chunk], Chunk]) -> None:
        """Put what `function` makes of each chunk in its place."""
        self._again = self._spooled(self.look(title, function))

    def with_progress(self, title: str, results: Iterable[T]) -> Iterator[T]:
        with progress_bar(title, sum(each.size for each in self._stream.inputs)) as show:
            for result in results:
                show(self._stream.consumed(), "")
                yield result

    def survey(self, spec: TaskSpec) -> None:
        """Settle the task's options, and draw the sample."""
        options = self.decoder.options
        if not (spec.survey or options["limit"]):
            return
        counts, seen = [], Counter[str]()
        for count, found in self.look("Surveying", _survey):
            counts.append(count)
            seen.update(found)
        if spec.settle:
            self.decoder = dataclasses.replace(self.decoder, options=spec.settle(seen, options))
        firsts = offsets_of(counts)
        if options["limit"] and options["limit"] < firsts[-1]:
            key = key_of("sample", options["seed"])
            self._mark(
                "sample", np.sort(permute(np.arange(options["limit"]), firsts[-1], key)), firsts
            )

    def dedupe(self, kept: Iterable[tuple[int, Array, Array]]) -> None:
        """For each chunk: its count of records, those that give examples, and their hashes."""
        counts, numbers, hashes = zip(*kept, strict=True)
        firsts = offsets_of(counts)
        places = np.concatenate([own + first for own, first in zip(numbers, firsts, strict=False)])
        originals = np.unique(np.concatenate(hashes), return_index=True)[1]
        self._mark("repeats", np.delete(places, originals), firsts)

    def _mark(self, name: str, records: Array, firsts: Array) -> None:
        """Give each chunk its own share of `records`, which are numbered over the whole input."""
        unmarked = self._again
        assert unmarked is not None

        def marked() -> Iterator[Chunk]:
            for chunk, first, last in zip(unmarked(), firsts[:-1], firsts[1:], strict=True):
                own: Any = (records[slice(*records.searchsorted([first, last]))] - first).tolist()
                yield dataclasses.replace(chunk, **{name: tuple(own)})  # type: ignore[arg-type]

        self._again = marked

    def _reread(self) -> Iterator[Chunk]:
        # As on the first pass, so that the same bytes are cut in the same way.
        options = self._stream.given
        return self._same(chunk for each in self._stream.inputs for chunk in each.chunks(options))

    def _spooled(self, chunks: Iterable[Chunk]) -> Callable[[], Iterator[Chunk]]:
        spool = self._files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        sizes = [(dataclasses.replace(each, data=b""), spool.write(each.data)) for each in chunks]

        def replay() -> Iterator[Chunk]:
            spool.seek(0)
            return (dataclasses.replace(chunk, data=spool.read(size)) for chunk, size in sizes)

        return replay


def _survey(decoder: Decoder, chunk: Chunk) -> tuple[int, Counter[str]]:
    spec = decoder.specs[str(decoder.options["task"])]
    records = spec.read(decoder, chunk, Log(chunk.file))
    return len(records), spec.survey(list(records)) if spec.survey else Counter()
