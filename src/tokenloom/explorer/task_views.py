"""What the explorer asks of each task. Its shell knows no task in any other way."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa
from markupsafe import Markup

from tokenloom.core import registry
from tokenloom.core.records import Record
from tokenloom.core.rows import Row
from tokenloom.core.spec import Part
from tokenloom.scoring.run import Run
from tokenloom.store.store import Store

if TYPE_CHECKING:
    from tokenloom.explorer.subject import Subject

Mark = Callable[[Row], bool]
"""Picks, by their rows in the run, the tokens to underline."""
Choose = Callable[[str, Sequence[str]], str]
"""Given a label and some options: the reader's choice on a page, and the first in a report."""


class Page(NamedTuple):
    """`draw(subject)` calls Streamlit. `icon` names a Material symbol."""

    section: str
    title: str
    icon: str
    draw: Part


class TaskViews(ABC):
    """A task's queries, cards and pages. It must import without Streamlit, which reports lack."""

    # Queries. The SQL is over a row of the run's `examples`.
    orders: Sequence[str] = "total loss", "mean loss", "random"
    cost = "mean_loss"
    """What is compared between two runs."""
    loss_keys: Sequence[str] = ("token",)
    """The columns of `tokens` by which its `loss` can be summed."""
    unit = "examples"
    """The table that has one row for each thing that is right or wrong."""

    # Pages
    main_metric = "loss", "Loss"
    """Its key among the metrics, and its name."""
    legend = "The redder a token, the higher its loss. Point at one for its label and prediction."
    pages: Sequence[Page] = ()
    """Those of its own, for a run."""
    probe_inputs: Sequence[tuple[str, str]] = ()
    """Each box's label, and whether it takes a "line" or "lines". With none, there is no probe."""
    probe_options: Sequence[str] = ("max_length",)
    """The store's options that a typed record is built with."""

    def define_views(self, run: Run, connection: Any) -> None:
        """Add views to DuckDB's `examples` and `tokens`."""
        return

    def changes(self, before: Run, after: Run) -> pa.Table | None:
        """If `unit` is not the example: how many of each `example`'s are `fixed` and `broken`."""
        return None

    @abstractmethod
    def figures(self, run: Run) -> Mapping[str, object]:
        """The headline metrics, by their names."""

    def details(self, run: Run, choose: Choose) -> Iterator[Markup]:
        """What follows the headline. A `confusion` among the metrics is shown in any case."""
        return iter(())

    def worst(self, subject: Subject, count: int) -> list[Markup]:
        """What a report shows in place of the `count` examples of highest loss, if anything."""
        return []

    @abstractmethod
    def card(
        self, subject: Subject, example: Row, rows: list[Row], mark: Mark | None
    ) -> tuple[str, Markup]:
        """A few words on a scored example, and its body. `rows` are its tokens'."""

    def probe_record(self, store: Store, *typed: str) -> Row | None:
        """The row to build from what was typed into `probe_inputs`, whose first is not empty."""
        return None

    def prediction(self, subject: Subject, example: Row, rows: list[Row]) -> Markup | None:
        """What the probe shows, if not the example's card."""
        return None

    def picture(self, example: Row) -> Markup | None:
        """Shown under a store's example."""
        return None

    def show_media(self, example: Row) -> None:
        """The same, for what needs Streamlit's own players."""
        return

    def as_hashed(self, record: Any, options: Mapping[str, Any]) -> Record:
        """A record as the build had it when it took its hash."""
        same: Record = record
        return same


def views_of(task: str) -> TaskViews:
    views: TaskViews = registry.spec_of(task).explorer()
    return views
