"""Transforms for a loader of molecules. Pass one, or a list, as `transform=`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tokenloom.core.errors import UsageError, quote
from tokenloom.core.options import check_names
from tokenloom.loader.transforms import name_of
from tokenloom.tasks.molecules import chemistry

__all__ = ["Fragments", "Randomize"]

_LONGEST_SUBSLICE = 49


class Fragments:
    """Gives each molecule one fragment as a condition, drawn anew each epoch.

    Where there is none, or it is the whole molecule, the fragment is empty.

    Args:
        kind: "brics", "recap", "scaffold", "mol_frags" (a component of a mixture), "span" (a run
            of the molecule's tokens), "rss" (Llamol's run, of under 50), or a function. That takes
            a SMILES string, and a seeded generator if it wants one. It returns a fragment, a list
            to draw from, or None.

    Examples:
        >>> loader = tokenloom.Loader("molecules.store", transform=Fragments("brics"))
    """

    only_for = "molecules"

    def __init__(self, kind: str | Callable[..., str | Sequence[str] | None] = "brics") -> None:
        self.kind = kind
        self.__name__ = f"Fragments({name_of(kind) if callable(kind) else kind})"
        if callable(kind):
            self._wants_generator = _takes_two(kind)
        else:
            check_names([kind], [*chemistry.FRAGMENTS, *_RUNS], "kind of fragment")

    def __call__(
        self, example: Mapping[str, Any], generator: np.random.Generator
    ) -> dict[str, Any]:
        if isinstance(self.kind, str) and self.kind in _RUNS:
            ids = example["input_ids"][example["body"]]
            run = _RUNS[self.kind](len(ids), generator) if len(ids) > 1 else slice(0)
            return {"fragment_ids": ids[run]}
        choices = self._choices(example, generator)
        return {"fragment": choices[generator.integers(len(choices))] if choices else ""}

    def _choices(self, example: Mapping[str, Any], generator: np.random.Generator) -> list[str]:
        smiles = example["smiles"]
        if isinstance(self.kind, str):
            if example.get("fragment_kind") == self.kind:
                return list(example["fragments"])
            # Not of a new spelling: whether the fragments were prebuilt must make no difference.
            mol = chemistry.parse(example.get("stored_smiles", smiles))
            return [] if mol is None else chemistry.FRAGMENTS[self.kind](mol)
        made = self.kind(smiles, generator) if self._wants_generator else self.kind(smiles)
        listed = [] if made is None else [made] if isinstance(made, str) else made
        if not isinstance(listed, list | tuple | set) or not all(
            isinstance(f, str) for f in listed
        ):
            raise UsageError(f"A fragment is SMILES, a list of them or None, not {quote(made)}.")
        return sorted(set(listed) - {smiles})


class Randomize:
    """Spells each molecule in another of its ways each epoch.

    The stored spelling stays where the new one needs an unknown token or would be too long.

    Examples:
        >>> loader = tokenloom.Loader("molecules.store", transform=Randomize())
    """

    only_for = "molecules"
    changes_ids = True

    def __init__(self) -> None:
        chemistry.require_rdkit()

    def __call__(
        self, example: Mapping[str, Any], generator: np.random.Generator
    ) -> dict[str, Any]:
        seed, mol = int(generator.integers(1, 2**31)), chemistry.parse(example["smiles"])
        return {} if mol is None else {"smiles": chemistry.respelled(mol, seed)}


def _span(count: int, generator: np.random.Generator) -> slice:
    length = generator.integers(1, count)
    start = generator.integers(count - length + 1)
    return slice(start, start + length)


def _subslice(count: int, generator: np.random.Generator) -> slice:
    """Llamol draws the start first, which favours short runs near the end."""
    start = int(generator.integers(count))
    longest = min(count - start, count - 1, _LONGEST_SUBSLICE)
    return slice(start, start + generator.integers(1, longest, endpoint=True))


_RUNS = {"span": _span, "rss": _subslice}
"""Each draws a run from `count` tokens, of which there are two or more, and never takes all."""


def _takes_two(function: Callable[..., Any]) -> bool:
    try:
        signature = inspect.signature(function)
        signature.bind(None)
    except TypeError:
        return True
    except ValueError:  # It is written in C, and does not say.
        return False
    return False
