"""The work on one shard. It is the same in a build and a check, here and in a worker."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from tokenloom.building.encoder import Encoder, RecordList, Records
from tokenloom.building.keeping import with_kept
from tokenloom.building.places import CHUNK, join_logs, located
from tokenloom.building.slowness import report_slowness
from tokenloom.building.unknown_tokens import count_unknown
from tokenloom.building.workers import Shared
from tokenloom.core.arrays import Array, offsets_of
from tokenloom.core.errors import Filtered, UsageError
from tokenloom.core.examples import Examples
from tokenloom.core.log import HAS_FIELD, Log
from tokenloom.core.overflow import fit
from tokenloom.core.records import Record
from tokenloom.core.schema import Schema
from tokenloom.reading.chunk import Chunk
from tokenloom.records.decoding import Decoder
from tokenloom.store.manifest import Receipt, Shard
from tokenloom.tokenizers.files import TokenizerFiles
from tokenloom.tokenizers.loading import load_tokenizer

# Small enough that a batch's texts, ids and masks stay in the processor's cache.
_BATCH_BYTES = 1 << 19
ENCODERS: dict[str, Encoder] = {}
"""This process's, by their jobs' tickets. A forked worker inherits them."""


@dataclass(frozen=True)
class Job:
    """All that a process needs to work on any shard. It is small, since it travels with each.

    Attributes:
        identity: A hash of all that decides a shard, apart from its chunks.
        ticket: Differs for each run.
        size: About how many bytes the input has.
    """

    identity: str
    ticket: str
    decoder: Decoder
    tokenizer_name: str
    tokenizer_files: Shared
    vocabulary_size: int
    size: float

    def encoder(self) -> Encoder:
        """Made once in each process, unless it was inherited."""
        if self.ticket not in ENCODERS:
            ENCODERS.clear()  # A cluster's worker may outlive many builds.
            files = TokenizerFiles(self.tokenizer_name, self.tokenizer_files())
            tokenizer = load_tokenizer(files, self.decoder.specs.values())
            ENCODERS[self.ticket] = self.decoder.spec.encoder(tokenizer, self.decoder.options)
        (encoder := ENCODERS[self.ticket]).expect(self.size)
        return encoder


@dataclass(frozen=True)
class Encoded:
    """A shard's sound records, and their examples. Their lines, and the log's, are places."""

    files: list[str]
    counts: list[int]
    """Each chunk's file, and its count of those records."""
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
        return dataclasses.replace(self, examples=fitted)

    def without(self, repeats: list[int]) -> Encoded:
        if not repeats:
            return self
        message = "repeats left out by --dedupe: {count}"
        self.log.filter("repeat", self.records.lines[repeats], message)
        kept = self.examples.keep(~np.isin(self.examples.records, repeats))
        return dataclasses.replace(self, examples=kept)

    def receipt(self, encoder: Encoder, shard: Shard) -> Receipt:
        count_unknown(encoder, self.examples, self.records.lines, self.log)
        counts = dict(sorted(self.log.counts.items()))
        counts |= {"examples": len(self.examples), "tokens": len(self.examples.ids.values)}
        counts |= {"targets": int(self.targets.sum())}
        findings = sorted(self.log.findings, key=lambda finding: finding.line or 0)
        tallies = sorted(self.log.tallies, key=lambda tally: (tally.line or 0) // CHUNK)
        tallies, findings = (
            [located(self.files, each) for each in own] for own in (tallies, findings)
        )
        return Receipt(shard, encoder.tokenizer.engine_name, counts, tallies, findings)


@dataclass(frozen=True)
class _Joined:
    """The records of several chunks, each in its task's own form."""

    parts: list[Records]

    @cached_property
    def lines(self) -> Array:
        return np.concatenate([each.lines + CHUNK * n for n, each in enumerate(self.parts)])

    @cached_property
    def hashes(self) -> Array:
        return np.concatenate([each.hashes for each in self.parts])

    @cached_property
    def identities(self) -> Array:
        return np.concatenate([each.identities for each in self.parts])

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def __iter__(self) -> Iterator[Record]:
        return chain.from_iterable(self.parts)


def encode_chunks(job: Job, encoder: Encoder, chunks: list[Chunk]) -> Encoded:
    decoder, logs = job.decoder, [chunk.log() for chunk in chunks]
    parts = [decoder.spec.read(decoder, *each) for each in zip(chunks, logs, strict=True)]
    counts, sizes = list(map(len, parts)), [len(chunk.data) for chunk in chunks]
    firsts = offsets_of(counts).tolist()
    records: Records
    # An outside task may make something of a record's line, so it is never given a place.
    if isinstance(parts[0], RecordList) and decoder.spec not in decoder.outside:
        for number, own in enumerate(parts[1:], 1):
            for record in own:
                record.line += number * CHUNK
        records, log = RecordList(chain.from_iterable(parts)), join_logs(logs)
        examples = _encode(encoder, records, sum(sizes), log)
    else:
        each_own = zip(parts, sizes, logs, firsts, strict=False)
        examples = Examples.concatenate([_encode(encoder, *own) for own in each_own])
        records, log = _Joined(parts), join_logs(logs)
    log.counts.update(HAS_FIELD + each.name for each in examples.schema if each.is_optional)
    examples.unlabel_first_tokens()
    if names := decoder.options["keep"]:
        examples = with_kept(examples, records.lines, chunks, names, log)
    log.counts["encoded"] += len(examples.ids.values)
    report_slowness(encoder, sum(sizes), chunks[0].first_line, log)
    repeats = [
        first + n for chunk, first in zip(chunks, firsts, strict=False) for n in chunk.repeats
    ]
    return Encoded([each.file for each in chunks], counts, records, examples, log).without(repeats)


def _encode(encoder: Encoder, records: Records, size: int, log: Log, first: int = 0) -> Examples:
    """`size` is the records' bytes, and `first` the number to give the first of them."""
    batches: list[tuple[int, object]] = [(0, records)]
    if isinstance(records, RecordList):
        step = max(1, log.counts["records"] * _BATCH_BYTES // max(size, 1))
        batches = [(at, records[at : at + step]) for at in range(0, len(records), step)]
    parts = []
    for start, batch in batches:
        part = _with_schema(encoder.encode(batch, log), encoder)
        parts.append(dataclasses.replace(part, records=part.records + (first + start)))
    return Examples.concatenate(parts)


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


def kept_records(job: Job, chunks: list[Chunk]) -> tuple[list[int], Array, Array]:
    """How many sound records each chunk has, which of all give examples, and their identities."""
    encoder = job.encoder()
    encoded = encode_chunks(job, encoder, chunks).fitted(encoder)
    kept = np.flatnonzero(np.bincount(encoded.examples.records))
    return encoded.counts, kept, encoded.records.identities[kept]
