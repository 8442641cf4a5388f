"""`check`: a build that writes nothing, and also looks for what would harm training."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Unpack

import numpy as np

from tokenloom.building.job import Encoded, Job, encode_chunks
from tokenloom.building.outcome import Outcome
from tokenloom.building.pipeline import open_pipeline
from tokenloom.building.places import file_and_line
from tokenloom.core import registry
from tokenloom.core.arrays import Array, offsets_of, repeats
from tokenloom.core.errors import Finding
from tokenloom.curation.decoded import DecodedRecord, Decoding
from tokenloom.curation.overlap import NONE, EvaluationSet
from tokenloom.curation.passes import Mapper, Rows
from tokenloom.curation.texts import Texts
from tokenloom.curation.tokenizer_mismatch import (
    MOST_EXAMPLES,
    MOST_TOKENS,
    Sample,
    can_differ,
    compare_with_transformers,
)
from tokenloom.reading.chunk import Chunk
from tokenloom.reading.sources import Source, resolve
from tokenloom.store.manifest import Receipt, Shard
from tokenloom.tasks import BuildOptions


@dataclass(frozen=True)
class _Inspected:
    """One shard: its receipt, and a few numbers for each sound record. Lines are places."""

    receipt: Receipt
    files: list[str]
    lines: Array
    identities: Array
    opposites: Array
    """For each record that passes a judgement: its line, and its two hashes."""
    overlap: Rows
    too_long: Array
    """The line of each example past `max_length`."""
    examples: int
    sample: list[Sample]


def check_source(
    source: Source,
    *,
    tokenizer: object,
    against: Source | None = None,
    ngram: int | None = None,
    **options: Unpack[BuildOptions],
) -> Outcome:
    """What `tokenloom.check` does for data, and for each source of a recipe."""
    settings = registry.build_options(options, tokenizer)
    inputs = resolve(source)
    held_out = None if against is None else EvaluationSet(against, settings, ngram)
    with open_pipeline(inputs, tokenizer, settings, None) as pipeline:
        totals = pipeline.totals
        match = None
        if held_out:
            held_out.restrict_to(pipeline.job.decoder.spec)
            totals.findings.extend(held_out.findings)
            match = held_out.start(pipeline.share)
        # An object is taken as it is, so only files can be read in two ways.
        compares = isinstance(tokenizer, str | os.PathLike) and can_differ(pipeline.tokenizer)
        wanted = MOST_EXAMPLES if compares else 0
        sample: list[Sample] = []
        work = partial(_inspect, pipeline.job, match, wanted)
        files, lines, hashes, opposites = [], [], [], []
        long, examples, first_long = 0, 0, None
        for part in pipeline.collect("Checking", work, lambda part: part.receipt):
            files.append(part.files)
            lines.append(part.lines)
            sample += part.sample[: wanted - len(sample)]
            hashes.append(part.identities)
            opposites.append(part.opposites)
            if held_out:
                held_out.add(part.overlap)
                totals.findings.extend(_overlaps(part, held_out))
            long, examples = long + len(part.too_long), examples + part.examples
            if len(part.too_long):
                first_long = first_long or file_and_line(part.files, part.too_long[0])
        totals.findings.extend(held_out.broad_matches() if held_out else ())
        totals.findings.extend(_duplicates(files, lines, hashes))
        totals.findings.extend(_reversals(files, opposites))
        if first_long:
            share = f"{long:,} of {examples:,} examples ({long / examples:.1%})"
            message = f"{share} are longer than {pipeline.encoder.options['max_length']:,} tokens"
            totals.findings.extend(
                [Finding("warning", "past-max-length", *first_long, message, long)]
            )
        totals.findings.extend(compare_with_transformers(pipeline.tokenizer, sample))
        totals.conclude()
        return Outcome(totals.summary, pipeline.stream.detected, totals.findings, totals.complete)


def _inspect(
    job: Job, match: Mapper | None, sampled: int, chunks: list[Chunk], number: int
) -> _Inspected:
    """The first `sampled` shards each give as many examples as that."""
    encoder = job.encoder()
    encoded = encode_chunks(job, encoder, chunks)
    records, limit = encoded.records, encoder.options["max_length"]
    files, lines, whole = encoded.files, records.lines, encoded.examples
    if inspect := job.decoder.spec.inspect:
        for record, line in zip(records, lines.tolist(), strict=True):
            for code, message in inspect(record):
                encoded.log.add("warning", code, line, message)
    judged = zip(records, lines.tolist(), strict=True) if whole.schema.with_role("side") else ()
    judgements = [(line, *own) for record, line in judged if (own := record.opposites())]
    too_long = lines[whole.records[whole.sizes > (limit or np.inf)]]
    return _Inspected(
        encoded.fitted(encoder).receipt(encoder, Shard("", files[0], 0)),
        files,
        lines,
        records.identities,
        np.array(judgements, np.uint64).reshape(-1, 3),
        match(_texts(job, encoded)) if match else {},
        too_long,
        len(whole),
        [
            (*file_and_line(files, lines[whole.records[row]]), whole.ids[row][:MOST_TOKENS])
            for row in range(min(len(whole), sampled * (number < sampled)))
        ],
    )


def _texts(job: Job, encoded: Encoded) -> Texts:
    """Of each sound record. One that gives no example has no tokens to decode."""
    records, examples = list(encoded.records), encoded.examples
    if job.decoder.spec.words_in is None:
        records = [DecodedRecord([], "", own, 0) for own in encoded.records.hashes.tolist()]
    elif job.decoder.spec.words_in == "tokens":
        groups = np.flatnonzero(np.diff(examples.records, prepend=-1, append=-1))
        owners = examples.records[groups[:-1]]
        hashes = encoded.records.hashes[owners]
        decoded = Decoding().records(job.encoder().tokenizer, examples, groups, hashes)
        for number, record in zip(owners.tolist(), decoded, strict=True):
            records[number] = record
    return Texts(records, encoded.records.lines)


def _overlaps(part: _Inspected, held_out: EvaluationSet) -> Iterator[Finding]:
    matches = part.overlap["matches"]
    for row in np.flatnonzero(matches != NONE):
        place = "{}:{}".format(*held_out.places[matches[row]])
        message = f"it is also in the evaluation set, at {place}\nScores there would be too good."
        file, line = file_and_line(part.files, part.lines[row])
        yield Finding("warning", "evaluation-overlap", file, line, message)


def _duplicates(
    files: list[list[str]], lines: list[Array], hashes: list[Array]
) -> Iterator[Finding]:
    starts, every_line = offsets_of([len(each) for each in lines]), np.concatenate(lines)

    def place(record: int) -> tuple[str, int]:
        return file_and_line(files[starts.searchsorted(record, "right") - 1], every_line[record])

    for record, first in zip(*repeats(np.concatenate(hashes)), strict=True):
        file, line = place(first)
        yield Finding(
            "warning", "duplicate", *place(record), f"an exact duplicate of {file}:{line}"
        )


def _reversals(files: list[list[str]], opposites: list[Array]) -> Iterator[Finding]:
    every = np.concatenate(opposites)
    owners = np.repeat(np.arange(len(files)), [len(each) for each in opposites])
    places: dict[int, str] = {}
    for number in np.flatnonzero(np.isin(every[:, 1], every[:, 2])):
        place, own, opposite = every[number].tolist()
        file, line = file_and_line(files[owners[number]], place)
        if own != opposite and opposite in places:
            message = f"it also appears reversed, at {places[opposite]}\nThey cancel out. Keep one."
            yield Finding("warning", "reversed", file, line, message)
        places.setdefault(own, f"{file}:{line}")
