"""Phases: the weights of a mixture, and the rows at which they change."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Annotated, Any

import msgspec

from tokenloom.core.errors import TokenloomWarning, UsageError, plural, quote
from tokenloom.core.options import check_names
from tokenloom.loader.arguments import whole_number
from tokenloom.loader.mixing import whole_weights
from tokenloom.loader.sources import LoaderSource, check_weights

Count = Annotated[int, msgspec.Meta(ge=0)]
_STARTS = "from_row", "from_step"


class Phase(msgspec.Struct, frozen=True, omit_defaults=True):
    from_row: Count
    weights: tuple[Count, ...]
    from_step: Count | None = None
    """If it was given so: the optimiser step that `from_row` was worked out from."""


def as_phases(
    given: Sequence[Mapping[str, Any]] | None, sources: Sequence[LoaderSource], step_size: int
) -> tuple[Phase, ...]:
    """The sources' own weights from row 0, and then the phases that were given."""
    if not isinstance(given, list | tuple | None):
        raise UsageError(f"phases is a list of dicts, not {quote(given)}.")
    later = [_phase(each, sources, step_size) for each in given or ()]
    if len({each.from_step is None for each in later}) > 1:
        raise UsageError(
            "Start all phases by rows, or all by steps. Mixed, their order would depend on the "
            "size of a step."
        )
    return _in_order([Phase(0, whole_weights([each.weight or 0 for each in sources])), *later])


def as_first_placed(
    phases: Sequence[Phase], saved: Sequence[Phase], *, is_resized: bool
) -> tuple[Phase, ...]:
    """A phase that was given as a step keeps its row, though steps may now have another size."""
    rows = {each.from_step: each.from_row for each in saved}
    placed = list(phases)
    for number, phase in enumerate(phases):
        if phase.from_step is None:
            continue
        if phase.from_step in rows:
            placed[number] = msgspec.structs.replace(phase, from_row=rows[phase.from_step])
        elif is_resized:
            message = (
                f"The phase from step {phase.from_step:,} is new, and so is the size of a step. It "
                f"starts at row {phase.from_row:,}, as if all steps had had this size. To place it "
                "elsewhere, give from_row."
            )
            warnings.warn(message, TokenloomWarning, stacklevel=4)
    return _in_order(placed)


def _in_order(phases: Sequence[Phase]) -> tuple[Phase, ...]:
    for earlier, later in pairwise(phases[1:]):
        if later.from_row <= earlier.from_row:
            raise UsageError(
                f"Each phase must start after the one before, but row {later.from_row:,} follows "
                f"row {earlier.from_row:,}."
            )
    return tuple(phases)


def _phase(given: object, sources: Sequence[LoaderSource], step_size: int) -> Phase:
    if isinstance(given, Mapping):
        check_names(given, [*_STARTS, "weights"], "key of a phase")
    if not isinstance(given, Mapping) or "weights" not in given or len(given) != 2:
        raise UsageError(
            'A phase has weights and one start, as in {"from_row": 90_000, "weights": [1, 3]}, '
            f"not {quote(given)}."
        )
    weights = whole_weights(_listed(given["weights"], sources))
    if "from_row" in given:
        return Phase(whole_number("from_row", given["from_row"], 0), weights)
    step = whole_number("from_step", given["from_step"], 0)
    return Phase(step * step_size, weights, step)


def _listed(weights: Any, sources: Sequence[LoaderSource]) -> list[float]:
    """From a list, or a dict whose keys are the sources' names or their keys in `stores`."""
    if isinstance(weights, Mapping):
        numbers = {each.given_name: n for n, each in enumerate(sources) if each.given_name}
        numbers |= {each.key: n for n, each in enumerate(sources)}
        unknown = [key for key in weights if key not in numbers]
        check_names(unknown, (each.given_name or str(each.key) for each in sources), "source")
        given = Counter(numbers.get(key) for key in weights)
        for number, source in enumerate(sources):
            if given[number] != 1:
                raise UsageError(
                    f"A phase gives {source.name} {plural(given[number], 'weight')}. Give each "
                    "source one, which may be 0, by its name or its key in stores."
                )
        weights = [weights[key] for key in sorted(weights, key=numbers.__getitem__)]
    weights = weights.tolist() if hasattr(weights, "tolist") else weights
    if not isinstance(weights, list | tuple) or len(weights) != len(sources):
        raise UsageError(
            f"A phase needs a weight for each of {plural(len(sources), 'source')}, "
            f"not {quote(weights)}."
        )
    check_weights(weights)
    return list(weights)
