"""Examples that begin alike, as an outline: a trunk, and its branches indented."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tokenloom.core.arrays import Array
from tokenloom.core.trees import shared_length


class Branch(NamedTuple):
    """The tokens between two forks, from position `start`, and the examples that have them."""

    indent: int
    start: int
    members: list[int]
    ending: list[int]
    """Those of the members that end here."""
    example: dict[str, Array]
    """Its `input_ids`, and a label wherever any member has one."""

    def title(self, names: Sequence[str]) -> str:
        """`names` are those by which a reader knows the examples."""
        if len(self.members) == 1:
            return f"example {names[self.members[0]]}, from token {self.start:,}"
        ends = "".join(f"; example {names[each]} ends here" for each in self.ending)
        return f"{len(self.members):,} examples share this, from token {self.start:,}{ends}"


def outline(
    ids: Sequence[Array], labels: Sequence[Array], *, trunk: bool = True
) -> Iterator[Branch]:
    """Without a `trunk`, all the branches of a fork are indented alike."""

    def below(members: list[int], start: int, indent: int) -> Iterator[Branch]:
        while members:
            first, *others = (ids[each][start:] for each in members)
            stop = start + min(
                (shared_length(first, other) for other in others), default=len(first)
            )
            shown = np.max([labels[each][start:stop] for each in members], axis=0)
            forks: dict[int | None, list[int]] = defaultdict(list)
            for each in members:
                forks[int(ids[each][stop]) if stop < len(ids[each]) else None].append(each)
            example = {"input_ids": first[: stop - start], "labels": shown}
            if stop > start:
                yield Branch(indent, start, members, forks.pop(None, []), example)
            # The largest goes on as the trunk, so indents stay few however long a conversation is.
            *branches, members = (
                (sorted(forks.values(), key=len) or [[]]) if trunk else [*forks.values(), []]
            )
            for branch in branches:
                yield from below(branch, stop, indent + (stop > 0))
            start = stop

    return below(list(range(len(ids))), 0, 0)
