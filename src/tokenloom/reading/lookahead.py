"""The chunks of several inputs, of which the first can be looked at without being used up."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

from tokenloom.core.options import Options
from tokenloom.reading.chunk import Chunk
from tokenloom.reading.sources import Input


class Lookahead:
    def __init__(self, inputs: list[Input], options: Options) -> None:
        self.inputs, self.options = inputs, options
        self._begun: dict[int, tuple[list[Chunk], Iterator[Chunk]]] = {}

    def peek(self) -> Iterator[tuple[Chunk, Input]]:
        """The chunks from the first on. Those that are drawn stay in memory until taken."""
        for number, source in enumerate(self.inputs):
            if number not in self._begun:
                self._begun[number] = [], source.chunks(self.options)
            seen, rest = self._begun[number]
            for chunk in seen:
                yield chunk, source
            for chunk in rest:
                seen.append(chunk)
                yield chunk, source

    def take(self, number: int) -> Iterator[Chunk]:
        """One input's chunks. It is read anew if they have been taken before."""
        if begun := self._begun.pop(number, None):
            return chain(*begun)
        return self.inputs[number].chunks(self.options)

    def forget(self, number: int) -> None:
        self._begun.pop(number, None)
