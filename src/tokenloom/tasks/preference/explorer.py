"""Pairs in the explorer: both sides together, and first those that the model gets most wrong."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import pyarrow as pa
from markupsafe import Markup

from tokenloom.chat.explorer import ChatViews
from tokenloom.core.rows import Row
from tokenloom.display.markup import element, joined, table
from tokenloom.explorer.queries.database import Found, paged, sql
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.task_views import Choose, Mark, Page
from tokenloom.explorer.views.parts import heading
from tokenloom.explorer.views.scored import scored_cards
from tokenloom.scoring.run import Run
from tokenloom.store.store import Store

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


def _pair_cards(subject: Subject, pair: Row) -> Markup:
    verdict = "Right" if pair["margin"] > 0 else "Wrong"
    title = f"{verdict} by {abs(pair['margin']):,.2f}"
    about = f"Log-probability {pair['chosen']:,.2f} chosen, and {pair['rejected']:,.2f} rejected."
    return joined(
        [
            heading(title, about, 3),
            element("div", "tl-pair", *scored_cards(subject, pair["examples"])),
        ]
    )


def _pairs_page(subject: Subject) -> None:
    from tokenloom.explorer.pages.widgets import choice, paging, show

    show(heading("Pairs", _ABOUT))
    order = _ORDERS[choice("Rank by", list(_ORDERS))]
    with paging(partial(worst_pairs, subject.run, order), order, noun="pairs") as rows:
        show(*(_pair_cards(subject, pair) for pair in rows.to_pylist()))


class PreferenceViews(ChatViews):
    unit = "pairs"
    main_metric = "accuracy", "Accuracy"
    pages = (Page("Run", "Pairs", "thumbs_up_down", _pairs_page),)
    probe_inputs = ("User", "lines"), ("Chosen reply", "lines"), ("Rejected reply", "lines")

    def define_views(self, run: Run, connection: Any) -> None:
        connection.execute(_PAIRS)

    def changes(self, before: Run, after: Run) -> pa.Table:
        each = "select example, margin > 0 as is_right from pairs"
        query = """
            select example, (b.is_right > a.is_right)::int as fixed,
                (a.is_right > b.is_right)::int as broken
            from a join b using (example)"""
        return sql(before, query, a=sql(before, each), b=sql(after, each))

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

    def worst(self, subject: Subject, count: int) -> list[Markup]:
        pairs = worst_pairs(subject.run, limit=count // 2).rows.to_pylist()
        title = heading(f"The {len(pairs)} worst pairs", _ABOUT)
        return [title, *(_pair_cards(subject, pair) for pair in pairs)] if pairs else []

    def card(
        self, subject: Subject, example: Row, rows: list[Row], mark: Mark | None
    ) -> tuple[str, Markup]:
        words, body = super().card(subject, example, rows, mark)
        return f"{example['side']}: {words}", body

    def probe_record(self, store: Store, *typed: str) -> Row:
        return dict(zip(("prompt", "chosen", "rejected"), typed, strict=True))
