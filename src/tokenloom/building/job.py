"""The work on one chunk. It is the same in a build and a check, here and in a worker."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np

from tokenloom.building.encoder import Encoder, RecordList, Records
from tokenloom.building.unknown import count_unknown
from tokenloom.core.arrays import Array
from tokenloom.core.errors import Filtered, UsageError
from tokenloom.core.examples import Examples
from tokenloom.core.log import HAS_FIELD, Log
from tokenloom.core.overflow import fit
from tokenloom.core.schema import Schema
from tokenloom.core.spec import TaskSpec
from tokenloom.reading.chunk import Chunk
from tokenloom.records.decoding import Decoder
from tokenloom.store.files import checksum
from tokenloom.store.folders import Folder
from tokenloom.store.manifest import Receipt, Shard, receipt_file
from tokenloom.store.shard import encode_shard, index_size, index_start
from tokenloom.store.writing import shard_file
from tokenloom.tokenizers.files import TokenizerFiles
from tokenloom.tokenizers.loading import load_tokenizer

# Small enough that a batch's texts, ids and masks stay in the processor's cache.
_BATCH_BYTES = 1 << 19


@dataclass(frozen=True)
class Job:
    """All that a process needs to work on any chunk. It is small, since it travels with each."""

    identity: str
    decoder: Decoder
    tokenizer_files: Callable[[], TokenizerFiles]
    vocabulary_size: int

    @property
    def spec(self) -> TaskSpec:
        return self.decoder.specs[str(self.decoder.options["task"])]

    def make_encoder(self) -> Encoder:
        tokenizer = load_tokenizer(self.tokenizer_files(), self.decoder.specs.values())
        encoder: Encoder = self.spec.encoder(tokenizer, self.decoder.options)
        return encoder


@dataclass(frozen=True)
class Encoded:
    """A chunk's sound records, and their examples."""

    records: Records
    examples: Examples
    log: Log

    @cached_property
    def targets(self) -> Array:
        return self.examples.targets

    def fitted(self, encoder: Encoder) -> Encoded:
        """The same with `max_length` applied, and what that costs in the log."""
        examples, limit = self.examples, encoder.options["max_length"]
        if not limit or examples.sizes.max(initial=0) <= limit:
            return self
        sizes = examples.sizes
        if examples.schema.with_role("side"):  # One side means nothing without the other.
            sizes = np.where(
                np.isin(examples.records, examples.records[sizes > limit]), limit + 1, sizes
            )
        pieces = fit(encoder.fit, sizes, self.targets, limit, examples.replies)
        if encoder.fit == "whole":
            fitted = examples.keep(sizes <= limit)
        else:
            rows, starts = pieces.locate(np.arange(len(pieces)))
            fitted = examples.cut(
                rows, starts, np.minimum(pieces.lengths, examples.ids.lengths[rows])
            )
        count = len(self.records)
        before = np.bincount(examples.records, self.targets, count).astype(int)
        after = np.bincount(fitted.records, pieces.targets, count).astype(int)
        had, has = (np.bincount(each.records, minlength=count) > 0 for each in (examples, fitted))
        for number in np.flatnonzero(had & ~has):
            reason = Filtered("too-long", f"left out: it does not fit in {limit:,} tokens")
            self.log.reject(int(self.records.lines[number]), reason)
        for number in np.flatnonzero(has & (after < before)):
            lost = f"{before[number] - after[number]:,} of its {before[number]:,} labels"
            message = f"cut to fit {limit:,} tokens, losing {lost}"
            self.log.add("note", "shortened", int(self.records.lines[number]), message)
        return Encoded(self.records, fitted, self.log)

    def without(self, repeats: tuple[int, ...]) -> Encoded:
        if not repeats:
            return self
        message = "repeats left out by --dedupe: {count}"
        self.log.filter("repeat", self.records.lines[list(repeats)], message)
        kept = self.examples.keep(~np.isin(self.examples.records, repeats))
        return Encoded(self.records, kept, self.log)

    def receipt(self, encoder: Encoder, shard: Shard) -> Receipt:
        count_unknown(encoder, self.examples, self.records.lines, self.log)
        counts = dict(sorted(self.log.counts.items()))
        counts |= {"examples": len(self.examples), "tokens": len(self.examples.ids.values)}
        counts |= {"targets": int(self.targets.sum())}
        findings = sorted(self.log.findings, key=lambda finding: finding.line or 0)
        return Receipt(shard, encoder.tokenizer.engine_name, counts, self.log.tallies, findings)


def encode_chunk(job: Job, encoder: Encoder, chunk: Chunk) -> Encoded:
    log = chunk.log()
    records = job.spec.read(job.decoder, chunk, log)
    if isinstance(records, RecordList):
        step = max(1, log.counts["records"] * _BATCH_BYTES // max(len(chunk.data), 1))
        parts = []
        for start in range(0, len(records), step):
            parts.append(
                part := _with_schema(encoder.encode(records[start : start + step], log), encoder)
            )
            np.add(part.records, start, out=part.records)
        examples = Examples.concatenate(parts)
    else:
        examples = _with_schema(encoder.encode(records, log), encoder)
    log.counts.update(HAS_FIELD + each.name for each in examples.schema if each.is_optional)
    examples.unlabel_first_tokens()
    log.counts["encoded"] += len(examples.ids.values)
    return Encoded(records, examples, log).without(chunk.repeats)


def _with_schema(examples: Examples, encoder: Encoder) -> Examples:
    if not len(examples):
        return Examples.from_lists([], [], [])
    fields = [
        each for each in encoder.fields if each.name in examples.columns or not each.is_optional
    ]
    declared = {each.name: each.type for each in fields}
    if (given := {name: str(column.type) for name, column in examples.columns.items()}) != declared:
        raise UsageError(
            f"{type(encoder).__name__} declares the fields {declared}, and gives {given}."
        )
    schema = Schema(tuple(fields))
    for each in schema.at("token"):
        if not np.array_equal(examples.columns[each.name].value_lengths(), examples.ids.lengths):
            raise UsageError(f"The field {each.name} must have a value for each token.")
    return dataclasses.replace(examples, schema=schema)


def kept_records(job: Job, encoder: Encoder, chunk: Chunk) -> tuple[int, Array, Array]:
    """How many sound records a chunk has, which of them give examples, and their identities."""
    encoded = encode_chunk(job, encoder, chunk).fitted(encoder)
    kept = np.flatnonzero(np.bincount(encoded.examples.records))
    return len(encoded.records), kept, encoded.records.identities[kept]


def build_shard(
    job: Job, encoder: Encoder, chunk: Chunk, folder: Folder, number: int, key: str
) -> Receipt:
    encoded = encode_chunk(job, encoder, chunk).fitted(encoder)
    examples = encoded.examples
    shard = Shard(key, chunk.file, len(examples))
    if shard.examples:
        hashes, lines = (
            encoded.records.hashes[examples.records],
            encoded.records.lines[examples.records],
        )
        buffer, content = encode_shard(
            examples,
            encoded.targets,
            hashes,
            lines,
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
    receipt = encoded.receipt(encoder, shard)
    folder.write(receipt_file(key), msgspec.json.encode(receipt))
    return receipt
