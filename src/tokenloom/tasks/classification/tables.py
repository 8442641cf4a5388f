"""Naming numbered labels from the `ClassLabel` that `datasets` keeps with a table."""

import dataclasses
from typing import Any

from tokenloom.building.encoder import RecordList, read_records
from tokenloom.core.log import Log
from tokenloom.core.options import Options
from tokenloom.reading.chunk import Chunk
from tokenloom.reading.containers.tables import noted_features, schema_of
from tokenloom.records.decoding import Decoder


def read(decoder: Decoder, chunk: Chunk, log: Log) -> RecordList:
    """A table's own names come before `labels`, which then only sets their order."""
    if not (classes := _classes_of(chunk, decoder.options)):
        return read_records(decoder, chunk, log)
    unnamed = dataclasses.replace(decoder, options=decoder.options | {"labels": None})
    records: Any = read_records(unnamed, chunk, log)
    for record in records:
        if isinstance(record.label, int) and 0 <= record.label < len(classes):
            record.label = classes[record.label]
        record.classes = classes
    return RecordList(records)


def _classes_of(chunk: Chunk, options: Options) -> tuple[str, ...]:
    wanted = str((options["columns"] or {}).get("label", "label")).casefold()
    for key, feature in (
        noted_features(schema_of(chunk.data)).items() if chunk.kind == "table" else ()
    ):
        match feature:
            case {"names": list(names)} if key.casefold() == wanted:
                return tuple(map(str, names))
    return ()
