"""A place in the global sequence of rows."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Position:
    """`batches` into the step that starts at `cursors`, which count each source's rows.

    `drawn` is what each source has given under the weights now in force, in their unit.
    """

    cursors: tuple[int, ...]
    drawn: tuple[int, ...]
    batches: int = 0

    @property
    def row(self) -> int:
        return sum(self.cursors)
