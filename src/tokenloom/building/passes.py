"""Going over the input, and more than once for what depends on all of it.

Those passes are stages: a random sample, a task's label names or vocabulary, and the repeats.
"""

from __future__ import annotations

import dataclasses
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar

import numpy as np

from tokenloom.building.assignments import Assignment, ShardWork, Signature, carry_out
from tokenloom.building.job import Job, kept_records
from tokenloom.building.splitting import Splitter
from tokenloom.building.stages import StageCache
from tokenloom.building.workers import Workers
from tokenloom.core.arrays import Array, offsets_of, repeats
from tokenloom.core.log import Log
from tokenloom.core.options import changed, declared_in
from tokenloom.core.shuffling import key_of, permute
from tokenloom.core.spec import TaskSpec
from tokenloom.core.terminal import progress_bar
from tokenloom.reading.chunk import Chunk
from tokenloom.reading.failures import changed_input
from tokenloom.reading.splits import Held, Split
from tokenloom.records.decoding import Decoder
from tokenloom.records.stream import RecordStream

T = TypeVar("T")


class Passes:
    """Files are read anew for each pass. What cannot be, such as a pipe, is kept on disk."""

    def __init__(
        self,
        stream: RecordStream,
        decoder: Decoder,
        workers: Workers,
        files: ExitStack,
        cache: StageCache,
    ) -> None:
        self._cache = cache
        self.decoder, self.first = decoder, next(stream.reading.peek())[0]
        self._stream, self._workers, self._files = stream, workers, files
        self._splitter = Splitter(stream.reading, workers)
        self._splits: Callable[[], Iterator[Split]] = self._splitter.splits
        self._can_repeat = all(each.can_reread for each in stream.inputs)
        self._signatures: list[list[Signature]] | None = None
        """Of each shard's chunks, as the last pass found them."""
        self._marks: dict[str, tuple[Array, Array]] = {}
        """Records, numbered over the whole input, and the number of each chunk's first."""

    def run(
        self,
        title: str,
        work: ShardWork[T],
        *,
        last: bool = False,
        resolves: bool = False,
        progress: Callable[[], str] = str,
    ) -> Iterator[T]:
        """What `work`, done by the workers, gives for each shard.

        With `resolves`, its chunks come with what the files that their records name have said.
        """
        self._workers.start()  # Before the progress bar's thread, which would rule out a fork.
        if not (last or self._can_repeat):
            self._spool(each for split in self._splits() for each in self._splitter.held(split))
        assignments = self._assign(self.decoder if resolves else None, signs=not last)
        submit = partial(self._workers.call, carry_out, work)
        signatures, done = [], 0
        with progress_bar(title, sum(each.size for each in self._stream.inputs)) as show:
            for each, results in self._workers.in_order(submit, assignments):
                done += each.split.size
                for signature, result in self._read_for(each, work) if results is None else results:
                    signatures.append(signature)
                    yield result
                    show(done, progress())
        if self._signatures and len(signatures) < len(self._signatures):
            raise changed_input(self._signatures[len(signatures)][0].file)
        self._signatures = signatures

    def _assign(self, resolver: Decoder | None, *, signs: bool) -> Iterator[Assignment]:
        options, known = self._stream.reading.options, self._signatures
        firsts = offsets_of([len(own) for own in known or ()]).tolist()
        number = 0
        for split in self._splits():
            numbers = range(number, number + split.count)
            number = numbers.stop
            expected, marks = None, []
            if known is not None:
                expected = [known[n] if n < len(known) else [] for n in numbers]
                places = (range(*firsts[n : n + 2]) if n < len(known) else () for n in numbers)
                marks = [list(map(self._marks_of, own)) for own in places]
            yield Assignment(split, numbers.start, options, resolver, signs, expected, marks)

    def _read_for(self, assignment: Assignment, work: ShardWork[T]) -> Iterator[Any]:
        """A worker that does not see a file as it is here gets its chunks."""
        self._splitter.delegates = False
        parts = assignment.each_held(self._splitter.held(assignment.split))
        for _, results in self._workers.in_order(
            partial(self._workers.call, carry_out, work), parts
        ):
            yield from results or ()

    def stage(
        self,
        title: str,
        function: Callable[[list[Chunk]], Any],
        settings: Any,
        resolves: bool = False,
    ) -> Iterator[Any]:
        """What `function` makes of each shard, unless it has before with the same `settings`."""
        work = partial(_cached, self._cache, [title, settings], function)
        return self.run(title, work, resolves=resolves)

    def look(
        self, title: str, function: Callable[[Decoder, Chunk], Any], settings: Any = None
    ) -> Iterator[Any]:
        """What `function` finds in each chunk. It goes by `settings`, beside the options."""
        each_chunk = partial(_for_each, function, self.decoder)
        found = self.stage(title, each_chunk, [_shaping_options(self.decoder), settings])
        return (each for own in found for each in own)

    def rewrite(
        self, title: str, function: Callable[[Decoder, Chunk], Chunk], settings: Any = None
    ) -> None:
        """Put the prepared chunk that `function` makes of each in its place."""
        settings = [title, _shaping_options(self.decoder), settings]
        made = self.run(title, partial(_rewritten, self._cache, settings, function, self.decoder))
        self._spool(map(Held, made))
        self._signatures, self._marks = None, {}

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
            self._marks["sample"] = (
                np.sort(permute(np.arange(options["limit"]), firsts[-1], key)),
                firsts,
            )

    def dedupe(self, job: Job) -> None:
        """Mark the records that give examples, and repeat an earlier one that does."""
        kept = self.stage(
            "Finding repeats", partial(kept_records, job), job.identity, resolves=True
        )
        counts, numbers, hashes = zip(*kept, strict=True)
        starts = offsets_of(list(map(sum, counts)))
        places = np.concatenate([own + start for own, start in zip(numbers, starts, strict=False)])
        later, _ = repeats(np.concatenate(hashes))
        self._marks["repeats"] = places[later], offsets_of(np.concatenate(counts))

    def _marks_of(self, chunk: int) -> dict[str, tuple[int, ...]]:
        own = {}
        for name, (records, firsts) in self._marks.items():
            start, stop = records.searchsorted(firsts[chunk : chunk + 2])
            own[name] = tuple((records[start:stop] - firsts[chunk]).tolist())
        return own

    def _spool(self, splits: Iterable[Held]) -> None:
        spool = self._files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115

        def put(chunk: Chunk) -> Callable[[], Chunk]:
            bare, size = dataclasses.replace(chunk, data=b"", source=None), spool.write(chunk.data)
            source = put(chunk.source) if chunk.source else lambda: None
            return lambda: dataclasses.replace(bare, data=spool.read(size), source=source())

        kept = [list(map(put, split.chunks)) for split in splits]
        share = sum(each.size for each in self._stream.inputs) // max(len(kept), 1)

        def replay() -> Iterator[Split]:
            spool.seek(0)
            for own in kept:
                yield Held([take() for take in own], share)

        self._splits, self._can_repeat = replay, True


def _shaping_options(decoder: Decoder) -> Any:
    declared = declared_in(decoder.spec.options)
    options = changed(decoder.options, declared)
    return repr({name: own for name, own in options.items() if declared[name][1].stage != "run"})


def _cached(
    cache: StageCache, settings: Any, function: Callable[..., Any], chunks: list[Chunk], number: int
) -> Any:
    return cache.for_chunks(chunks, settings, partial(function, chunks))


def _for_each(
    function: Callable[[Decoder, Chunk], T], decoder: Decoder, chunks: list[Chunk]
) -> list[T]:
    return [function(decoder, chunk) for chunk in chunks]


def _rewritten(
    cache: StageCache,
    settings: Any,
    function: Callable[[Decoder, Chunk], Chunk],
    decoder: Decoder,
    chunks: list[Chunk],
    number: int,
) -> list[Chunk]:
    def prepare() -> list[Any]:
        made = _for_each(function, decoder, chunks)
        return [(each.data, each.earlier and each.earlier.as_plain()) for each in made]

    return [
        Chunk(each.file, "prepared", 1, data, earlier=Log.from_plain(each.file, log), source=each)
        for each, (data, log) in zip(
            chunks, cache.for_chunks(chunks, settings, prepare), strict=True
        )
    ]


def _survey(decoder: Decoder, chunk: Chunk) -> tuple[int, Counter[str]]:
    spec = decoder.spec
    records = spec.read(decoder, chunk, Log(chunk.file))
    return len(records), spec.survey(list(records)) if spec.survey else Counter()
