"""Any batch of a run that is yet to be made."""

from __future__ import annotations

import inspect
from typing import Any, get_args

from tokenloom.explorer.pages import url
from tokenloom.explorer.pages.widgets import remembered, row, show
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.views.batches import batch_parts, usual_length
from tokenloom.explorer.views.parts import heading
from tokenloom.loader.blocks import Planning
from tokenloom.loader.loader import Loader
from tokenloom.loader.overflow import Overflow
from tokenloom.loader.plans import Batching

_WIDTH = 112


def batches(subject: Subject) -> None:
    store, given = subject.store, dict[str, Any]()

    def whole(name: str, default: int | None, least: int, most: int | None = None) -> None:
        given[name] = url.number(name, name, default, least, most, width=_WIDTH)

    def one_of(name: str, options: tuple[str, ...], default: str | None) -> None:
        given[name] = url.select(name, name, options, default, placeholder="default", width=_WIDTH)

    show(heading("Batches", "What a loader with these arguments serves."))
    with row():
        whole("seq_len", remembered(subject, lambda: usual_length(store), "length"), 2, 2**20)
        whole("batch_size", None if url.get("max_tokens") else 4, 1, 1024)
        whole("max_tokens", None, 2, 2**24)
        one_of("batching", get_args(Batching), None)
        one_of("overflow", get_args(Overflow), "auto")
        one_of("shuffle", ("True", "False"), "True")
        whole("seed", 0, 0)
    with row():
        one_of("plan", get_args(Planning), "auto")
        one_of("drop_last", ("True", "False"), "False")
        whole("world_size", 1, 1, 2**16)
        whole("rank", 0, 0, 2**16)
        whole("accumulate", 1, 1, 2**16)
        step = url.number("step", "step", 0, 0, width=160)
    given |= {name: given[name] == "True" for name in ("shuffle", "drop_last")}
    usual = {name: each.default for name, each in inspect.signature(Loader).parameters.items()}
    usual |= {"world_size": 1, "rank": 0} if given["world_size"] == 1 else {}
    arguments = {name: v for name, v in given.items() if v is not None and v != usual.get(name)}
    show(*batch_parts(store, arguments, step))
