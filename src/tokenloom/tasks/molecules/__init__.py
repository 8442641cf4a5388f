"""Molecules: `[CLS]`, the tokens of a SMILES string and `[SEP]`, with conditions beside them.

`reading` gives a chunk as `columns`. A first pass, `learning`, finds the `vocabulary`, and the
`encoder` makes examples. `batches` adds conditions and fragments as they are served.
"""

from collections.abc import Iterator
from typing import Any

from tokenloom.core.records import Dialect
from tokenloom.core.rows import Row
from tokenloom.core.spec import Container, Lazy, TaskSpec, TokenizerKind
from tokenloom.tasks.molecules import records
from tokenloom.tasks.molecules.options import (
    ConditionOptions,
    MoleculesOptions,
    apply_smiles_defaults,
)

__all__ = ["SPEC", "MoleculesOptions"]


def _part(path: str) -> Lazy:
    return Lazy(f"{__name__}.{path}")


def _name_fragments(store: Any, example: Row) -> None:
    if "fragments" in example:
        example["fragment_kind"] = store.manifest.options["fragments"]


def _conditions_of(store: Any, example: Row) -> Iterator[str]:
    for name, value in example.get("context", {}).items():
        names = store.context[name]
        if value is None:
            yield f"{name}: missing"
        else:
            yield f"{name}: {value:g}" if names is None else f"{name}: {names[value]}"
    if fragments := example.get("fragments"):
        yield f"fragments: {'  '.join(fragments)}"


SPEC = TaskSpec(
    name="molecules",
    encoder=_part("encoder:MoleculesEncoder"),
    options=MoleculesOptions,
    prepare_options=apply_smiles_defaults,
    dialects=[
        Dialect(
            "molecule", "molecules", records.matches, _part("columns:parse"), 80, keeps_case=True
        )
    ],
    keys=("smiles",),
    keys_enough_alone=("smiles",),
    containers=[
        Container("smi", (".smi", ".smiles"), _part("smi:is_smi"), _part("smi:cut_smi"), 40)
    ],
    key_advice=_part("columns:ColumnAdvice"),
    read=_part("reading:read"),
    as_built=_part("reading:as_built"),
    learn=_part("learning:learn"),
    tokenizers=[
        TokenizerKind(
            "smiles",
            _part("vocabulary:vocabulary_files"),
            "vocab.txt",
            _part("vocabulary:SmilesTokenizer"),
        )
    ],
    complete_example=_name_fragments,
    splits={"scaffold": _part("scaffolds:hold_out_scaffolds")},
    batch_step=_part("batches.step:ConditionStep"),
    loader_options=ConditionOptions,
    side_lines=_conditions_of,
    words_in=None,
    explorer=_part("explorer:MoleculesViews"),
)
