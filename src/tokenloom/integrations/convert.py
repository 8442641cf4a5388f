"""`convert`: records to a file in another dialect."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from tokenloom.audio import headers
from tokenloom.building.totals import Outcome, Spool
from tokenloom.errors import BadRecord, DataError, UsageError
from tokenloom.integrations.nemo_tar import tar_shards
from tokenloom.log import Log
from tokenloom.options import Options, check_names
from tokenloom.reading.paths import container_of
from tokenloom.reading.sources import Source, resolve
from tokenloom.records.stream import RecordStream
from tokenloom.records.types import Record
from tokenloom.records.writing import WRITERS, as_row
from tokenloom.store.writing import replacing

_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}


def convert(
    source: Source, *, to: str, out: str | os.PathLike[str], shard_size: int = 100, **options: Any
) -> Outcome:
    """Write a source's records as JSON Lines in the dialect `to`, or as an array if `out` is .json.

    "nemo-tar" writes a folder of shards instead, each of `shard_size` conversations. The options
    are those of `build` that concern reading, and `on_error`.
    """
    check_names([to], [*WRITERS, "nemo-tar"], "format")
    settings, inputs, path = Options.from_keywords(options), resolve(source), Path(out).expanduser()
    names = [*(each.name for each in inputs), *(settings.target or ())]
    if path.exists() and any(os.path.exists(name) and path.samefile(name) for name in names):
        raise UsageError(f"{out} is one of the inputs, which are never written to.")
    stream = RecordStream.start(inputs, settings)
    counts: Counter[str] = Counter()
    findings = Spool()
    with tar_shards(path, shard_size) if to == "nemo-tar" else _json_file(path, to) as write:
        for chunk in stream.chunks:
            if stream.task == "speech":
                chunk = stream.decoder.resolve(chunk, headers.resolve)
            for record in stream.decoder.resolved(chunk, log := Log(chunk.file)):
                try:
                    write(record)
                    counts["written"] += 1
                except BadRecord as reason:
                    log.reject(record.line, reason)
            counts.update(log.counts)
            findings.extend(log.findings)
        summary = {name: counts[name] for name in ("records", "rejected", "filtered", "written")}
        if counts["rejected"] and settings.on_error == "fail":
            raise DataError.rejecting(summary, findings)
    return Outcome(summary, stream.detected, findings)


@contextmanager
def _json_file(path: Path, dialect: str) -> Iterator[Callable[[Record], None]]:
    if container_of(path.name) not in ("json", None) or path.suffix in (".bz2", ".xz"):
        raise UsageError(
            f"That writes JSON. End {path} in .jsonl or .json, then .gz or .zst or neither."
        )
    as_array = ".json" in [suffix.lower() for suffix in path.suffixes[-2:]]
    separators = chain([b""], repeat(b",\n" if as_array else b"\n"))
    with (
        replacing(path) as partial,
        pa.output_stream(partial, _COMPRESSIONS.get(path.suffix), 1 << 20) as file,
    ):

        def write(record: Record) -> None:
            line = msgspec.json.encode(as_row(record, dialect))
            file.write(next(separators) + line)

        file.write(b"[\n" if as_array else b"")
        yield write
        file.write(b"\n]\n" if as_array else b"\n")
