"""From an example back to the file and the row that it was made from."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tokenloom import chemistry
from tokenloom.audio import headers
from tokenloom.errors import TokenloomError
from tokenloom.log import Log
from tokenloom.options import Options
from tokenloom.reading.chunk import Chunk
from tokenloom.reading.remote import is_url
from tokenloom.reading.rows import decode_row, raw_rows
from tokenloom.reading.sources import resolve
from tokenloom.records.stream import RecordStream
from tokenloom.records.types import Molecule, Record, Spoken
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
            resolve(path), Options.from_keywords(options | {"shard_bytes": 1 << 20})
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
    """A record may have been hashed with what its audio files, or RDKit, said of it."""
    yield record.hash()
    if isinstance(record, Spoken):
        found = headers.resolve([record], chunk, options)
        yield from (each.hash() for each in found if isinstance(each, Record))
    rewritten = options.canonical or options.dedupe
    if rewritten and isinstance(record, Molecule) and (mol := chemistry.parse(record.smiles)):
        yield Molecule(chemistry.canonical(mol)).hash()


def _chunk_at(chunks: Iterator[Chunk], line: int) -> Chunk:
    last = next(chunks)
    for chunk in chunks:
        if chunk.first_line > line:
            break
        last = chunk
    return last
