"""`convert`: records to a file in another dialect."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, repeat
from pathlib import Path
from typing import IO, Any

import msgspec
import pyarrow as pa

from tokenloom.audio import headers
from tokenloom.building.totals import Outcome, Spool
from tokenloom.errors import BadRecord, DataError, UsageError
from tokenloom.integrations.conll_file import patched_conll, plain_conll
from tokenloom.integrations.correcting import Correcting
from tokenloom.integrations.nemo_tar import tar_shards
from tokenloom.log import UNREAD_FILES
from tokenloom.options import Options, check_names
from tokenloom.reading.paths import container_of
from tokenloom.reading.sources import Source, resolve
from tokenloom.records.corrections import Corrections
from tokenloom.records.stream import RecordStream
from tokenloom.records.types import Record
from tokenloom.records.unread import summed
from tokenloom.records.writing import WRITERS, as_row
from tokenloom.store.files import local_path, replacing

_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}
FORMATS = (*WRITERS, "jsonl", "conll", "nemo-tar")
Write = Callable[[Record], None]


def convert(
    source: Source | None = None,
    *,
    to: str,
    out: str | os.PathLike[str],
    shard_size: int = 100,
    corrections: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Outcome:
    """Write a source's records as JSON Lines in the dialect `to`, or as an array if `out` is .json.

    "conll" writes tagged sentences, and "nemo-tar" a folder of shards, each of `shard_size`
    conversations. `corrections` is a file that the explorer wrote, which also names the source.
    The options are those of `build` that concern reading, and `on_error`.
    """
    check_names([to], FORMATS, "format")
    stated = Corrections.read(corrections) if corrections else Corrections(corrections=[])
    if source is None and not stated.sources:
        raise UsageError("Name the files to convert, or corrections that name them.")
    given = {name: value for name, value in options.items() if value is not None}
    settings, path = Options.from_keywords(stated.options | given), local_path(out)
    settings.require_reading_only("convert")
    inputs = resolve(list(stated.sources.values()) if source is None else source)
    names = [each.name for each in inputs]
    guarded = [*names, *(settings.target or ()), *stated.sources.values(), corrections or ""]
    if path.exists() and any(os.path.exists(name) and path.samefile(name) for name in guarded):
        raise UsageError(f"{out} is one of the inputs, which are never written to.")
    stream = RecordStream.start(inputs, settings)
    correct = Correcting(stated, names, settings.tag_scheme or "iob2")
    counts: Counter[str] = Counter()
    findings, tallies = Spool(), []
    with _writer(stream, to, path, shard_size) as write:
        for chunk in stream.chunks:
            if stream.task == "speech":
                chunk = stream.decoder.resolve(chunk, headers.resolve)
            for record in stream.decoder.resolved(chunk, log := chunk.log()):
                try:
                    write(correct(record, log))
                    counts["written"] += 1
                except BadRecord as reason:
                    log.reject(record.line, reason)
            counts.update(log.counts)
            findings.extend(log.findings)
            tallies += log.tallies
        findings.extend(summed(tallies, stream.task))
        findings.extend(stale := list(correct.unapplied()))
        summary = {name: counts[name] for name in ("records", "rejected", "filtered", "written")}
        summary |= {"corrected": correct.applied} if corrections else {}
        if counts[UNREAD_FILES]:
            raise DataError.incomplete(summary, findings)
        if counts["rejected"] and settings.on_error == "fail":
            raise DataError.rejecting(summary, findings)
        if stale and settings.on_error == "fail":
            raise DataError(
                "Some corrections do not apply, so nothing was written.", findings, summary
            )
    return Outcome(summary, stream.detected, findings)


@contextmanager
def _writer(stream: RecordStream, to: str, path: Path, shard_size: int) -> Iterator[Write]:
    if to == "nemo-tar":
        with tar_shards(path, shard_size) as write:
            yield write
        return
    named, first = container_of(path.name), stream.inputs[0]
    fitting, endings = (
        (("conll", "text", "tsv"), ".conll") if to == "conll" else (("json",), ".jsonl or .json")
    )
    if named not in (*fitting, None) or path.suffix in (".bz2", ".xz"):
        kind = "CoNLL" if to == "conll" else "JSON"
        raise UsageError(
            f"That writes {kind}. End {path} in {endings}, then .gz or .zst or neither."
        )
    with (
        replacing(path) as partial,
        pa.output_stream(partial, _COMPRESSIONS.get(path.suffix), 1 << 20) as file,
    ):
        if to != "conll":
            writing = _json_rows(file, to, ".json" in map(str.lower, path.suffixes[-2:]))
        elif len(stream.inputs) == 1 and first.format == "CoNLL" and first.can_reread:
            writing = patched_conll(file, first.name, stream.decoder.options)
        else:
            writing = plain_conll(file)
        with writing as write:
            yield write


@contextmanager
def _json_rows(file: IO[bytes], dialect: str, as_array: bool) -> Iterator[Write]:
    separators = chain([b""], repeat(b",\n" if as_array else b"\n"))

    def write(record: Record) -> None:
        line = msgspec.json.encode(as_row(record, dialect))
        file.write(next(separators) + line)

    file.write(b"[\n" if as_array else b"")
    yield write
    file.write(b"\n]\n" if as_array else b"\n")
