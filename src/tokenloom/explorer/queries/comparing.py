"""Two runs on one store: what the second has fixed, and what it has broken.

What is compared is words in tagging and items in cloze, as right or wrong, and otherwise examples,
by their mean loss.
"""

from __future__ import annotations

import pyarrow as pa

from tokenloom.errors import UsageError
from tokenloom.explorer.queries.database import Found, paged, sql
from tokenloom.options import check_names
from tokenloom.scoring.run import Run

_WRONG_WORDS = "select example, word_id from words where label != prediction"
_WORDS = """
    select example, count(*) filter (b.word_id is null) as fixed,
        count(*) filter (a.word_id is null) as broken
    from a full join b using (example, word_id) group by example"""
_COSTS = {"cloze": "1 - correct"}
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
    total = "sum({0})" if before.manifest.task == "tagging" else "count(*) filter ({0} > 0)"
    counts = (
        f"coalesce({total.format(kind)}, 0)::bigint as {kind}" for kind in ("fixed", "broken")
    )
    query = f"select {', '.join(counts)} from changed"
    return dict(sql(before, query, changed=_changed(before, after)).to_pylist()[0])


def _changed(before: Run, after: Run) -> pa.Table:
    if before.manifest.store_fingerprint != after.manifest.store_fingerprint:
        raise UsageError(f"{before.path} and {after.path} are runs on different stores.")
    cost = _COSTS.get(before.manifest.task, "loss / nullif(scored, 0)")
    each, both = f"select example, {cost} as cost from examples", _EXAMPLES
    if before.manifest.task == "tagging":
        each, both = _WRONG_WORDS, _WORDS
    return sql(before, both, a=sql(before, each), b=sql(after, each))
