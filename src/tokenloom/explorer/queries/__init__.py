"""Questions to ask of a store or a run, as plain functions. Most answer with an Arrow table.

Examples:
    >>> from tokenloom.explorer import queries
    >>> worst = queries.ranked(run, "mean loss", limit=20).rows
"""

from tokenloom.explorer.queries.comparing import changes, count_changes
from tokenloom.explorer.queries.database import Found, sql
from tokenloom.explorer.queries.duplicates import exact_duplicates, near_duplicates
from tokenloom.explorer.queries.examples import search
from tokenloom.explorer.queries.findings import finding_counts, findings
from tokenloom.explorer.queries.losses import loss_by, ranked, tokens_in
from tokenloom.explorer.queries.sources import source_record
from tokenloom.explorer.queries.tables import as_csv, as_parquet, rows
from tokenloom.tasks.tagging.explorer.embeddings import (
    Embeddings,
    hidden_states,
    neighbours,
    project,
)
from tokenloom.tasks.tagging.explorer.errors import errors
from tokenloom.tasks.tagging.explorer.suspects import suspects

__all__ = [
    "Embeddings",
    "Found",
    "as_csv",
    "as_parquet",
    "changes",
    "count_changes",
    "errors",
    "exact_duplicates",
    "finding_counts",
    "findings",
    "hidden_states",
    "loss_by",
    "near_duplicates",
    "neighbours",
    "project",
    "ranked",
    "rows",
    "search",
    "source_record",
    "sql",
    "suspects",
    "tokens_in",
]
