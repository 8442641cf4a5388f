"""A view's source as chunks, each with the lines of the records that the view has."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from tokenloom.building.rereading import changed_source, reread, source_stream
from tokenloom.core.arrays import Array
from tokenloom.core.log import Log
from tokenloom.reading.chunk import Chunk
from tokenloom.records.stream import RecordStream
from tokenloom.store.store import Store

Chosen = Iterator[tuple[Chunk, Array]]


@contextmanager
def chosen_in_source(store: Store) -> Iterator[tuple[RecordStream, Chosen]]:
    """Raises `DataError` where the source is not what the store was made from."""
    firsts = store.group_offsets[:-1]
    if not store.manifest.reading and store.spec.words_in == "records":
        stream = source_stream(store, store.manifest.sources)
        yield stream, _by_hashes(store, firsts, stream)
        return
    numbers, lines = store.numbers[firsts], store.lines[firsts].astype(np.int64)
    with reread(store, workers=1) as source:
        yield (
            source.stream,
            (
                (chunk, lines[slice(*numbers.searchsorted([examples.start, examples.stop]))])
                for each_own, chunks in source.run("Writing", list)
                for examples, chunk in zip(each_own, chunks, strict=True)
            ),
        )


def _by_hashes(store: Store, firsts: Array, stream: RecordStream) -> Chosen:
    """A store of release 0.1 has no checksums of its source, but has each record's hash."""
    names, owners, lines = store.places()
    owners, lines, hashes = owners[firsts], lines[firsts].astype(np.int64), store.hashes[firsts]
    for number, name in enumerate(store.manifest.sources):
        own = owners == (names.index(name) if name in names else -1)
        wanted = dict(zip(lines[own].tolist(), hashes[own].tolist(), strict=True))
        for chunk in stream.reading.take(number):
            chunk.raise_failure()
            records = stream.decoder.records(chunk, Log(chunk.file))
            found = [each for each in records if each.line in wanted]
            if any(wanted.pop(each.line, None) != each.hash() for each in found):
                raise changed_source(name)
            yield chunk, np.array([each.line for each in found], np.int64)
        if wanted:
            raise changed_source(name)
