"""Whole tables: a page of one, and one as a file."""

from __future__ import annotations

import tempfile
from pathlib import Path

from tokenloom.core.options import check_names
from tokenloom.explorer.queries.database import Found, cursor_on, sql
from tokenloom.scoring.run import TABLES, Run
from tokenloom.store.store import Store

_WITHOUT_STATES = "columns(lambda c: c != 'hidden_state')"
# A spreadsheet would run a cell that starts so. After an apostrophe it is text.
_AS_TEXT = r"""regexp_replace("{0}", '^(\s*[=+\-@]|[\t\r])', '''\1') as "{0}" """


def table_names(subject: Store | Run) -> tuple[str, ...]:
    return TABLES[::-1] if isinstance(subject, Run) else ("examples",)


def rows(subject: Store | Run, table: str, *, limit: int = 100, offset: int = 0) -> Found:
    check_names([table], table_names(subject), "table")
    page = f"select {_WITHOUT_STATES} from {table} limit {int(limit)} offset {int(offset)}"
    return Found(sql(subject, page), sql(subject, f"select count(*) from {table}")[0][0].as_py())


def as_csv(subject: Store | Run, table: str) -> bytes:
    """Without hidden states, and safe to open in a spreadsheet."""
    columns = (
        _AS_TEXT.format(field.name) if field.type == "string" else f'"{field.name}"'
        for field in rows(subject, table, limit=0).rows.schema
    )
    return _written(subject, f"select {', '.join(columns)} from {table}", "write_csv")


def as_parquet(subject: Store | Run, table: str) -> bytes:
    """Without hidden states. Text is exactly as it is."""
    check_names([table], table_names(subject), "table")
    return _written(subject, f"select {_WITHOUT_STATES} from {table}", "write_parquet")


def _written(subject: Store | Run, query: str, writer: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder, cursor_on(subject) as cursor:
        getattr(cursor.sql(query), writer)(str(file := Path(folder, "table")))
        return file.read_bytes()
