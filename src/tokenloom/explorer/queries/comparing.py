"""Two runs: what the second has fixed, and what it has broken.

The task says what is compared. By default it is examples, by their mean loss. Where the stores
differ, examples are matched by what they say, and those that say the same by their order.
"""

from __future__ import annotations

import pyarrow as pa

from tokenloom.core.errors import UsageError
from tokenloom.core.options import check_names
from tokenloom.explorer.queries.database import Found, paged, sql
from tokenloom.explorer.task_views import views_of
from tokenloom.scoring.run import Run

KINDS = "fixed", "broken", "relabelled"

_SIDES = """
    from (from earlier join matched using (example)) as a
    full join (select matched.example, other, later.* exclude (example)
        from later join matched on later.example = other) as b using (example, other, part)"""
_COSTS = f"""
    select example, other,
        sum(greatest(coalesce(a.cost, 0) - coalesce(b.cost, 0), 0))::{{0}} as fixed,
        sum(greatest(coalesce(b.cost, 0) - coalesce(a.cost, 0), 0))::{{0}} as broken
    {_SIDES} group by example, other"""
_LABELS = f"""
    select example, other, count(*) as relabelled
    {_SIDES} where a.label is distinct from b.label group by example, other"""


def changes(before: Run, after: Run, kind: str, *, limit: int = 20, offset: int = 0) -> Found:
    """The examples that changed most between two runs.

    Args:
        before: The earlier run.
        after: The later one. It may be of a corrected store.
        kind: "fixed", "broken" or "relabelled".
        limit: The most rows to give.
        offset: The rows to pass over first.

    Returns:
        Rows of `example` (its number in `before`), `other` (that in `after`), and how much.

    Examples:
        >>> better = queries.changes(run, later_run, "fixed").rows
    """
    check_names([kind], KINDS, "kind of change")
    changed = _relabelled(before, after) if kind == "relabelled" else _costs(before, after)
    query = f"select * from changed where {kind} > 0"
    return paged(before, query, f"{kind} desc, example", limit, offset, changed=changed)


def count_changes(before: Run, after: Run) -> dict[str, int]:
    """Count what changed between two runs.

    Args:
        before: The earlier run.
        after: The later one. It may be of a corrected store.

    Returns:
        How many are "fixed" and "broken", and where labels can differ, "relabelled".

    Examples:
        >>> broken = queries.count_changes(run, later_run)["broken"]
    """
    views = views_of(before.manifest.task)
    tables = dict.fromkeys(("fixed", "broken"), _costs(before, after))
    if views.labels and not _have_one_store(before, after):
        tables["relabelled"] = _relabelled(before, after)
    total = "count(*) filter ({0} > 0)" if views.unit == "examples" else "sum({0})"
    query = f"select coalesce({total}, 0)::bigint from changed"
    return {
        kind: sql(before, query.format(kind), changed=table)[0][0].as_py()
        for kind, table in tables.items()
    }


def matched(before: Run, after: Run) -> pa.Table:
    """Each `example` of `before` that `after` has too, with its number there, `other`."""
    if _have_one_store(before, after):
        return sql(before, "select example, example as other from examples")
    if before.manifest.task != after.manifest.task:
        raise UsageError(f"{before.path} and {after.path} are runs of different tasks.")
    each = f"""
        select example, content, row_number() over (partition by content order by example) as copy
        from ({views_of(before.manifest.task).contents})"""
    query = "select a.example, b.example as other from a join b using (content, copy)"
    if not len(found := sql(before, query, a=sql(before, each), b=sql(after, each))):
        raise UsageError(
            f"{before.path} and {after.path} are runs on different stores, "
            "with no example in common."
        )
    return found


def _have_one_store(before: Run, after: Run) -> bool:
    return before.manifest.store_fingerprint == after.manifest.store_fingerprint


def _costs(before: Run, after: Run) -> pa.Table:
    sides = _sides(before, after, views_of(before.manifest.task).costs)
    kind = "bigint" if pa.types.is_integer(sides["earlier"]["cost"].type) else "double"
    return sql(before, _COSTS.format(kind), **sides)


def _relabelled(before: Run, after: Run) -> pa.Table:
    labels = views_of(before.manifest.task).labels or "select 0 example, 0 part, 0 as label limit 0"
    return sql(before, _LABELS, **_sides(before, after, labels))


def _sides(before: Run, after: Run, query: str) -> dict[str, pa.Table]:
    pairs = matched(before, after)
    return {"matched": pairs, "earlier": sql(before, query), "later": sql(after, query)}
