"""From an example back to the file and the row that it was made from."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tokenloom.core import registry
from tokenloom.core.errors import TokenloomError
from tokenloom.core.log import Log
from tokenloom.core.options import Options
from tokenloom.core.records import Record
from tokenloom.explorer.task_views import views_of
from tokenloom.reading.chunk import Chunk
from tokenloom.reading.remote import is_url
from tokenloom.reading.rows import decode_row, raw_rows
from tokenloom.reading.sources import resolve
from tokenloom.records.stream import RecordStream
from tokenloom.store.store import Store


def find_source(beside: Path | str, name: str) -> str | None:
    """Where a source file is now. A relative name is also tried from the folders above `beside`."""
    if is_url(name):
        return name
    folders = Path.cwd(), *Path(beside).absolute().parents
    return next((str(folder / name) for folder in folders if os.path.isfile(folder / name)), None)


def source_record(store: Store, example: int) -> dict[str, Any] | None:
    """The row that an example was made from, if its file is there and still says the same."""
    made, options = store[example], store.manifest.options
    if (path := find_source(store.path, made["file"])) is None:
        return None
    try:
        stream = RecordStream.start(
            resolve(path), registry.build_options(options | {"shard_bytes": 1 << 20})
        )
        chunk = _chunk_at(stream.chunks, made["line"])
        records = {each.line: each for each in stream.decoder.records(chunk, Log(path))}
        if (record := records.get(made["line"])) is None:
            return None
        if int(store.hashes[example]) not in _hashes_of(record, chunk, stream.decoder.options):
            return None
        return decode_row(dict(raw_rows(chunk))[made["line"]], chunk)
    except (TokenloomError, OSError):
        return None


def _hashes_of(record: Record, chunk: Chunk, options: Options) -> Iterator[int]:
    """A record may have been hashed with what the files that it names, or its task, made of it."""
    yield record.hash()
    spec = registry.spec_of(str(options["task"]))
    for each in spec.resolve([record], chunk, options) if spec.resolve else [record]:
        if isinstance(each, Record):
            yield views_of(spec.name).as_hashed(each, options).hash()


def _chunk_at(chunks: Iterator[Chunk], line: int) -> Chunk:
    last = next(chunks)
    for chunk in chunks:
        if chunk.first_line > line:
            break
        last = chunk
    return last
