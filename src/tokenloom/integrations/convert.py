"""`convert`: records to a file in another dialect."""

from __future__ import annotations

import os
from collections import Counter
from typing import Any, Unpack

from tokenloom.building.destination import Destination
from tokenloom.building.outcome import Outcome, Spool
from tokenloom.core import registry
from tokenloom.core.errors import BadRecord, DataError, UsageError
from tokenloom.core.log import UNREAD_FILES
from tokenloom.core.options import changed, check_names
from tokenloom.curation.writing import write_records
from tokenloom.reading.sources import Source, resolve
from tokenloom.records.stream import RecordStream, reading_options
from tokenloom.records.unread import summed
from tokenloom.store.files import local_path
from tokenloom.store.store import Store, is_store
from tokenloom.tasks import BuildOptions
from tokenloom.tasks.tagging.correcting import Correcting
from tokenloom.tasks.tagging.corrections import Corrections

SOURCE = "source"


def convert(
    source: Source | Store | None = None,
    *,
    to: str,
    out: str | os.PathLike[str],
    shard_size: int = 100,
    corrections: str | os.PathLike[str] | None = None,
    **options: Unpack[BuildOptions],
) -> Outcome:
    """Write a source's records in another dialect.

    Args:
        source: Whatever `build` takes. With `to="source"`, a store or a view.
        to: A dialect, such as "openai" or "conll". "nemo-tar" is a folder of shards, and "source"
            is the format of the store's own source.
        out: The file to write: JSON Lines, or an array if it ends in .json.
        shard_size: The conversations in each shard of "nemo-tar".
        corrections: A file that the explorer wrote. It also names the source.
        **options: Those of `build` that concern reading, and `on_error`.

    Returns:
        The `findings`, and a `summary` that counts the records `written`.

    Examples:
        >>> outcome = tokenloom.convert("chats.jsonl", to="sharegpt", out="sharegpt.jsonl")
    """
    specs = registry.specs().values()
    formats = dict.fromkeys(name for spec in specs for name in spec.writers)
    check_names([to], [*formats, SOURCE], "format")
    only = source[0] if isinstance(source, list | tuple) and len(source) == 1 else source
    if to == SOURCE:
        return _to_source(only, out, {"corrections": corrections, **options})
    if is_store(only):
        raise UsageError(f"A store or a view converts only --to {SOURCE}. Convert that file next.")
    stated = Corrections.read(corrections) if corrections else Corrections(corrections=[])
    if source is None and not stated.sources:
        raise UsageError("Name the files to convert, or corrections that name them.")
    given = {name: value for name, value in options.items() if value is not None}
    settings: Any = reading_options(stated.options | given, "convert")
    path = local_path(out)
    inputs = resolve(list(stated.sources.values()) if source is None else source)
    names = [each.name for each in inputs]
    guarded = [*names, *(settings["target"] or ()), *stated.sources.values(), corrections or ""]
    if path.exists() and any(os.path.exists(name) and path.samefile(name) for name in guarded):
        raise UsageError(f"{out} is one of the inputs, which are never written to.")
    stream = RecordStream.start(inputs, settings)
    spec = registry.spec_of(stream.task)
    if to not in spec.writers:
        advice = f"Its formats: {', '.join(spec.writers) or 'none'}."
        raise UsageError(f"Records of {spec.name} cannot be written as {to}. {advice}")
    correct = Correcting(stated, names, settings["tag_scheme"] or "iob2")
    counts: Counter[str] = Counter()
    findings, tallies = Spool(), []
    with spec.writers[to](Destination(path, stream, shard_size)) as write:
        for chunk in stream.chunks:
            if spec.resolve:
                chunk = stream.decoder.resolve(chunk, spec.resolve)
            for record in spec.read(stream.decoder, chunk, log := chunk.log()):
                try:
                    write(correct(record, log))
                    counts["written"] += 1
                except BadRecord as reason:
                    log.reject(record.line, reason)
            counts.update(log.counts)
            findings.extend(log.findings)
            tallies += log.tallies
        findings.extend(summed(tallies, spec.key_advice()))
        findings.extend(stale := list(correct.unapplied()))
        summary = {name: counts[name] for name in ("records", "rejected", "filtered", "written")}
        summary |= {"corrected": correct.applied} if corrections else {}
        if counts[UNREAD_FILES]:
            raise DataError.incomplete(summary, findings)
        if counts["rejected"] and settings["on_error"] == "fail":
            raise DataError.rejecting(summary, findings)
        if stale and settings["on_error"] == "fail":
            raise DataError(
                "Some corrections do not apply, so nothing was written.", findings, summary
            )
    return Outcome(summary, stream.detected, findings)


def _to_source(store: Any, out: str | os.PathLike[str], options: dict[str, Any]) -> Outcome:
    if not isinstance(store, Store | str | os.PathLike):
        raise UsageError(f"--to {SOURCE} takes one store or view.")
    given = {name: value for name, value in options.items() if value is not None}
    declared = registry.declared(registry.specs().values())
    for name in given.keys() - declared.keys() or changed(given, declared):
        raise UsageError(f"--to {SOURCE} copies records as they are, so it does not take {name}.")
    return write_records(store if isinstance(store, Store) else Store(store), out)
