"""A conversation whose turns are texts or clips."""

import os
from typing import Any, NamedTuple

import msgspec

from tokenloom.chat.messages import Role
from tokenloom.core.records import Record


class Clip(msgspec.Struct, frozen=True, gc=False):
    """Audio as a manifest names it, perhaps in the tar numbered `shard`. Times are in seconds.

    The rest is filled in from the file's header: which `frames` of the `total`, from `start`, at
    `rate`, and for a member of a tar, its `size` in bytes from `position`.
    """

    path: str
    offset: float | None = None
    duration: float | None = None
    stated_duration: float | None = None
    rate: int = 0
    start: int = 0
    frames: int = 0
    total: int = 0
    position: int = 0
    size: int = 0
    shard: str | None = None


class Turn(NamedTuple):
    role: Role
    said: str | Clip
    weight: float = 1


class Spoken(Record):
    """A conversation whose turns are texts or clips."""

    turns: list[tuple[Role, str | Clip]]
    id: str | None = None
    untrained: tuple[int, ...] = ()
    """The numbers, from 0, of the replies with weight 0."""
    weights: tuple[tuple[int, float], ...] = ()
    """The number and weight of each reply whose weight is neither 0 nor 1."""
    is_utterance: bool = False
    """Whether it was written as one clip and its text. A user's text is then the clip's context."""

    @property
    def clips(self) -> list[Clip]:
        return [said for _, said in self.turns if isinstance(said, Clip)]

    def weight_of(self, turn: int) -> float:
        return dict(self.weights).get(turn, int(turn not in self.untrained))

    def prompted(self, system: str | None, context: str | None) -> list[Turn]:
        """As in NeMo, these replace an utterance's own, and give way to a conversation's."""
        turns = [Turn(*turn, self.weight_of(number)) for number, turn in enumerate(self.turns)]
        if self.is_utterance:
            replaced = {"system": system, "user": context}
            turns = [t for t in turns if isinstance(t.said, Clip) or not replaced.get(t.role)]
        first = int(self.is_utterance and turns[0].role == "system")
        if context and turns[first].role == "user" and isinstance(turns[first].said, Clip):
            turns.insert(first, Turn("user", context))
        if system and turns[0].role != "system":
            turns.insert(0, Turn("system", system))
        return turns

    def particulars(self) -> Any:
        contexts = [said for role, said in self.turns if self._is_context(role, said)]
        return [clip.path for clip in self.clips], self.untrained, *self.weights, *contexts

    def content(self) -> Any:
        # A clip's folder and context are left out, so that neither moves it between splits.
        return [
            (
                role,
                said
                if isinstance(said, str)
                else (os.path.basename(said.path), said.position, said.start, said.frames),
            )
            for role, said in self.turns
            if not self._is_context(role, said)
        ]

    def _is_context(self, role: Role, said: str | Clip) -> bool:
        return self.is_utterance and role == "user" and isinstance(said, str)
