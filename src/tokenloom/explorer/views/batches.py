"""One batch, as a loader with given arguments serves it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from markupsafe import Markup

from tokenloom.core.errors import TokenloomError
from tokenloom.display.cards import batch_cards
from tokenloom.display.markup import element
from tokenloom.explorer.commands import path_of
from tokenloom.explorer.views import legends
from tokenloom.explorer.views.parts import code, link, note, tiles, with_warnings
from tokenloom.loader.loader import Loader
from tokenloom.store.store import Store
from tokenloom.training.batch import Batch
from tokenloom.training.objectives import default_for
from tokenloom.training.paths import paths_of

_USUAL_LENGTH, _MOST_LINKED = 1024, 40


def usual_length(store: Store) -> int:
    """A `seq_len` to start from: one that holds every example, unless they may be split."""
    longest = 0 if store.manifest.fit == "split" else int(store.lengths.max(initial=0))
    return max(_USUAL_LENGTH, 1 << (longest - 1).bit_length())


def batch_parts(store: Store, arguments: Mapping[str, Any], step: int) -> Iterator[Markup]:
    """The call, and then its batch or its refusal. The loader gets those arguments and no other."""
    if store.schema.with_role("side"):  # The loader leaves that choice to the user.
        arguments = {**arguments, "objective": default_for(store)}
    spelled = "".join(f", {name}={value!r}" for name, value in arguments.items())
    yield code(f"tokenloom.Loader({path_of(store)!r}{spelled}).batch_at({step})")

    def serve() -> tuple[Loader, Batch]:
        loader = Loader(store, **arguments)
        return loader, loader.batch_at(step)

    try:
        (loader, batch), notes = with_warnings(serve)
    except TokenloomError as error:
        yield note(f"The loader refuses this. {error}")
        return
    yield from notes
    shares_rows = loader.rule.shares_rows and loader.seq_len
    room = loader.batch_size * (loader.seq_len or 0) if shares_rows else batch["input_ids"].size
    filled, (cuts,) = len(np.unique(paths_of(batch).values)) / max(room, 1), loader.cuts
    figures = {"This rank's batches in an epoch": len(loader), "This batch's fill": f"{filled:.1%}"}
    yield tiles(figures | {"Labels lost to overflow": f"{cuts.share_lost:.1%}"})
    if cuts:
        yield element("p", "tl-about", f"To fit: {cuts}.")
    numbers = list(dict.fromkeys(number for _, number in batch.examples))
    links = Markup(", ").join(link("example", {"n": n}, f"{n:,}") for n in numbers[:_MOST_LINKED])
    yield element("div", "tl-side", "Examples: ", links, ", …" * (len(numbers) > _MOST_LINKED))
    yield legends.legend(legends.keys_of(store))
    yield batch_cards(batch, [store])
