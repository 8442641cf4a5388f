"""A page's filters, as the `where` that `tokenloom select` takes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from tokenloom.core.kept import headings
from tokenloom.explorer.queries.database import identifier
from tokenloom.scoring.run import MEAN_LOSS, Run
from tokenloom.store.store import Store
from tokenloom.store.tables import OWN

_MOST_VALUES = 200


class Column(NamedTuple):
    """It is filtered by a range, by some of its `values`, or by a part of its text."""

    name: str
    kind: Literal["range", "loss", "values", "lists", "part"]
    values: Sequence[str] = ()


def columns_of(store: Store, run: Run | None) -> list[Column]:
    """`run` must have the store's examples."""
    columns = [Column("length", "range")]
    if run and MEAN_LOSS in run.score_columns():
        columns.append(Column(f"run_{MEAN_LOSS}" if MEAN_LOSS in store.kept else MEAN_LOSS, "loss"))
    if len(files := store.manifest.sources) > 1:
        columns.append(_of_values("file", "values", files))
    for name, heading in headings(store.kept, OWN).items():
        kind = store.kept[name]
        if kind in ("integer", "number"):
            columns.append(Column(heading, "range"))
            continue
        whole = store.kept_column(name)
        whole = pc.list_flatten(whole) if kind == "texts" else whole.cast(pa.string())
        values = pc.unique(whole).drop_null()[: _MOST_VALUES + 1].to_pylist()
        columns.append(_of_values(heading, "lists" if kind == "texts" else "values", values))
    return columns


def _of_values(name: str, kind: Literal["values", "lists"], values: list[str]) -> Column:
    is_few = len(values) <= _MOST_VALUES
    return Column(name, kind, sorted(values)) if is_few else Column(name, "part")


@dataclass
class Filters:
    """Conditions that must all hold. Those on the loss stand apart: a mark overrules them."""

    conditions: list[str] = field(default_factory=list)
    on_loss: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.conditions) + len(self.on_loss)

    def add_range(self, column: Column, least: float | None, most: float | None) -> None:
        own = self.on_loss if column.kind == "loss" else self.conditions
        for sign, limit in (">=", least), ("<=", most):
            if limit is not None:
                own.append(f"{_name(column)} {sign} {limit:.15g}")

    def add_values(self, column: Column, values: Sequence[str]) -> None:
        listed, name = ", ".join(map(_literal, values)), _name(column)
        if values and column.kind == "lists":
            self.conditions.append(f"list_has_any({name}, [{listed}])")
        elif values:
            self.conditions.append(f"{name} in ({listed})")

    def add_text(self, column: Column, text: str) -> None:
        if text:
            self.conditions.append(f"contains({_name(column)}::text, {_literal(text)})")

    def add_expression(self, expression: str) -> None:
        # A comment would take the closing bracket with it.
        end = "\n" * ("--" in expression)
        if expression.strip():
            self.conditions.append(f"({expression}{end})")

    def where(self, right: Sequence[int] = (), dropped: Sequence[int] = ()) -> str | None:
        """The examples that are `right` stay whatever their loss, and the `dropped` go."""
        on_loss = self.on_loss
        if on_loss and right:
            on_loss = [f"({' and '.join(on_loss)} or example in ({', '.join(map(str, right))}))"]
        gone = [f"example not in ({', '.join(map(str, dropped))})"] if dropped else []
        return " and ".join([*self.conditions, *on_loss, *gone]) or None


def _name(column: Column) -> str:
    """Only a kept column's name can be a keyword, or need quotes otherwise."""
    is_own = re.fullmatch(f"file|length|(run_)?{MEAN_LOSS}", column.name)
    return column.name if is_own else identifier(column.name)


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
