"""From an example back to the file and the row that it was made from."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tokenloom.building.source_files import find_source, options_of_files, source_options
from tokenloom.core import registry
from tokenloom.core.errors import TokenloomError
from tokenloom.core.log import Log
from tokenloom.core.options import Options
from tokenloom.core.records import Record
from tokenloom.core.rows import Row
from tokenloom.reading.chunk import Chunk
from tokenloom.reading.rows import decode_row, raw_rows
from tokenloom.reading.sources import resolve
from tokenloom.records.stream import RecordStream
from tokenloom.store.store import Store


def source_record(store: Store, example: int) -> dict[str, Any] | None:
    """Read the row that an example was made from.

    Args:
        store: A store or a view.
        example: Its number.

    Returns:
        The row, or None if its file has gone or no longer says the same.

    Examples:
        >>> row = queries.source_record(store, 0)
    """
    found = source_of(store, example)
    return found[0] if found else None


def source_of(store: Store, example: int) -> tuple[Row, Record] | None:
    """That row, and the record that was read from it."""
    made = store[example]
    # Targets and tars may be matched to their sources by position.
    names = store.manifest.sources if options_of_files(store) else [made["file"]]
    paths = [path for name in names if (path := find_source(store, name))]
    if len(paths) < len(names):
        return None
    try:
        options: Any = source_options(store) | {"shard_bytes": 1 << 20, "task": store.task}
        stream = RecordStream.start(resolve(paths), options)
        chunk = _chunk_at(stream.reading.take(names.index(made["file"])), made["line"])
        records = {each.line: each for each in stream.decoder.records(chunk, Log(chunk.file))}
        if (record := records.get(made["line"])) is None:
            return None
        if int(store.hashes[example]) not in _hashes_of(record, chunk, stream.decoder.options):
            return None
        return decode_row(dict(raw_rows(chunk))[made["line"]], chunk), record
    except (TokenloomError, OSError):
        return None


def _hashes_of(record: Record, chunk: Chunk, options: Options) -> Iterator[int]:
    """A record may have been hashed with what the files that it names, or its task, made of it."""
    yield record.hash()
    spec = registry.spec_of(str(options["task"]))
    for each in spec.resolve([record], chunk, options) if spec.resolve else [record]:
        if isinstance(each, Record):
            yield (spec.as_built(each, options) if spec.as_built else each).hash()


def _chunk_at(chunks: Iterator[Chunk], line: int) -> Chunk:
    last = next(chunks)
    for chunk in chunks:
        if chunk.first_line > line:
            break
        last = chunk
    return last
