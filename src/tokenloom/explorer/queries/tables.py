"""Whole tables: a page of one, and one as a file."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa

from tokenloom.core.options import check_names
from tokenloom.explorer.queries.database import Found, cursor_on, identifier, sql
from tokenloom.scoring.run import TABLES, Run
from tokenloom.store.store import Store

TEXT = "decoded"
_WITHOUT_STATES = "columns(lambda c: c != 'hidden_state')"
# A spreadsheet would run a cell that starts so. After an apostrophe it is text.
_AS_TEXT = r"regexp_replace({0}, '^(\s*[=+\-@]|[\t\r])', '''\1')"


def table_names(subject: Store | Run) -> tuple[str, ...]:
    return TABLES[::-1] if isinstance(subject, Run) else ("examples",)


def rows(
    subject: Store | Run,
    table: str,
    *,
    order: str | None = None,
    descending: bool = False,
    texts: Store | None = None,
    limit: int = 100,
    offset: int = 0,
) -> Found:
    """One page of a whole table.

    Args:
        subject: A store or a run.
        table: "examples", or for a run "tokens".
        order: The column to sort by.
        descending: Whether the greatest come first.
        texts: The store, to give each example its text too.
        limit: The most rows to give.
        offset: The rows to pass over first.

    Returns:
        The rows, without any hidden states.

    Examples:
        >>> longest = queries.rows(store, "examples", order="length", descending=True).rows
    """
    check_names([table], table_names(subject), "table")
    query = f"select {_WITHOUT_STATES} from {table}"
    if order is not None:
        columns = sql(subject, f"{query} limit 0").column_names
        check_names([order], columns, "column")
        ties = ", ".join(name for name in ("example", "position") if name in columns)
        query += f" order by {identifier(order)} {'desc' * descending} nulls last, {ties}"
    page = sql(subject, f"{query} limit {int(limit)} offset {int(offset)}")
    if texts is not None and table == "examples":
        page = page.add_column(1, TEXT, _decoded(texts, page["example"].to_pylist()))
    return Found(page, sql(subject, f"select count(*) from {table}")[0][0].as_py())


def as_csv(subject: Store | Run, table: str | pa.Table, *, texts: Store | None = None) -> bytes:
    """A table as CSV that is safe to open in a spreadsheet: no cell can be a formula.

    Args:
        subject: A store or a run.
        table: A table's name, or the answer to a query.
        texts: The store, to give each example its text too.

    Returns:
        The file's bytes, without any hidden states.

    Examples:
        >>> data = queries.as_csv(run, "examples", texts=store)
    """
    return _written(subject, table, texts, "write_csv")


def as_parquet(subject: Store | Run, table: str | pa.Table, *, texts: Store | None = None) -> bytes:
    """A table as Parquet, with its text exactly as it is.

    Args:
        subject: A store or a run.
        table: A table's name, or the answer to a query.
        texts: The store, to give each example its text too.

    Returns:
        The file's bytes, without any hidden states.

    Examples:
        >>> data = queries.as_parquet(run, "tokens")
    """
    return _written(subject, table, texts, "write_parquet")


def _decoded(store: Store, numbers: Iterable[int]) -> pa.Array:
    return pa.array((store.tokenizer.decode(store.ids_of(n)) for n in numbers), pa.large_string())


def _written(
    subject: Store | Run, table: str | pa.Table, texts: Store | None, writer: str
) -> bytes:
    if isinstance(table, str):
        check_names([table], table_names(subject), "table")
        if texts is not None and table == "examples":
            table = rows(subject, table, texts=texts, limit=len(texts)).rows
    given = {} if isinstance(table, str) else {"answer": table}
    with tempfile.TemporaryDirectory() as folder, cursor_on(subject, **given) as cursor:
        whole = cursor.sql(f"select {_WITHOUT_STATES} from {'answer' if given else table}")
        if writer == "write_csv":
            whole = whole.select(", ".join(map(_harmless, whole.columns, map(str, whole.types))))
        getattr(whole, writer)(str(file := Path(folder, "table")))
        return file.read_bytes()


def _harmless(name: str, kind: str) -> str:
    """A kept column's heading is the user's text too."""
    value = _AS_TEXT.format(identifier(name)) if kind == "VARCHAR" else identifier(name)
    mark = "'" * name.lstrip().startswith(tuple("=+-@"))
    return f"{value} as {identifier(mark + name)}"
