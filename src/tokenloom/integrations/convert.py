"""`convert`: records to a file in another dialect."""

from __future__ import annotations

import os
from collections import Counter
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from tokenloom.building.totals import Outcome, Spool
from tokenloom.errors import BadRecord, DataError, UsageError
from tokenloom.log import Log
from tokenloom.options import Options, check_names
from tokenloom.reading.paths import container_of
from tokenloom.reading.sources import Source, resolve
from tokenloom.records.stream import RecordStream
from tokenloom.records.writing import WRITERS, as_row
from tokenloom.store.writing import replacing

_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}


def convert(source: Source, *, to: str, out: str | os.PathLike[str], **options: Any) -> Outcome:
    """Write a source's records as JSON Lines in the dialect `to`, or as an array if `out` is .json.

    The options are those of `build` that concern reading, and `on_error`.
    """
    check_names([to], WRITERS, "dialect")
    settings, inputs, path = Options.from_keywords(options), resolve(source), Path(out).expanduser()
    if path.exists() and any(
        os.path.exists(each.name) and path.samefile(each.name) for each in inputs
    ):
        raise UsageError(f"{out} is one of the inputs, which are never written to.")
    if container_of(path.name) not in ("json", None) or path.suffix in (".bz2", ".xz"):
        raise UsageError(
            f"convert writes JSON. End {out} in .jsonl or .json, and perhaps .gz or .zst."
        )
    stream = RecordStream.start(inputs, settings)
    counts: Counter[str] = Counter()
    findings = Spool()
    as_array = ".json" in [suffix.lower() for suffix in path.suffixes[-2:]]
    with (
        replacing(path) as partial,
        pa.output_stream(partial, _COMPRESSIONS.get(path.suffix), 1 << 20) as file,
    ):
        file.write(b"[\n" if as_array else b"")
        for chunk in stream.chunks:
            for record in stream.decoder.records(chunk, log := Log(chunk.file)):
                try:
                    line = msgspec.json.encode(as_row(record, to))
                except BadRecord as reason:
                    log.reject(record.line, reason)
                    continue
                file.write(
                    (b",\n" if counts["written"] else b"") + line if as_array else line + b"\n"
                )
                counts["written"] += 1
            counts.update(log.counts)
            findings.extend(log.findings)
        file.write(b"\n]\n" if as_array else b"")
        summary = {name: counts[name] for name in ("records", "rejected", "filtered", "written")}
        if counts["rejected"] and settings.on_error == "fail":
            raise DataError.rejecting(summary, findings)
    return Outcome(summary, stream.detected, findings)
