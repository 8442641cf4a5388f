"""A store or a run as DuckDB tables.

A store has `examples`. A run has `examples` and `tokens`, and any views that its task adds.
Values go in as parameters, never as part of a query's text.
"""

from __future__ import annotations

import glob
import re
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import duckdb
import pyarrow as pa

from tokenloom.core.kept import headings
from tokenloom.explorer.task_views import views_of
from tokenloom.scoring.run import TABLES, Run
from tokenloom.store.store import Store
from tokenloom.store.tables import OWN

_OFFLINE: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}
_opened: WeakKeyDictionary[Store | Run, tuple[Any, dict[str, pa.Table]]] = WeakKeyDictionary()


class Found(NamedTuple):
    """One page of an answer, and how many rows the whole has."""

    rows: pa.Table
    total: int


def sql(subject: Store | Run, query: str, /, **values: Any) -> pa.Table:
    """Run a DuckDB query on `examples`, and for a run on `tokens` too.

    Args:
        subject: A store or a run.
        query: In it, `$name` stands for the keyword of that name.
        **values: The parameters. An Arrow table is given as a table of that name instead.

    Returns:
        An Arrow table.

    Examples:
        >>> hard = queries.sql(run, "select token, loss from tokens where loss > $least", least=10)
    """
    tables = {name: value for name, value in values.items() if isinstance(value, pa.Table)}
    parameters = {name: values[name] for name in re.findall(r"\$(\w+)", query) if name in values}
    with cursor_on(subject, **tables) as cursor:
        return cursor.sql(query, params=parameters or None).to_arrow_table()


def paged(
    subject: Store | Run, query: str, order: str, limit: int, offset: int, /, **values: Any
) -> Found:
    total = sql(subject, f"select count(*) from ({query})", **values)[0][0].as_py()
    page = f"select * from ({query}) order by {order} limit {int(limit)} offset {int(offset)}"
    return Found(sql(subject, page, **values), total)


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def cursor_on(subject: Store | Run, **tables: pa.Table) -> Any:
    """Each query has its own, since pages run in threads."""
    if subject not in _opened:
        connection = duckdb.connect(config=_OFFLINE)
        connection.execute("set enable_progress_bar = false")
        if isinstance(subject, Run):
            _add_views(connection, subject)
        _opened[subject] = (
            connection,
            {} if isinstance(subject, Run) else {"examples": _catalogue(subject)},
        )
    connection, own = _opened[subject]
    cursor = connection.cursor()
    for name, table in (own | tables).items():
        cursor.register(name, table)
    return cursor


def _add_views(connection: Any, run: Run) -> None:
    for table in TABLES:
        if table == "examples" and not run.stores_mean_loss:
            connection.from_arrow(run.examples()).create(table)
            continue
        files = [glob.escape(str(file.absolute())) for file in run.files(table)]
        connection.read_parquet(files, hive_partitioning=False).create_view(table)
    views_of(run.manifest.task).define_views(run, connection)


def _catalogue(store: Store) -> pa.Table:
    table = store.table()
    names = list(headings(table.column_names, ["hash"]).values())
    return table.rename_columns(names).add_column(len(OWN), "hash", pa.array(store.hashes))
