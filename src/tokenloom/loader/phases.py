"""Phases: the weights of a mixture, and the rows at which they change."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Annotated, Any

import msgspec

from tokenloom.core.errors import UsageError, plural, quote
from tokenloom.core.options import check_names
from tokenloom.loader.arguments import whole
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
    return in_order([Phase(0, whole_weights([each.weight or 0 for each in sources])), *later])


def in_order(phases: Sequence[Phase]) -> tuple[Phase, ...]:
    for earlier, later in pairwise(phases[1:]):
        if later.from_row <= earlier.from_row:
            raise UsageError(
                f"Each phase must start after the one before, but row {later.from_row:,} follows "
                f"row {earlier.from_row:,}."
            )
    return tuple(phases)


def as_first_placed(phases: Sequence[Phase], saved: Sequence[Phase]) -> tuple[Phase, ...]:
    """A phase that was given as a step keeps its row, though steps may now have another size."""
    rows = {each.from_step: each.from_row for each in saved if each.from_step is not None}
    return in_order(
        [
            Phase(rows.get(each.from_step or -1, each.from_row), each.weights, each.from_step)
            for each in phases
        ]
    )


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
        return Phase(whole("from_row", given["from_row"], 0), weights)
    step = whole("from_step", given["from_step"], 0)
    return Phase(step * step_size, weights, step)


def _listed(weights: Any, sources: Sequence[LoaderSource]) -> list[float]:
    """From a list, or a dict whose keys are the sources' names or their keys in `stores`."""
    if isinstance(weights, Mapping):
        names = {each.key: each.name for each in sources}
        named = {names.get(key, key): weight for key, weight in weights.items()}
        check_names(named, names.values(), "source in a phase")
        if missing := [each.name for each in sources if each.name not in named]:
            raise UsageError(f"A phase gives {missing[0]} no weight. To leave it out, give it 0.")
        weights = [named[each.name] for each in sources]
    weights = weights.tolist() if hasattr(weights, "tolist") else weights
    if not isinstance(weights, list | tuple) or len(weights) != len(sources):
        raise UsageError(
            f"A phase needs a weight for each of {plural(len(sources), 'source')}, "
            f"not {quote(weights)}."
        )
    check_weights(weights)
    return list(weights)
