"""Making one shard, or finding that an earlier build has."""

from __future__ import annotations

from collections.abc import Mapping

import msgspec
import numpy as np
from xxhash import xxh3_128_hexdigest

from tokenloom.building.job import Encoded, Job, encode_chunks
from tokenloom.building.places import CHUNK
from tokenloom.building.stages import origin_of
from tokenloom.building.workers import SharedValue
from tokenloom.core.arrays import Array
from tokenloom.reading.chunk import Chunk
from tokenloom.store.files import checksum
from tokenloom.store.folders import Folder
from tokenloom.store.leftovers import Leftovers
from tokenloom.store.manifest import Receipt, Shard, receipt_file, shard_file
from tokenloom.store.shard import encode_shard, index_size, index_start


def leftovers_in(files: Mapping[str, bytes]) -> Leftovers:
    return msgspec.json.decode(files["leftovers"], type=Leftovers)


def build_shard(
    job: Job, folder: Folder, leftovers: SharedValue[Leftovers], chunks: list[Chunk], number: int
) -> Receipt:
    key = xxh3_128_hexdigest(b"".join([chunk.digest(job.identity) for chunk in chunks]))
    if receipt := leftovers.get().finished(folder, number, key):
        return receipt
    encoder = job.encoder()
    encoded = encode_chunks(job, encoder, chunks).fitted(encoder)
    examples = encoded.examples
    places = encoded.records.lines[examples.records]
    checksums = [chunk.checksum() for chunk in chunks]
    shard = _entry(key, origin_of(checksums), encoded, places // CHUNK)
    if shard.examples:
        hashes = encoded.records.hashes[examples.records]
        buffer, content = encode_shard(
            examples,
            encoded.targets,
            hashes,
            places % CHUNK,
            job.vocabulary_size,
            encoder.digests(examples, hashes),
        )
        data = memoryview(buffer).cast("B")
        folder.write(shard_file(number, key), data)
        start = index_start(data)
        index = start, checksum(data[start : start + index_size(shard.examples)])
        shard = msgspec.structs.replace(
            shard, bytes=len(data), checksum=checksum(data), content=content, index=index
        )
    receipt = msgspec.structs.replace(encoded.receipt(encoder, shard), checksums=checksums)
    folder.write(receipt_file(key), msgspec.json.encode(receipt))
    return receipt


def _entry(key: str, origin: str, encoded: Encoded, chunks: Array) -> Shard:
    """`chunks` has the number of each example's."""
    files = encoded.files
    if len(files) == 1:
        return Shard(key, files[0], len(chunks), origin=origin)
    counts = np.bincount(chunks, minlength=len(files)).tolist()
    shared_by = list(zip(files, counts, strict=True))
    return Shard(key, files[0], len(chunks), shared_by=shared_by, origin=origin)
