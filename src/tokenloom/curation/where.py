"""`where`: a DuckDB expression over a store's table, and a run's."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from tokenloom.core.arrays import Array
from tokenloom.core.errors import UsageError, quote
from tokenloom.scoring.run import Run
from tokenloom.store import tables
from tokenloom.store.store import Store

_SEALED: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "lock_configuration": True,
}
Columns = dict[str, Callable[[], Any]]


def evaluate(
    store: Store, where: str, run: Run | str | os.PathLike[str] | None
) -> tuple[Array, Array]:
    """For each example: whether the expression is true of it, and whether it is null."""
    if not isinstance(where, str) or not where.strip():
        raise UsageError(f'where takes an expression, such as "length < 512", not {quote(where)}.')
    columns = tables.columns_of(store)
    if run is not None:
        columns |= _run_columns(store, run if isinstance(run, Run) else Run(run), columns)
    columns |= _objects(columns)
    spelled = f"example {where}".replace('""', '"').casefold()
    table = pa.table({name: make() for name, make in columns.items() if name.casefold() in spelled})
    try:
        found = _ask(table, where)
    except duckdb.Error as error:
        raise UsageError(_explained(error, where, columns, run is not None)) from None
    numbers, verdicts = found["example"].to_numpy(), found["verdict"]
    if verdicts.type != pa.bool_() or len(found) != len(store):
        raise UsageError(
            f"where must be true or false of each example, which {quote(where)} is not."
        )
    is_true, is_null = np.zeros((2, len(store)), bool)
    is_true[numbers] = verdicts.fill_null(False).to_numpy()
    is_null[numbers] = verdicts.is_null().to_numpy()
    return is_true, is_null


def _ask(table: pa.Table, where: str) -> pa.Table:
    with duckdb.connect(config=_SEALED) as connection:
        connection.register("examples", table)
        # It is parsed as one expression, so it can neither end the query nor start another.
        verdict = duckdb.SQLExpression(where).alias("verdict")
        asked = connection.table("examples").select(duckdb.ColumnExpression("example"), verdict)
        return asked.to_arrow_table()


def _run_columns(store: Store, run: Run, taken: Columns) -> Columns:
    """One that has the name of a kept column gets `run_` in front."""
    rows = store.numbers_in(run.manifest.store_fingerprint, run.manifest.store)
    if rows is None:
        raise UsageError(
            f"The run {run.path} does not have the examples of {store.name}. It is of "
            f"{run.manifest.store}, as that was when it was scored. Score this store."
        )

    def column(name: str) -> pa.ChunkedArray:
        whole = run.examples([name])[name]
        return whole if len(whole) == len(rows) else whole.take(rows)

    folded = {name.casefold() for name in taken}
    own = (name for name in run.score_columns() if name not in tables.OWN)
    return {f"run_{name}" if name in folded else name: partial(column, name) for name in own}


def _objects(columns: Columns) -> Columns:
    """A struct for the start of each dotted name, so that `meta.source` needs no quotes."""
    members: dict[str, Columns] = {}
    for name, make in columns.items():
        outer, _, inner = name.partition(".")
        if outer and inner and outer not in columns:
            members.setdefault(outer, {})[inner] = make
    return {name: partial(_struct, own | _objects(own)) for name, own in members.items()}


def _struct(members: Columns) -> pa.Array:
    made = [make() for make in members.values()]
    arrays = [each.combine_chunks() if isinstance(each, pa.ChunkedArray) else each for each in made]
    return pa.StructArray.from_arrays(arrays, list(members))


def _explained(error: Exception, where: str, columns: Columns, has_run: bool) -> str:
    cause = str(error).partition("\n")[0]
    if isinstance(error, duckdb.PermissionException):
        cause = "It can read no file."
    lines = [f"where cannot be {quote(where, 200)}.", cause]
    if isinstance(error, duckdb.BinderException) and "column" in cause.lower():
        lines.append(f"The columns are {', '.join(columns)}. Text goes in 'single quotes'.")
        lines.append("Build with --keep for more" + ("." if has_run else ", or pass --run."))
    return "\n".join(lines)
