"""The rule for a file that cannot be read to its end: it fails the command, or all of it goes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from tokenloom.core.errors import Finding
from tokenloom.core.options import Options
from tokenloom.reading.chunk import Chunk, count_lines
from tokenloom.reading.failures import Damaged, Unreadable


@dataclass
class WholeInput:
    """An input of files. `consumed` is how much of `size` has been read."""

    name: str
    size: int
    consumed: int = field(default=0, kw_only=True)
    format: str = field(default="", kw_only=True)
    _known_sound: bool = field(default=False, init=False)

    @property
    def can_reread(self) -> bool:
        raise NotImplementedError

    def chunks(self, options: Options) -> Iterator[Chunk]:
        """After a failure comes one empty chunk, which says so."""
        last = Chunk(self.name, "json", 1, b"")
        # A checksum comes last, so to leave out all of a damaged file it must be read first.
        trying = options["skip_damaged_files"] and self.can_reread and not self._known_sound
        try:
            if trying:
                for _ in self._read(options):
                    pass
                trying, self._known_sound = False, True
            for last in self._read(options):
                yield last
        except Unreadable as failure:
            line = last.first_line + (count_lines(last.data) if last.kind != "table" else 0)
            if trying and isinstance(failure, Damaged):
                message = f"the file is damaged, so all of it is left out\n{failure}"
                remark = Finding("warning", "skipped-file", self.name, None, message)
                yield Chunk(self.name, "json", 1, b"", remarks=(remark,))
            else:
                yield Chunk(self.name, "json", line, b"", failure=failure.finding(self.name, line))
        self.consumed = self.size

    def _read(self, options: Options) -> Iterator[Chunk]:
        raise NotImplementedError
