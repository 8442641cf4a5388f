"""A run's examples and tokens, by their loss."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa

from tokenloom.core.options import check_names
from tokenloom.explorer.queries.database import Found, paged, sql
from tokenloom.explorer.task_views import views_of
from tokenloom.scoring.run import Run

ORDERS = {
    "total loss": "loss desc, example",
    "mean loss": "mean_loss desc nulls last, example",
    "random": "hash(example, $seed), example",
}
MEASURES = "sum", "mean", "median", "count"


def ranked(
    run: Run,
    order: str = "total loss",
    *,
    label: str | None = None,
    prediction: str | None = None,
    token: str | None = None,
    seed: int = 0,
    limit: int = 20,
    offset: int = 0,
) -> Found:
    """The examples, or those that have a token with all of the given values."""
    check_names([order], ORDERS, "order")
    views = views_of(run.manifest.task)
    query = "from examples"
    given = {"label": label, "prediction": prediction, "token": token}
    values = {name: value for name, value in given.items() if value is not None}
    if not values:
        return paged(run, query, ORDERS[order], limit, offset, seed=seed)
    table = views.unit if token is None and "confusion" in run.metrics else "tokens"
    wanted = " and ".join(
        [*(f"{name} = ${name}" for name in values), *["loss is not null"] * (token is not None)]
    )
    having = sql(run, f"select distinct example from {table} where {wanted}", **values)
    query += " where example in (from matches)"
    return paged(run, query, ORDERS[order], limit, offset, seed=seed, matches=having)


def tokens_in(run: Run, examples: Sequence[int]) -> pa.Table:
    """The rows of some examples' tokens, without any hidden states."""
    listed = ", ".join(str(int(number)) for number in examples) or "null"
    return sql(
        run,
        f"select columns(lambda c: c != 'hidden_state') from tokens where example in ({listed})",
    )


def loss_by(run: Run, key: str = "token", order: str = "sum", *, limit: int = 50) -> pa.Table:
    """The `count`, `mean`, `median` and `sum` of the loss, for each "token" or "label"."""
    check_names([key], views_of(run.manifest.task).loss_keys, "key")
    check_names([order], MEASURES, "order")
    query = f"""
        select {key}, count(*) as count, avg(loss) as mean, median(loss)::double as median,
            sum(loss) as sum
        from tokens where loss is not null group by {key}
        order by "{order}" desc, {key} limit {int(limit)}"""
    return sql(run, query)
