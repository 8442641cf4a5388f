"""Objectives: what a group costs, how many targets it has, and what its loss is.

`base` is the contract. `tokens` has those that train stored labels, `classes` that for a class an
example, and `masked` the one that makes its own labels.
"""

from tokenloom.core.errors import UsageError
from tokenloom.store.store import Store
from tokenloom.training.objectives.base import Objective
from tokenloom.training.objectives.tokens import NextToken, Seq2Seq, TokenClasses

BY_NAME = {kind.name: kind for kind in (NextToken, TokenClasses, Seq2Seq)}
"""Those that a store of format 1 can name. A task gives any other in its spec."""


def default_for(store: Store) -> Objective:
    """The objective that a store was built for."""
    if make := store.spec.objective or BY_NAME.get(store.manifest.objective):
        objective: Objective = make()
        return objective
    raise UsageError(
        f"{store.name} was built for the objective {store.manifest.objective}, which is not known "
        f"here. Install the package that has the task {store.task}, or pass objective=."
    )
