"""JSON: one record a line, an array, or indented objects one after another."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator
from typing import IO

from tokenloom.core import limits
from tokenloom.core.errors import BadRecord
from tokenloom.core.rows import too_deep
from tokenloom.reading.chunk import Chunk, Entry, LineCuts, too_large
from tokenloom.reading.containers import InputFile
from tokenloom.reading.failures import Damaged

_BLOCK = 1 << 20
_LONGEST_INDENT = 256
_CLOSED = re.compile(r"\n([ \t]*)\][\s}]*$")
_NEXT_MARK = re.compile(r"[^ \t\r\n,]")
# Only the extent of each value matters here, so numbers are left unconverted.
_scan = json.JSONDecoder(parse_int=len, parse_float=len).raw_decode


def is_json(file: InputFile) -> bool:
    opens_a_record = b"".join(file.head[:256].split()).startswith((b'{"', b'[{"'))
    return file.named == "json" or (file.named is None and opens_a_record)


def cut_json(file: InputFile) -> Iterator[Chunk]:
    if _is_json_lines(file.head):
        file.format = "JSON Lines"
        return LineCuts(file.name, "json", file.reader, file.size)
    file.format = "JSON"
    return file.gathered(json_values(file.reader))


def _is_json_lines(head: bytes) -> bool:
    """Whether a JSON file that starts with `head` has one record a line."""
    text = head.decode(errors="replace").lstrip()
    if text.startswith("["):
        # Several arrays, one a line, are bare lists of messages.
        return bool(re.match(r"\[[^\n]*\][ \t\r]*\n\s*\[", text))
    try:
        return "\n" not in text[: _scan(text)[1]]
    except json.JSONDecodeError as error:
        # A first record that is broken, or longer than `head`: judge by the line after it.
        second = text.partition("\n")[2].lstrip(" \t")
        return error.lineno == 1 or not second.startswith('"')
    except RecursionError:
        return True


def json_values(reader: IO[bytes], *, one_array: bool = False) -> Iterator[Entry]:
    """Each record, with its number if the file is an array and its line if not."""
    cursor = _Cursor(reader)
    number, in_array = 0, False
    while mark := cursor.next_mark():
        if mark == ("]" if in_array else "["):
            if in_array and one_array:
                return
            in_array = not in_array
            cursor.move_to(cursor.position + 1)
            continue
        number = number + 1 if in_array else cursor.line
        yield number, (value := cursor.take_value())
        if cursor.lost_its_way and in_array and cursor.took_last_of_array:
            return
        if cursor.lost_its_way and in_array:
            raise Damaged(f"Record {number:,}: {value!s}", code="invalid-json")
    if in_array:
        raise Damaged(
            "The JSON array is cut short: the file ends before its closing bracket",
            code="invalid-json",
        )


class _Cursor:
    """A position in a stream, with as much text after it as one record needs."""

    def __init__(self, reader: IO[bytes]) -> None:
        self._reader = reader
        # Bytes that are not UTF-8 pass through, to be reported with the record that holds them.
        self._decode = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode
        self.text = ""
        self.position = 0
        self.line = 1
        self.lost_its_way = False
        """No record could be found after a broken one."""
        self.took_last_of_array = False
        """That one had lines of its own, and only the closing bracket came after them."""

    def move_to(self, position: int) -> None:
        self.line += self.text.count("\n", self.position, position)
        self.position = position

    def next_mark(self) -> str:
        """Move to the next character that is not a space or a comma. Empty at the end."""
        while not (found := _NEXT_MARK.search(self.text, self.position)):
            self.move_to(len(self.text))
            if not self._read_more():
                return ""
        self.move_to(found.start())
        return found[0]

    def take_value(self) -> bytes | BadRecord:
        while True:
            try:
                end = _scan(self.text, self.position)[1]
            except RecursionError:
                return self._give_up(too_deep())
            except json.JSONDecodeError as error:
                if self._may_be_cut(error):
                    if len(self.text) - self.position > limits.RECORD_BYTES:
                        return self._give_up(too_large())
                    if self._read_more():
                        continue
                line = self.line + self.text.count("\n", self.position, error.pos)
                cause = f"On line {line} of the file: {error.msg.removesuffix(' at')}."
                return self._give_up(BadRecord("invalid-json", "the record is not JSON", cause))
            if end == len(self.text) and self._read_more():
                continue
            value = self.text[self.position : end]
            self.move_to(end)
            return value.encode(errors="surrogateescape").replace(b"\n", b" ")

    def _may_be_cut(self, error: json.JSONDecodeError) -> bool:
        return (
            error.msg.startswith("Unterminated")
            or len(self.text) - error.pos < len("-Infinity") * 2
        )

    def _give_up(self, reason: BadRecord) -> BadRecord:
        """Resume at the next line that is indented no deeper and is not part of this record."""
        before = self.text[max(0, self.position - _LONGEST_INDENT) : self.position]
        indent = len(before.rpartition("\n")[2])
        next_record = re.compile(rf'\n[ \t]{{0,{indent}}}(?:\}},[ \t]*(?=\{{)|(?=[^\s"}}\]]))')
        own_lines = "\n" in before and not before.rpartition("\n")[2].strip()
        while not (found := next_record.search(self.text, self.position)):
            self.move_to(max(self.position, len(self.text) - 2 * _LONGEST_INDENT))
            if not self._read_more():
                self.lost_its_way = True
                # A bracket that is indented as deep as the record is one of the record's own.
                closed = own_lines and _CLOSED.search(self.text)
                self.took_last_of_array = bool(closed and len(closed[1]) < max(indent, 1))
                self.move_to(len(self.text))
                return BadRecord(reason.code, reason.message, "No record after it could be found.")
        self.move_to(found.end())
        return reason

    def _read_more(self) -> bool:
        data = self._reader.read(max(_BLOCK, len(self.text) - self.position))
        more = self._decode(data, not data)
        if not data and not more:
            return False
        drop = max(0, self.position - _LONGEST_INDENT)
        self.text, self.position = self.text[drop:] + more, self.position - drop
        return True
