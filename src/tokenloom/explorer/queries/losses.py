"""A run's examples and tokens, by their loss."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tokenloom.core.arrays import Array
from tokenloom.core.options import check_names
from tokenloom.core.rows import Row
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
    wrong: bool = False,
    among: Array | None = None,
    seed: int = 0,
    limit: int = 20,
    offset: int = 0,
) -> Found:
    """A run's examples, worst first. Or only those that have a token with all the given values.

    Args:
        run: A run.
        order: "total loss", "mean loss" or "random".
        label: The token's label.
        prediction: What the model gave for it.
        token: Its text.
        wrong: Whether its label must not have been predicted.
        among: A bool for each example: only those that are true can be found.
        seed: For the random order.
        limit: The most rows to give.
        offset: The rows to pass over first.

    Returns:
        Rows of the run's `examples`.

    Examples:
        >>> worst = queries.ranked(run, "mean loss", limit=20).rows
    """
    check_names([order], ORDERS, "order")
    given = {"label": label, "prediction": prediction, "token": token}
    values = {name: value for name, value in given.items() if value is not None}
    wanted = [f"{name} = ${name}" for name in values]
    wanted += ["label != prediction"] * wrong + ["loss is not null"] * (token is not None)
    lists = {} if among is None else {"chosen": pa.table({"example": np.flatnonzero(among)})}
    if wanted:
        has_units = token is None and "confusion" in run.metrics
        table = views_of(run.manifest.task).unit if has_units else "tokens"
        having = f"select distinct example from {table} where {' and '.join(wanted)}"
        lists["matches"] = sql(run, having, **values)
    within = " and ".join(f"example in (from {name})" for name in lists) or "true"
    query = f"from examples where {within}"
    return paged(run, query, ORDERS[order], limit, offset, seed=seed, **lists)


def tokens_in(run: Run, examples: Sequence[int]) -> pa.Table:
    """The tokens of some examples.

    Args:
        run: A run.
        examples: Their numbers.

    Returns:
        Rows of the run's `tokens`, without any hidden states.

    Examples:
        >>> losses = queries.tokens_in(run, [0, 3])["loss"]
    """
    listed = ", ".join(str(int(number)) for number in examples) or "null"
    return sql(
        run,
        f"select columns(lambda c: c != 'hidden_state') from tokens where example in ({listed})",
    )


def scored_rows(run: Run, numbers: Sequence[int]) -> list[tuple[Row, list[Row]]]:
    """Each example's row, and its tokens' rows."""
    query = "from examples where list_contains($numbers::bigint[], example)"
    examples = sql(run, query, numbers=list(numbers)).to_pylist()
    by_number, tokens = {row["example"]: row for row in examples}, defaultdict(list)
    for row in tokens_in(run, numbers).to_pylist():
        tokens[row["example"]].append(row)
    return [(by_number[number], tokens[number]) for number in numbers]


def loss_by(run: Run, key: str = "token", order: str = "sum", *, limit: int = 50) -> pa.Table:
    """Where the loss lies: by token, or by label.

    Args:
        run: A run.
        key: "token", or "label" where labels are classes.
        order: "sum", "mean", "median" or "count". The greatest come first.
        limit: The most rows to give.

    Returns:
        For each value of the key: the `count`, `mean`, `median` and `sum` of the loss.

    Examples:
        >>> costly = queries.loss_by(run, "token", "sum")
    """
    check_names([key], views_of(run.manifest.task).loss_keys, "key")
    check_names([order], MEASURES, "order")
    query = f"""
        select {key}, count(*) as count, avg(loss) as mean, median(loss)::double as median,
            sum(loss) as sum
        from tokens where loss is not null group by {key}
        order by "{order}" desc, {key} limit {int(limit)}"""
    return sql(run, query)
