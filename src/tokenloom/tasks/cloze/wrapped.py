"""IndicGLUE's files: one JSON object, whose records are in its list `cloze_data`."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from tokenloom.core.options import Options
from tokenloom.reading.chunk import Chunk
from tokenloom.reading.containers import InputFile
from tokenloom.reading.containers.json_files import is_json, json_values
from tokenloom.reading.sources import Input, ObjectInput

_KEY = "cloze_data"
_OPENING = re.compile(rb'(?<!\\)"%b"\s*:\s*(?=\[)' % _KEY.encode(), re.IGNORECASE)


def is_wrapped(file: InputFile) -> bool:
    # Every JSON file is asked, and the pattern is far slower than a plain look for the key.
    return _KEY.encode() in file.head.lower() and is_json(file) and bool(_OPENING.search(file.head))


def cut_wrapped(file: InputFile) -> Iterator[Chunk]:
    opening = _OPENING.search(file.head)
    assert opening is not None
    file.reader.read(opening.end())
    file.format = "JSON"
    return file.gathered(json_values(file.reader, one_array=True))


def unwrapped(inputs: list[Input], options: Options) -> list[Input]:
    """For such a file that has already been loaded into Python."""
    return [
        dataclasses.replace(each, rows=_records_in(each.rows))
        if isinstance(each, ObjectInput)
        else each
        for each in inputs
    ]


def _records_in(rows: Iterable[Any]) -> Iterable[Any]:
    def inside(row: Any) -> list[Any]:
        listed = row.get(_KEY) if isinstance(row, Mapping) else None
        return listed if isinstance(listed, list) else [row]

    if isinstance(rows, list | tuple):
        return [record for row in rows for record in inside(row)]
    return chain.from_iterable(map(inside, rows)) if isinstance(rows, Iterator) else rows
