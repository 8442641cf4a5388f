"""Copying some records of a text file, with their bytes as they are."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO

from tokenloom.core.options import Options
from tokenloom.curation.chosen import Chosen
from tokenloom.reading.encodings import as_utf8, ends_lines_as_ascii
from tokenloom.reading.rows import raw_rows
from tokenloom.reading.streams import lines_in, open_stream


@contextmanager
def lines_of(file: str, options: Options, *, as_saved: bool) -> Iterator[Iterator[bytes]]:
    """In its own encoding if `as_saved`, unless that is UTF-16 or the like. Otherwise as UTF-8."""
    with open_stream(file) as stream:
        reader: IO[bytes] = stream.reader
        if not (as_saved and ends_lines_as_ascii(stream.reader.peek(), options["encoding"])):
            reader = as_utf8(file, stream.reader, options["encoding"], lambda _: None)
        yield lines_in(reader)


def copy_rows(lines: Iterable[bytes], chosen: Chosen, out: IO[bytes], *, with_head: bool) -> None:
    """A row goes on until the next, less blank lines. The head is what comes before the first."""
    is_wanted, blanks, last = with_head, list[bytes](), b"\n"
    for line, starts_wanted in _marked(lines, chosen):
        if starts_wanted is not None:
            is_wanted, blanks = starts_wanted, []
        if is_wanted and line.isspace():
            blanks.append(line)
        elif is_wanted:
            out.writelines([*blanks, last := line])
            blanks = []
    if not last.endswith(b"\n"):
        out.write(b"\n")


def copy_paragraphs(lines: Iterable[bytes], chosen: Chosen, out: IO[bytes]) -> None:
    """Each comes with the comments just above it, and one blank line after it."""
    is_wanted: bool | None = None
    above, last = list[bytes](), b""
    for line, starts_wanted in _marked(lines, chosen):
        if line.isspace():
            out.write(line if is_wanted else b"")
            is_wanted, above = None, []
            continue
        if starts_wanted is not None:
            is_wanted = starts_wanted
        above.append(line)
        if is_wanted is not None:
            out.writelines(above if is_wanted else ())
            above, last = [], line
    if is_wanted:
        out.write(b"\n" if last.endswith(b"\n") else b"\n\n")


def _marked(lines: Iterable[bytes], chosen: Chosen) -> Iterator[tuple[bytes, bool | None]]:
    """Each line, with whether the record that starts there is chosen, or None if none does."""
    starts = _starts(chosen)
    start, is_chosen = next(starts, (0, False))
    for number, line in enumerate(lines, 1):
        if number != start:
            yield line, None
            continue
        yield line, is_chosen
        start, is_chosen = next(starts, (0, False))


def _starts(chosen: Chosen) -> Iterator[tuple[int, bool]]:
    for chunk, lines in chosen:
        wanted = set(lines.tolist())
        every = {line for line, _ in raw_rows(chunk)}.union(line for line, _ in chunk.unreadable)
        yield from ((line, line in wanted) for line in sorted(every))
