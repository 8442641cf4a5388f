"""Two runs on one store: what the second has fixed, and what it has broken.

The task says what is compared. By default it is examples, by their mean loss.
"""

from __future__ import annotations

import pyarrow as pa

from tokenloom.core.errors import UsageError
from tokenloom.core.options import check_names
from tokenloom.explorer.queries.database import Found, paged, sql
from tokenloom.explorer.task_views import views_of
from tokenloom.scoring.run import Run

_EXAMPLES = """
    select example, greatest(a.cost - b.cost, 0) as fixed, greatest(b.cost - a.cost, 0) as broken
    from a join b using (example)"""


def changes(before: Run, after: Run, kind: str, *, limit: int = 20, offset: int = 0) -> Found:
    """The examples that are most "fixed", or most "broken", each with how much of both."""
    check_names([kind], ("fixed", "broken"), "kind of change")
    query = f"select * from changed where {kind} > 0"
    return paged(
        before, query, f"{kind} desc, example", limit, offset, changed=_changed(before, after)
    )


def count_changes(before: Run, after: Run) -> dict[str, int]:
    by_example = views_of(before.manifest.task).unit == "examples"
    total = "count(*) filter ({0} > 0)" if by_example else "sum({0})"
    counts = (
        f"coalesce({total.format(kind)}, 0)::bigint as {kind}" for kind in ("fixed", "broken")
    )
    query = f"select {', '.join(counts)} from changed"
    return dict(sql(before, query, changed=_changed(before, after)).to_pylist()[0])


def _changed(before: Run, after: Run) -> pa.Table:
    if before.manifest.store_fingerprint != after.manifest.store_fingerprint:
        raise UsageError(f"{before.path} and {after.path} are runs on different stores.")
    views = views_of(before.manifest.task)
    if (own := views.changes(before, after)) is not None:
        return own
    each = f"select example, {views.cost} as cost from examples"
    return sql(before, _EXAMPLES, a=sql(before, each), b=sql(after, each))
