"""Going over a store's source again, and seeing that it is still what the store was made from."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

from tokenloom.building.executors import start_workers
from tokenloom.building.passes import Passes
from tokenloom.building.source_files import find_source, source_options, was_a_file
from tokenloom.building.stages import StageCache
from tokenloom.building.workers import Shared
from tokenloom.core.errors import DataError
from tokenloom.reading.chunk import Chunk
from tokenloom.reading.sources import resolve
from tokenloom.records.decoding import Decoder
from tokenloom.records.stream import RecordStream
from tokenloom.store.store import Store

T = TypeVar("T")


class Built(NamedTuple):
    """A chunk as the build read it, and the numbers of its examples in the whole store."""

    file: str
    checksum: int
    examples: range


@dataclass(frozen=True)
class Rereading:
    stream: RecordStream
    decoder: Decoder
    share: Callable[[Mapping[str, bytes]], Shared]
    _passes: Passes
    _built: list[Built]

    def run(self, title: str, work: Callable[[list[Chunk]], T]) -> Iterator[tuple[list[range], T]]:
        """For each shard: its chunks' examples in the whole store, and what `work` makes of them.

        Raises `DataError` at the first chunk that is not as it was.
        """
        expected = iter(self._built)
        for found, result in self._passes.run(title, partial(_checked, work), last=True):
            examples = []
            for file, checksum in found:
                built = next(expected, None) if checksum else Built(file, 0, range(0))
                if built is None or built.checksum != checksum:
                    raise changed_source(file)
                examples.append(built.examples)
            yield examples, result
        if lost := next(expected, None):
            raise changed_source(lost.file)


@contextmanager
def reread(store: Store, **running: Any) -> Iterator[Rereading]:
    """`running` are options that say where to work. Raises `DataError` if a file is not there."""
    if not store.manifest.reading:
        message = "the store does not say what its source held\nIt is from 0.1. Build it again."
        raise DataError.at(store.name, "missing-source", message)
    built = list(_chunks_built(store))
    stream = source_stream(store, _files_in_order(built), **running)
    decoder = Decoder(
        stream.decoder.options | {"task": store.task}, stream.decoder.added, stream.decoder.outside
    )
    with (
        start_workers(stream.reading, stream.reading.options) as (workers, _),
        ExitStack() as stack,
    ):
        passes = Passes(stream, decoder, workers, stack, StageCache(None))
        yield Rereading(stream, decoder, partial(workers.share, stack=stack), passes, built)


def source_stream(store: Store, files: list[str], **running: Any) -> RecordStream:
    """Some of a store's files, to be read as its build read them."""
    inputs = [each for file in files for each in resolve(_source(store, file))]
    try:
        return RecordStream.start(inputs, source_options(store, **running))
    except DataError as error:
        if {each.code for each in error.findings} & {"no-records", "unknown-format"}:
            raise changed_source(inputs[0].name) from None
        raise


def changed_source(file: str) -> DataError:
    message = "the file has changed since the store was built\nPut it back, or build again."
    return DataError.at(file, "changed-source", message)


def _source(store: Store, name: str) -> str:
    if found := find_source(store, name):
        return found
    cause = "Put it back, or beside the store." if was_a_file(name) else "It was not a file."
    raise DataError.at(name, "missing-source", f"the store's source is not there\n{cause}")


def _chunks_built(store: Store) -> Iterator[Built]:
    """Those that had any data."""
    first = 0
    for shard, receipt in zip(store.manifest.shards, store.receipts(), strict=True):
        for (file, count), checksum in zip(shard.sources, receipt.checksums, strict=True):
            if checksum:
                yield Built(file, checksum, range(first, first + count))
            first += count


def _files_in_order(built: list[Built]) -> list[str]:
    """A file that was given twice in a row shows by its first chunk, which comes again."""
    firsts: list[Built] = []
    for each in built:
        if not firsts or each.file != firsts[-1].file or each.checksum == firsts[-1].checksum:
            firsts.append(each)
    return [each.file for each in firsts]


def _checked(
    work: Callable[[list[Chunk]], T], chunks: list[Chunk], number: int
) -> tuple[list[tuple[str, int]], T]:
    for chunk in chunks:
        chunk.raise_failure()
    return [(chunk.file, chunk.checksum()) for chunk in chunks], work(chunks)
