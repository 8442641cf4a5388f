"""Pairs in the explorer: both sides together, and first those that the model gets most wrong."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from markupsafe import Markup

from tokenloom.chat.explorer import ChatViews, last_said
from tokenloom.core.errors import UsageError
from tokenloom.core.records import Record
from tokenloom.core.rows import Row
from tokenloom.display.markup import table
from tokenloom.explorer.queries.database import Found, paged
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.task_views import Choose, Page
from tokenloom.explorer.views.cards import Cards, side_by_side
from tokenloom.explorer.views.parts import heading
from tokenloom.explorer.views.showing import Showing
from tokenloom.scoring.run import Run
from tokenloom.store.store import Store
from tokenloom.tasks.preference.records import Preference

_PAIRS = """
    create view pairs as
    select *, chosen - rejected as margin,
        chosen / chosen_labels - rejected / rejected_labels as mean_margin
    from (
        select record as example, list(example order by example) as examples,
            any_value(file) as file, any_value(line) as line,
            sum(logprob) filter (side = 'chosen') as chosen,
            sum(logprob) filter (side = 'rejected') as rejected,
            sum(scored) filter (side = 'chosen')::bigint as chosen_labels,
            sum(scored) filter (side = 'rejected')::bigint as rejected_labels
        from examples group by record having count(distinct side) = 2
    )"""
_ORDERS = {"total log-probability": "margin", "mean of a label": "mean_margin"}
_ABOUT = "First come those whose rejected answer the model finds likeliest, beside the chosen one."


def worst_pairs(run: Run, order: str = "margin", *, limit: int = 20, offset: int = 0) -> Found:
    return paged(run, "from pairs", f"{order}, example", limit, offset)


def _pair_cards(cards: Cards, pair: Row) -> Markup:
    verdict = "Right" if pair["margin"] > 0 else "Wrong"
    title = f"{verdict} by {abs(pair['margin']):,.2f}"
    about = f"Log-probability {pair['chosen']:,.2f} chosen, and {pair['rejected']:,.2f} rejected."
    return heading(title, about, 3) + side_by_side(*cards.of_run(pair["examples"]))


def _pairs_page(subject: Subject) -> None:
    from tokenloom.explorer.pages import url
    from tokenloom.explorer.pages.widgets import paging, show

    show(heading("Pairs", _ABOUT))
    order, cards = _ORDERS[url.choice("Rank by", list(_ORDERS))], Cards(subject)
    show(cards.legend(scored=True))
    with paging(partial(worst_pairs, subject.run, order), "pairs") as rows:
        show(*(_pair_cards(cards, pair) for pair in rows.to_pylist()))


class PreferenceViews(ChatViews):
    unit = "pairs"
    costs = "select example, 0 as part, (margin <= 0)::int as cost from pairs"
    main_metric = "accuracy", "Accuracy"
    pages = (Page("Run", "Pairs", "thumbs_up_down", _pairs_page),)
    probe_inputs = ("User", "lines"), ("Chosen reply", "lines"), ("Rejected reply", "lines")

    def define_views(self, run: Run, connection: Any) -> None:
        connection.execute(_PAIRS)

    def figures(self, run: Run) -> Mapping[str, object]:
        names = {
            "Accuracy": "accuracy",
            "By the mean of a label": "accuracy_by_mean",
            "Pairs": "pairs",
        }
        return {name: run.metrics[key] for name, key in names.items() if run.metrics["pairs"]}

    def details(self, run: Run, choose: Choose) -> Iterator[Markup]:
        rows = ([side, *run.metrics[side].values()] for side in ("chosen", "rejected"))
        yield table(["Side", "Answers", "Mean log-probability", "Mean labels"], rows)

    def reported(self, cards: Cards, count: int) -> Iterator[Markup]:
        if pairs := worst_pairs(cards.subject.run, limit=count).rows.to_pylist():
            yield heading(f"The {len(pairs)} worst pairs", _ABOUT)
            yield from (_pair_cards(cards, pair) for pair in pairs)

    def card(
        self, subject: Subject, example: Row, rows: list[Row], showing: Showing
    ) -> tuple[str, Markup]:
        words, body = super().card(subject, example, rows, showing)
        return f"{example['side']}: {words}", body

    def probe_texts(self, store: Store, example: Row, record: Record | None) -> Sequence[str]:
        if not isinstance(record, Preference):
            return ()
        replies = (last_said(s, "assistant") if s else "" for s in (record.chosen, record.rejected))
        return last_said(next(iter(record.sides.values())), "user"), *replies

    def probe_record(self, store: Store, *typed: str) -> Row:
        if not all(text.strip() for text in typed):
            raise UsageError("Type both replies. The probe gives the model's loss on each.")
        return dict(zip(("prompt", "chosen", "rejected"), typed, strict=True))
