"""Running stages over a store's records: those of its source, or else those of its tokens."""

from __future__ import annotations

import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any, Protocol

import numpy as np

from tokenloom.building.executors import workers_for
from tokenloom.building.places import CHUNK
from tokenloom.building.rereading import changed_source, reread
from tokenloom.building.source_files import has_files
from tokenloom.building.stages import StageCache, origin_of
from tokenloom.building.workers import Shared
from tokenloom.core import registry
from tokenloom.core.arrays import Array, offsets_of
from tokenloom.core.errors import DataError, TokenloomWarning
from tokenloom.core.log import Log
from tokenloom.core.terminal import progress_bar
from tokenloom.curation.decoded import Decoding
from tokenloom.curation.texts import Texts
from tokenloom.reading.chunk import Chunk
from tokenloom.records.decoding import Decoder
from tokenloom.store.store import Store

Rows = dict[str, Array]
"""Arrays that each have a row for each record."""
Mapper = Callable[[Texts], Rows]
Share = Callable[[Mapping[str, bytes]], Shared]
_Found = Iterator[tuple[list[range], list[Rows]]]
"""For each shard: its chunks' examples in the whole store, and each stage's result."""

_TITLE = "Comparing"
_PLACES = "places"


class Stage(Protocol):
    @property
    def settings(self) -> Any:
        """All that decides its result, beside the records."""

    def start(self, share: Share) -> Mapper:
        """Forget any rows that were added, and give the function that workers are to run."""

    def add(self, rows: Rows) -> None:
        """Take the rows of the next records."""


@dataclass(frozen=True)
class _Work:
    """Each stage on one shard, unless the store has kept its result."""

    cache: StageCache
    settings: list[Any]
    mappers: list[Mapper]

    def on(self, origin: str, read: Callable[[], Texts]) -> list[Rows]:
        read = cache(read)

        def compute(mapper: Mapper) -> Rows:
            return {_PLACES: read().places, **mapper(read())}

        return [
            self.cache.get(origin, settings, partial(compute, mapper))
            for settings, mapper in zip(self.settings, self.mappers, strict=True)
        ]


def run_stages(
    store: Store, firsts: Array, stages: Sequence[Stage], running: Mapping[str, Any]
) -> str:
    """Give the stages the rows of the records that start at the examples `firsts`.

    `running` are options that say where to work. Gives what was read: "source" or "tokens".
    """
    if store.spec.words_in == "records" and has_files(store):
        try:
            _deliver(store, firsts, stages, _from_source(store, stages, running))
        except DataError as error:
            cause = next(iter(error.lazy_findings))
            headline = cause.message.partition("\n")[0]
            message = f"{cause.place}: {headline}, so the store's decoded tokens are compared."
            warnings.warn(message, TokenloomWarning, stacklevel=3)
        else:
            return "source"
    _deliver(store, firsts, stages, _from_tokens(store, stages, running))
    return "tokens"


def _deliver(store: Store, firsts: Array, stages: Sequence[Stage], found: _Found) -> None:
    numbers, lines = store.numbers[firsts], store.lines[firsts].astype(np.int64)
    for chunks, results in found:
        bounds = [slice(*numbers.searchsorted([each.start, each.stop])) for each in chunks]
        places = np.concatenate([lines[own] + CHUNK * n for n, own in enumerate(bounds)])
        for stage, result in zip(stages, results, strict=True):
            rows = result[_PLACES].searchsorted(places)
            if not np.array_equal(result[_PLACES][rows[rows < len(result[_PLACES])]], places):
                raise changed_source(store[firsts[bounds[0].start]]["file"])
            stage.add({name: values[rows] for name, values in result.items()})


def _from_source(store: Store, stages: Sequence[Stage], running: Mapping[str, Any]) -> _Found:
    with reread(store, **running) as source:
        decoder = source.decoder
        work = _Work(
            StageCache(None if decoder.runs_outside_code else store.folder),
            [["source", repr(store.manifest.options), each.settings] for each in stages],
            [each.start(source.share) for each in stages],
        )
        yield from source.run(_TITLE, partial(_on_chunks, work, decoder))


def _on_chunks(work: _Work, decoder: Decoder, chunks: list[Chunk]) -> list[Rows]:
    def read() -> Texts:
        each_own = [list(decoder.records(chunk, Log(chunk.file))) for chunk in chunks]
        places = [record.line + CHUNK * n for n, own in enumerate(each_own) for record in own]
        return Texts([record for own in each_own for record in own], np.array(places, np.int64))

    return work.on(origin_of([chunk.checksum() for chunk in chunks]), read)


def _from_tokens(store: Store, stages: Sequence[Stage], running: Mapping[str, Any]) -> _Found:
    entries = store.manifest.written_shards
    firsts, decoding = offsets_of([each.examples for each in entries]), Decoding.of(store)
    wanted = np.flatnonzero(np.diff(store.shard_starts)).tolist()
    size = sum(entries[number].bytes for number in wanted)
    with (
        workers_for(len(wanted) > 1, size, registry.build_options(running)) as workers,
        ExitStack() as stack,
    ):
        work = _Work(
            StageCache(store.folder),
            [["tokens", repr(decoding), each.settings] for each in stages],
            [each.start(partial(workers.share, stack=stack)) for each in stages],
        )
        named = store.location, store.whole.fingerprint, uuid.uuid4().hex
        submit = partial(workers.call, _on_shard, work, decoding, named)
        workers.start()  # Before the progress bar's thread, which would rule out a fork.
        with progress_bar(_TITLE, len(entries)) as show:
            for number, results in workers.in_order(submit, wanted):
                edges = firsts[number] + offsets_of([count for _, count in entries[number].sources])
                yield list(map(range, edges[:-1], edges[1:])), results
                show(number + 1, "")


@lru_cache(1)
def _opened(location: str, fingerprint: str, ticket: str) -> Store:
    """Once in each process, for each pass."""
    if (store := Store(location)).fingerprint != fingerprint:
        raise DataError.at(location, "stale-view", "the store was rebuilt\nSelect from it again.")
    return store


def _on_shard(work: _Work, decoding: Decoding, named: tuple[str, ...], number: int) -> list[Rows]:
    store = _opened(*named)
    entry = store.manifest.written_shards[number]

    def read() -> Texts:
        part = store.part([number])
        groups, runs = part.group_offsets, offsets_of([count for _, count in entry.sources])
        firsts = groups[:-1]
        places = part.lines[firsts].astype(np.int64) + CHUNK * (
            runs.searchsorted(firsts, "right") - 1
        )
        records = decoding.records(
            store.tokenizer, next(part.by_shard()), groups, part.hashes[firsts]
        )
        return Texts(records, places)

    keyed = _Work(work.cache, [[entry.key, each] for each in work.settings], work.mappers)
    return keyed.on(entry.stage_origin, read)
