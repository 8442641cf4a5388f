"""A first pass, for what depends on the whole input: a random sample, or a task's label names."""

from __future__ import annotations

import dataclasses
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from tokenloom.arrays import offsets_of
from tokenloom.building.workers import Workers
from tokenloom.log import Log
from tokenloom.options import Options
from tokenloom.reading.chunk import Chunk
from tokenloom.records.decoding import Decoder
from tokenloom.records.stream import RecordStream
from tokenloom.shuffling import key_of, permute
from tokenloom.tasks import Kind, Survey


@contextmanager
def surveyed(
    stream: RecordStream, chunks: Iterator[Chunk], kind: Kind, workers: Workers
) -> Iterator[tuple[Decoder, Iterator[Chunk]]]:
    """The decoder with its options settled, and the chunks from the start, with their samples."""
    decoder, options = stream.decoder, stream.decoder.options
    if not (kind.survey or options.limit):
        yield decoder, chunks
        return

    with tempfile.TemporaryFile() as spool:
        sizes: list[tuple[Chunk, int]] = []
        rereads = all(each.can_reread for each in stream.inputs)

        def first_pass() -> Iterator[Chunk]:
            for chunk in chunks:
                if not rereads:
                    sizes.append((dataclasses.replace(chunk, data=b""), spool.write(chunk.data)))
                yield chunk

        counts, seen = [], Counter[str]()
        looks = (workers.call(_look, decoder, chunk, kind.survey) for chunk in first_pass())
        for count, found in workers.in_order(looks):
            counts.append(count)
            seen.update(found)

        spool.seek(0)
        again = (dataclasses.replace(chunk, data=spool.read(size)) for chunk, size in sizes)
        if rereads:
            again = (chunk for each in stream.inputs for chunk in each.chunks(options))
        if kind.settle:
            decoder = dataclasses.replace(decoder, options=kind.settle(seen, options))
        yield decoder, _sampled(again, counts, options)


def _look(decoder: Decoder, chunk: Chunk, survey: Survey | None) -> tuple[int, Counter[str]]:
    records = list(decoder.records(chunk, Log(chunk.file)))
    return len(records), survey(records) if survey else Counter()


def _sampled(chunks: Iterator[Chunk], counts: list[int], options: Options) -> Iterator[Chunk]:
    """`counts` are each chunk's sound records, among all of which `limit` are drawn."""
    firsts = offsets_of(counts)
    if not options.limit or options.limit >= firsts[-1]:
        yield from chunks
        return
    drawn = np.sort(
        permute(np.arange(options.limit), int(firsts[-1]), key_of("sample", options.seed))
    )
    for chunk, first, last in zip(chunks, firsts, firsts[1:], strict=False):
        own = drawn[slice(*drawn.searchsorted([first, last]))] - first
        yield dataclasses.replace(chunk, sample=tuple(own.tolist()))
