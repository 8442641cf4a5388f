"""A chunk's molecules as columns. A table has millions, so none becomes a Python object."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from tokenloom.core.arrays import Array
from tokenloom.core.errors import BadRecord
from tokenloom.core.log import Log
from tokenloom.core.records import Record
from tokenloom.core.rows import Row
from tokenloom.reading.chunk import Chunk
from tokenloom.reading.columns import column_names, read_columns
from tokenloom.reading.rows import passed_over_columns, row_of
from tokenloom.records import fields
from tokenloom.records.decoding import Decoder
from tokenloom.records.unread import KeyAdvice, Unread
from tokenloom.tasks.molecules import cxsmiles
from tokenloom.tasks.molecules.records import Molecule, find_key
from tokenloom.tasks.molecules.smi import UNHEADED
from tokenloom.tasks.molecules.smiles import Lexed, fault_in, lex

_CONTEXT, _ABSENT = "context ", "absent "


@dataclass(frozen=True)
class Molecules:
    """`context` has the columns asked for, as numbers or as trimmed text, null where empty.

    `absent` marks the rows that have no such column at all. `derived` is what RDKit has added.
    """

    file: str
    lines: Array
    smiles: pa.StringArray
    context: Mapping[str, pa.Array]
    absent: Mapping[str, Array]
    derived: Mapping[str, pa.Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lines)

    def __iter__(self) -> Iterator[Record]:
        for smiles, line in zip(self.smiles.to_pylist(), self.lines.tolist(), strict=True):
            yield Molecule(smiles, file=self.file, line=line)

    @cached_property
    def lexed(self) -> Lexed:
        return lex(self.smiles)

    @cached_property
    def hashes(self) -> Array:
        """Each record's own hash, or its canonical spelling's where that is known."""
        spelled = self.derived.get("canonical", self.smiles).cast(pa.binary())
        strings = spelled.to_numpy(zero_copy_only=False)
        return np.fromiter(map(xxh3_64_intdigest, strings), np.uint64, len(self))

    @property
    def identities(self) -> Array:
        return self.hashes

    def keep(self, chosen: Array) -> Molecules:
        if chosen.all():
            return self
        mask = pa.array(chosen)
        return Molecules(
            self.file,
            self.lines[chosen],
            self.smiles.filter(mask),
            {name: column.filter(mask) for name, column in self.context.items()},
            {name: column[chosen] for name, column in self.absent.items()},
            {name: column.filter(mask) for name, column in self.derived.items()},
        )

    def as_chunk(self, log: Log) -> Chunk:
        columns = {"line": self.lines, "smiles": self.smiles, **self.derived}
        columns |= {_CONTEXT + name: column for name, column in self.context.items()}
        columns |= {_ABSENT + name: column for name, column in self.absent.items()}
        batch, sink = pa.record_batch(columns), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.schema) as writer:
            writer.write_batch(batch)
        return Chunk(self.file, "prepared", 1, sink.getvalue().to_pybytes(), earlier=log)


class ColumnAdvice(KeyAdvice):
    """A table of molecules has many columns, and none is wanted unless it is asked for."""

    def about(self, key: str) -> None:
        return None


def parse(row: Row) -> Molecule:
    key = find_key("smiles", row) or ""
    smiles, extension = cxsmiles.split_cell(fields.text(row, key).strip())
    if fault := fault_in(smiles):
        raise fault
    properties = row.copy()
    row.clear()
    return Molecule(smiles, properties, extension)


def read_molecules(decoder: Decoder, chunk: Chunk, log: Log) -> Molecules:
    """The chunk's sound molecules. The others are accounted for in `log`."""
    if chunk.earlier:
        log.join(chunk.earlier)
        return _from_prepared(chunk)
    chunk = cxsmiles.with_tabs(chunk)
    unread, every = Unread(ColumnAdvice()), skim_molecules(decoder, chunk, log)
    if every is None:
        molecules = _from_rows(decoder, chunk, log, unread)
    else:
        molecules = _sound(every, chunk, log)
    if len(molecules) and (names := column_names(chunk)) and names != UNHEADED:
        renamed = decoder.options["columns"] or {}
        wanted = (
            renamed.get(name, name) for name in ("smiles", *(decoder.options["context"] or ()))
        )
        named = passed_over_columns(chunk) if every is None else []
        others = [key for key in _other_keys(names, wanted) if key not in named]
        unread.add_columns(others, int(molecules.lines[0]), len(molecules))
    unread.report_to(log)
    return molecules


def _other_keys(keys: Collection[str], wanted: Iterable[str]) -> list[str]:
    read = {find_key(name, keys) for name in wanted}
    return [key for key in keys if key not in read]


def skim_molecules(decoder: Decoder, chunk: Chunk, log: Log) -> Molecules | None:
    """Every line of a table, bad ones too. None for a chunk that must be read row by row."""
    if decoder.added:
        return None
    names, renamed = column_names(chunk), decoder.options["columns"] or {}
    wanted = decoder.options["context"] or ()
    keys = {name: find_key(renamed.get(name, name), names) for name in ("smiles", *wanted)}
    present = list(dict.fromkeys(filter(None, keys.values())))
    columns = read_columns(chunk, present) if keys["smiles"] else None
    cells: dict[str, Any] = {key: _tidy(column) for key, column in (columns or {}).items()}
    if (
        not cells
        or any(each is None for each in cells.values())
        or cells[present[0]].type != pa.string()
    ):
        return None
    size = len(smiles := cells[present[0]])
    if (
        chunk.header
        and not chunk.header.quoted
        and (comments := pc.starts_with(smiles, "#")).true_count
    ):
        smiles = pc.if_else(comments, None, smiles)
    lines = chunk.first_line + np.arange(size)
    return Molecules(
        chunk.file,
        lines,
        cxsmiles.strip_column(smiles.fill_null("") if smiles.null_count else smiles, lines, log),
        {name: cells.get(keys[name] or "", pa.nulls(size, pa.string())) for name in wanted},
        {name: np.full(size, keys[name] is None) for name in wanted},
    )


def _from_prepared(chunk: Chunk) -> Molecules:
    batch = pa.ipc.open_stream(chunk.data).read_next_batch()
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    names = [name.removeprefix(_CONTEXT) for name in columns if name.startswith(_CONTEXT)]
    return Molecules(
        chunk.file,
        columns.pop("line").to_numpy(),
        columns.pop("smiles"),
        {name: columns.pop(_CONTEXT + name) for name in names},
        {name: columns.pop(_ABSENT + name).to_numpy(zero_copy_only=False) for name in names},
        columns,
    )


def _sound(every: Molecules, chunk: Chunk, log: Log) -> Molecules:
    sound = every.lexed.codes.lengths > 0
    for line, reason in (
        *chunk.unreadable,
        *_faults(chunk, every, np.flatnonzero(~sound).tolist()),
    ):
        log.counts["records"] += 1
        log.reject(line, reason)
    log.counts["records"] += int(sound.sum())
    return every.keep(sound)


def _faults(chunk: Chunk, every: Molecules, rows: list[int]) -> Iterator[tuple[int, BadRecord]]:
    """What is wrong with each of `rows`, unless it is a blank line or a comment."""
    lines = chunk.data.split(b"\n") if rows and chunk.header else []
    for row in rows:
        if chunk.header is None or (lines[row].strip() and row_of(chunk.header, lines[row])):
            fault = fault_in(every.smiles[row].as_py())
            assert fault is not None
            yield chunk.first_line + row, fault


def _tidy(column: pa.Array) -> pa.Array | None:
    """Numbers as they are, and text trimmed. None for any other type."""
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return column.cast(kind).cast(pa.float64(), safe=False)
    if kind not in (pa.string(), pa.large_string(), pa.string_view()):
        return None
    text = column.cast(pa.string())
    # Bytes outside ASCII are negative here, so this finds any that might be whitespace.
    if np.frombuffer(text.buffers()[2] or b"", np.int8).min(initial=127) <= ord(" "):
        text = pc.utf8_trim_whitespace(text)
    empty = pc.equal(text, "")
    return pc.if_else(empty, None, text) if empty.true_count else text


def _from_rows(decoder: Decoder, chunk: Chunk, log: Log, unread: Unread) -> Molecules:
    records: list[Any] = list(decoder.records(chunk, log))
    cxsmiles.report([record.line for record in records if record.extension], log)
    for record in () if column_names(chunk) else records:
        others = _other_keys(record.properties, decoder.options["context"] or ())
        unread.add(record, {key: record.properties[key] for key in others})
    context, absent = {}, {}
    for name in decoder.options["context"] or ():
        keys = [find_key(name, record.properties) for record in records]
        pairs = zip(records, keys, strict=True)
        context[name] = pa.array([_cell(r.properties.get(key)) for r, key in pairs], pa.string())
        # A table's row leaves out its nulls, but the table has the column.
        in_table = find_key(name, column_names(chunk)) is not None
        absent[name] = np.array([key is None and not in_table for key in keys], bool)
    lines = np.array([record.line for record in records], np.int64)
    smiles = pa.array([record.smiles for record in records], pa.string())
    return Molecules(chunk.file, lines, smiles, context, absent)


def _cell(value: Any) -> str | None:
    if isinstance(value, list | dict):
        return json.dumps(value, default=str)
    text = "" if value is None else str(int(value) if isinstance(value, bool) else value)
    return text.strip() or None
