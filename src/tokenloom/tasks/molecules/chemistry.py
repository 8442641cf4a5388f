"""All that is asked of RDKit."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any, TypeAlias

from xxhash import xxh3_64_intdigest

from tokenloom.core.extras import require

Mol: TypeAlias = Any

_MOST_RECAP_FRAGMENTS = 500


@cache
def _rdkit(module: str = "Chem") -> Any:
    require("rdkit", "chem", "Work on the structure of molecules")
    return import_module(f"rdkit.{module}")


def require_rdkit() -> None:
    _rdkit()


def parse(smiles: str) -> Mol | None:
    with _rdkit("rdBase").BlockLogs():
        return _rdkit().MolFromSmiles(smiles)


def why_invalid(smiles: str) -> str:
    with _rdkit("rdBase").BlockLogs():
        loose = _rdkit().MolFromSmiles(smiles, sanitize=False)
        problems = _rdkit().DetectChemistryProblems(loose) if loose else ()
    if problems:
        return str(problems[0].Message()).strip()
    return "A ring, a branch or a bond is left open, or an atom is not known"


def canonical(mol: Mol) -> str:
    return str(_rdkit().MolToSmiles(mol))


def respelled(mol: Mol, seed: int) -> str:
    """`seed` is from 1 to 2**31 - 1: at 0, RDKit would go on from its last draw."""
    return str(_rdkit().MolToRandomSmilesVect(mol, 1, randomSeed=seed)[0])


def drawing(mol: Mol) -> str:
    """As SVG, on white."""
    drawer = _rdkit("Chem.Draw.rdMolDraw2D").MolDraw2DSVG(320, 200)
    drawer.DrawMolecule(mol)
    drawer.FinishDrawing()
    return str(drawer.GetDrawingText())


def scaffold(mol: Mol) -> str:
    """Murcko's, without stereochemistry. It is empty where there is no ring."""
    return str(_rdkit("Chem.Scaffolds.MurckoScaffold").MurckoScaffoldSmiles(mol=mol))


def scaffold_key(smiles: str, mol: Mol | None) -> int:
    """Equal for molecules of one scaffold. What cannot be parsed is a scaffold by itself."""
    return xxh3_64_intdigest((smiles if mol is None else scaffold(mol)).encode())


def _scaffolds(mol: Mol) -> list[str]:
    core = _rdkit("Chem.Scaffolds.MurckoScaffold").GetScaffoldForMol(mol)
    partial = 0 < core.GetNumHeavyAtoms() < mol.GetNumHeavyAtoms()
    return [scaffold(mol)] if partial else []


def _brics(mol: Mol) -> list[str]:
    found = _rdkit("Chem.BRICS").BRICSDecompose(mol, minFragmentSize=3)
    return sorted(found - {canonical(mol)})


class _RecapNodes(dict[str, Any]):
    """RECAP's fragments double with each bond that it cuts. This stops it by refusing more."""

    def __setitem__(self, smiles: str, node: Any) -> None:
        if len(self) > _MOST_RECAP_FRAGMENTS:  # One is the molecule itself.
            raise OverflowError
        super().__setitem__(smiles, node)


def _recap(mol: Mol) -> list[str]:
    # `GetAllChildren` gives the same, but walks every order of the cuts.
    nodes = _RecapNodes()
    with suppress(OverflowError):
        _rdkit("Chem.Recap").RecapDecompose(mol, allNodes=nodes, minFragmentSize=3)
    return sorted(nodes.keys() - {canonical(mol)})


def _components(mol: Mol) -> list[str]:
    parts = _rdkit().GetMolFrags(mol, asMols=True)
    return sorted(map(canonical, parts)) if len(parts) > 1 else []


FRAGMENTS: dict[str, Callable[[Mol], list[str]]] = {
    "brics": _brics,
    "recap": _recap,
    "mol_frags": _components,
    "scaffold": _scaffolds,
}
"""The fragments to draw from. None of them is the whole molecule."""

PROPERTIES: dict[str, Callable[[Mol], float]] = {
    "logp": lambda mol: _rdkit("Chem.Crippen").MolLogP(mol),
    "sascore": lambda mol: _rdkit("Contrib.SA_Score.sascorer").calculateScore(mol),
    "mol_weight": lambda mol: _rdkit("Chem.Descriptors").ExactMolWt(mol) / 100,
}
"""As Llamol defines them."""
