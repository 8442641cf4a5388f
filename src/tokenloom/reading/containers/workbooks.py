"""`.xlsx` workbooks. Each cell becomes text, as in a CSV file, and a formula its saved value."""

from __future__ import annotations

import io
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from typing import IO, Any

import msgspec
import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.utils.escape import unescape

from tokenloom.core import limits
from tokenloom.core.errors import UsageError
from tokenloom.core.options import Options, check_names
from tokenloom.reading.chunk import Chunk, Entry, Header, gather
from tokenloom.reading.containers import InputFile
from tokenloom.reading.failures import Damaged, as_damage, each_as_damage
from tokenloom.reading.headings import ROWS_SEARCHED, header_among, names_in, strength, title_note
from tokenloom.reading.rows import named_cells
from tokenloom.reading.streams import open_stream

# openpyxl has no error of its own: it lets through whatever a bad archive or bad XML leads to.
_THEIR_ERRORS = (Exception,)


def cut_workbook(file: InputFile) -> Iterator[Chunk]:
    file.format = "a workbook"
    return gather(file.name, _entries(file), file.size, is_all_text=True)


def _entries(file: InputFile) -> Iterator[Entry]:
    with closing(_open(file.reader)) as workbook:
        sheet = _sheet_of(file.name, workbook, file.options)
        head = list(islice(_rows(sheet), ROWS_SEARCHED))
        above = header_among(head, file.options)
        if titles := sum(map(any, head[:above])):
            file.tell(title_note(file.name, above + 1, titles))
        header = Header(names_in(head[above]) if head else (), None)
        file.heading = header.names
        for line, cells in islice(enumerate(_rows(sheet), 1), above + 1, None):
            # A sheet has no separator to go wrong, so a row may have any width.
            width = len(header.names)
            if isinstance(row := named_cells(header, (cells + [""] * width)[:width]), dict):
                if beyond := "".join(cells[width:]):
                    row[""] = beyond
                yield line, msgspec.json.encode(row)


def copy_sheets(files: Iterable[tuple[str, set[int]]], out: IO[bytes], options: Options) -> None:
    """One sheet with the first file's header, and those rows of each. Cells keep their types."""
    made = openpyxl.Workbook(write_only=True)
    for file, rows in files:
        with open_stream(file) as stream, closing(_open(stream.reader)) as workbook:
            sheet = _sheet_of(file, workbook, options)
            head = header_among(list(islice(_rows(sheet), ROWS_SEARCHED)), options) + 1
            if not made.worksheets:
                copy, rows = made.create_sheet(sheet.title), rows.union(range(1, head + 1))
            for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
                if line in rows:
                    copy.append([_cell(copy, value) for value in values])
    made.save(whole := io.BytesIO())
    out.write(whole.getvalue())


def _cell(sheet: Any, value: object) -> Any:
    cell = WriteOnlyCell(sheet, value)
    if isinstance(value, str):
        cell.data_type = "s"  # Even if it starts as a formula does.
    return cell


def _open(reader: io.BufferedReader[Any]) -> Any:
    source = reader if reader.seekable() else io.BytesIO(reader.read(limits.WORKBOOK_BYTES))
    with as_damage(*_THEIR_ERRORS):
        members = zipfile.ZipFile(source).infolist()
    if not any(member.filename.startswith("xl/") for member in members):
        raise Damaged("It is a zip archive, and not a workbook", "Unpack it first.")
    if sum(member.file_size for member in members) > limits.WORKBOOK_BYTES:
        raise Damaged(f"It unpacks to over {limits.WORKBOOK_BYTES >> 30} GiB", "Save it as CSV.")
    # Its warnings are about styles.
    with warnings.catch_warnings(action="ignore"), as_damage(*_THEIR_ERRORS):
        return openpyxl.load_workbook(source, read_only=True, data_only=True)


def _sheet_of(file: str, workbook: Any, options: Options) -> Any:
    if not (sheets := {sheet.title: sheet for sheet in workbook.worksheets}):
        raise Damaged("It has no sheet of cells")
    if options["sheet"]:
        check_names([options["sheet"]], sheets, "sheet")
        return sheets[options["sheet"]]
    heads = {name: list(islice(_rows(sheet), ROWS_SEARCHED)) for name, sheet in sheets.items()}
    known = [name for name, rows in heads.items() if any(strength(row, options) for row in rows)]
    likely = known or [name for name, rows in heads.items() if any(map(any, rows))] or [*sheets][:1]
    if len(likely) > 1:
        raise UsageError(f"{file} has the sheets {', '.join(likely)}. Name one with --sheet.")
    return sheets[likely[0]]


def _rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # Some programs state them wrongly.
    rows = each_as_damage(sheet.iter_rows(values_only=True), *_THEIR_ERRORS)
    return (list(map(_text, row)) for row in rows)


def _text(cell: object) -> str:
    if isinstance(cell, str):
        return str(unescape(cell))
    return "" if cell is None else str(cell).removesuffix(" 00:00:00").removesuffix(".0")
