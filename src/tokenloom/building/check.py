"""`check`: a build that writes nothing, and also looks for what would harm training."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

import numpy as np
from xxhash import xxh3_64_intdigest

from tokenloom.building.job import Job, encode_chunks
from tokenloom.building.pipeline import open_pipeline
from tokenloom.building.places import file_and_line
from tokenloom.building.second_opinion import (
    MOST_EXAMPLES,
    MOST_TOKENS,
    Sample,
    can_differ,
    compare_with_transformers,
)
from tokenloom.building.totals import Outcome
from tokenloom.core import registry
from tokenloom.core.arrays import Array, Ragged, offsets_of
from tokenloom.core.errors import Finding
from tokenloom.core.log import Log
from tokenloom.core.options import Options
from tokenloom.core.records import Record
from tokenloom.reading.chunk import Chunk
from tokenloom.reading.sources import Source, resolve
from tokenloom.records.stream import RecordStream
from tokenloom.store.manifest import Receipt, Shard
from tokenloom.tasks import BuildOptions

_DISTINCTIVE_WORDS = 8


@dataclass(frozen=True)
class _Inspected:
    """One shard: its receipt, and a few numbers for each sound record. Lines are places."""

    receipt: Receipt
    files: list[str]
    lines: Array
    identities: Array
    opposites: Array
    """For each record that passes a judgement: its line, and its two hashes."""
    questions: Ragged
    too_long: Array
    """The line of each example past `max_length`."""
    examples: int
    sample: list[Sample]


def check_source(
    source: Source,
    *,
    tokenizer: object,
    against: Source | None = None,
    **options: Unpack[BuildOptions],
) -> Outcome:
    """What `tokenloom.check` does for data, and for each source of a recipe."""
    settings = registry.build_options(options, tokenizer)
    inputs = resolve(source)
    held_out, unread = _questions_of(against, settings) if against is not None else ({}, [])
    with open_pipeline(inputs, tokenizer, settings, None) as pipeline:
        totals = pipeline.totals
        totals.findings.extend(unread)
        # An object is taken as it is, so only files can be read in two ways.
        compares = isinstance(tokenizer, str | os.PathLike) and can_differ(pipeline.tokenizer)
        wanted = MOST_EXAMPLES if compares else 0
        sample: list[Sample] = []
        work = partial(_inspect, pipeline.job, bool(held_out), wanted)
        files, lines, hashes, opposites = [], [], [], []
        long, examples, first_long = 0, 0, None
        for part in pipeline.collect("Checking", work, lambda part: part.receipt):
            files.append(part.files)
            lines.append(part.lines)
            sample += part.sample[: wanted - len(sample)]
            hashes.append(part.identities)
            opposites.append(part.opposites)
            totals.findings.extend(_overlaps(part, held_out))
            long, examples = long + len(part.too_long), examples + part.examples
            if len(part.too_long):
                first_long = first_long or file_and_line(part.files, part.too_long[0])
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
    job: Job, with_questions: bool, sampled: int, chunks: list[Chunk], number: int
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
        Ragged.from_lists(
            [question_keys(record) for record in records if with_questions], np.uint64
        ),
        too_long,
        len(whole),
        [
            (*file_and_line(files, lines[whole.records[row]]), whole.ids[row][:MOST_TOKENS])
            for row in range(min(len(whole), sampled * (number < sampled)))
        ],
    )


def _questions_of(source: Source, options: Options) -> tuple[dict[int, str], list[Finding]]:
    """Where each question of an evaluation set is first asked, and what could not be read."""
    changes: Any = {"task": None}
    for spec in registry.specs().values():
        changes |= spec.evaluation_options
    stream = RecordStream.start(resolve(source), options | changes)
    places: dict[int, str] = {}
    unread = []
    for chunk in stream.chunks:
        chunk.raise_failure()
        for record in stream.decoder.records(chunk, log := Log(chunk.file)):
            for key in question_keys(record):
                places.setdefault(key, f"{record.file}:{record.line}")
        unread += [
            dataclasses.replace(f, level="warning") for f in log.findings if f.level == "error"
        ]
    return places, unread


def question_keys(record: Record) -> list[int]:
    """Hashes that two records share if they ask the same thing, whatever the case and spacing.

    One is of all that the user says, and one is of each user turn that is too long to be common.
    """
    turns = [text.casefold().split() for text in record.questions()]
    whole = [word for turn in turns for word in turn]
    if not whole:
        return [record.hash()]
    stretches = [whole, *(turn for turn in turns if len(turn) >= _DISTINCTIVE_WORDS)]
    return list(dict.fromkeys(xxh3_64_intdigest(" ".join(words).encode()) for words in stretches))


def _overlaps(part: _Inspected, held_out: dict[int, str]) -> Iterator[Finding]:
    for row in range(len(part.questions)):
        if place := next(filter(None, map(held_out.get, part.questions[row].tolist())), None):
            message = (
                f"it is also in the evaluation set, at {place}\nScores there would be too good."
            )
            file, line = file_and_line(part.files, part.lines[row])
            yield Finding("warning", "evaluation-overlap", file, line, message)


def _duplicates(
    files: list[list[str]], lines: list[Array], hashes: list[Array]
) -> Iterator[Finding]:
    starts, every_line = offsets_of([len(each) for each in lines]), np.concatenate(lines)
    _, firsts, groups = np.unique(np.concatenate(hashes), return_index=True, return_inverse=True)

    def place(record: int) -> tuple[str, int]:
        return file_and_line(files[starts.searchsorted(record, "right") - 1], every_line[record])

    for record in np.flatnonzero(firsts[groups] != np.arange(len(groups))):
        file, line = place(firsts[groups[record]])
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
