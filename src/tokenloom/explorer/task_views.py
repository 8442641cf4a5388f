"""What the explorer asks of each task. Its shell knows no task in any other way."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from markupsafe import Markup

from tokenloom.core import registry
from tokenloom.core.records import Record
from tokenloom.core.rows import Row
from tokenloom.core.spec import Part
from tokenloom.explorer.views import legends
from tokenloom.explorer.views.showing import Showing, stored_passage
from tokenloom.scoring.run import Run
from tokenloom.store.store import Store

if TYPE_CHECKING:
    from tokenloom.explorer.subject import Subject
    from tokenloom.explorer.views.cards import Cards

Choose = Callable[[str, Sequence[str]], str]
"""Given a label and some options: the reader's choice on a page, and the first in a report."""


class Page(NamedTuple):
    """`draw(subject)` calls Streamlit. `icon` names a Material symbol.

    The sections "Run" and "Model" are shown for a run alone, and "Data" and "Mend" always.
    """

    section: str
    title: str
    icon: str
    draw: Part


class TaskViews(ABC):
    """A task's queries, cards and pages. It must import without Streamlit, which reports lack."""

    # Queries
    orders: Sequence[str] = "mean loss", "total loss", "random"
    loss_keys: Sequence[str] = ("token",)
    """The columns of `tokens` by which its `loss` can be summed."""
    unit = "examples"
    """The table that has one row for each thing that is right or wrong."""
    case_counts = False
    """Whether a search tells capitals from small letters."""

    # Comparing two runs. Each is SQL, in which a part is one `unit` within its example.
    costs = "select example, 0 as part, mean_loss as cost from examples"
    """A part that is left out costs nothing."""
    labels: str | None = None
    """Each `example`, `part` and `label`, where labels can change and leave the text the same."""
    contents = """
        select example, hash(list((position, token_id) order by position)) as content
        from tokens group by example"""
    """That by which an example is known in the run of another store."""

    # Pages
    main_metric = "loss", "Loss"
    """Its key among the metrics, and its name."""
    legend = "First come the examples that the model finds least likely."
    pages: Sequence[Page] = ()
    actions: Mapping[str, Part] = MappingProxyType({})
    """For each name that its cards give to `parts.button`: `(subject, *arguments)` does it."""
    probe_inputs: Sequence[tuple[str, str]] = ()
    """Each box's label, and whether it takes a "line" or "lines". With none, there is no probe."""
    probe_options: Sequence[str] = ("max_length",)
    """The store's options that a typed record is built with."""

    def define_views(self, run: Run, connection: Any) -> None:
        """Add views to DuckDB's `examples` and `tokens`."""
        return

    @abstractmethod
    def figures(self, run: Run) -> Mapping[str, object]:
        """The headline metrics, by their names."""

    def details(self, run: Run, choose: Choose) -> Iterator[Markup]:
        """What follows the headline. A `confusion` among the metrics is shown in any case."""
        return iter(())

    def reported(self, cards: Cards, count: int) -> Iterator[Markup]:
        """What its own pages add to the report of a run, with about `count` examples."""
        return iter(())

    @abstractmethod
    def card(
        self, subject: Subject, example: Row, rows: list[Row], showing: Showing
    ) -> tuple[str, Markup]:
        """A few words on a scored example, and its body. `rows` are its tokens'."""

    def stored_card(self, subject: Subject, number: int, example: Row, showing: Showing) -> Markup:
        """The body of a store's example."""
        return stored_passage(subject.store, example, showing)

    def keys(self, store: Store | None, *, scored: bool) -> Sequence[legends.Key]:
        """What the colours of those two kinds of card mean."""
        return legends.PLAIN if scored else legends.keys_of(store)

    def media(self, example: Row) -> Markup | None:
        """A picture or a player, to go on the card of a store's example."""
        return None

    def probe_texts(self, store: Store, example: Row, record: Record | None) -> Sequence[str]:
        """An example as the texts of `probe_inputs`. It has no `record` if its source is gone."""
        return record.passages()[-len(self.probe_inputs) :] if record else ()

    def probe_record(self, store: Store, *typed: str) -> Row | None:
        """The row to build from what was typed. The message of a `UsageError` is the hint."""
        return None

    def prediction(self, subject: Subject, example: Row, rows: list[Row]) -> Markup | None:
        """What the probe shows, if not the example's card."""
        return None


def views_of(task: str) -> TaskViews:
    views: TaskViews = registry.spec_of(task).explorer()
    return views
