"""The options of building, and of loading, molecules."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypedDict

from tokenloom.core.errors import UsageError
from tokenloom.core.options import Option, Options, as_list


class MoleculesOptions(Options, total=False):
    context: Annotated[
        Sequence[str] | None,
        Option(
            "Molecules: a column to keep with each example. Repeatable.",
            metavar="COLUMN",
            tidy=as_list,
        ),
    ]
    decimal: Annotated[
        Literal["point", "comma"] | None,
        Option("Molecules: the decimal mark of numbers. Detected by default."),
    ]
    drop_missing: Annotated[
        bool, Option("Molecules: leave out rows that lack a value.", False, in_read="refuse")
    ]
    drop_mixtures: Annotated[
        bool, Option("Molecules: leave out SMILES with a dot.", False, in_read="refuse")
    ]
    validate: Annotated[
        bool, Option("Molecules: reject what RDKit cannot parse.", False, in_read="refuse")
    ]
    canonical: Annotated[
        bool, Option("Molecules: rewrite as RDKit's canonical SMILES.", False, in_read="refuse")
    ]
    fragments: Annotated[
        Literal["brics", "recap", "mol_frags", "scaffold"] | None,
        Option("Molecules: find each one's fragments now, for the loader to draw from."),
    ]


class ConditionOptions(TypedDict, total=False):
    context_keys: Annotated[
        Sequence[str] | None, Option("The columns to serve. By default, all.", tidy=as_list)
    ]
    context_dropout: Annotated[Any, Option("How often to hide each condition.", 0.0)]


def needs_structure(options: MoleculesOptions) -> bool:
    return bool(
        options["validate"] or options["canonical"] or options["dedupe"] or options["fragments"]
    )


def apply_smiles_defaults(options: MoleculesOptions, tokenizer: object) -> MoleculesOptions:
    """The options with what a tokenizer for SMILES implies."""
    name = getattr(tokenizer, "name", tokenizer)
    if not isinstance(name, str) or name.partition(":")[0] != "smiles":
        return options
    if options["task"] not in (None, "molecules"):
        raise UsageError(f"The tokenizer {name} is for molecules, not for {options['task']}.")
    # RDKit takes a thousand times as long over a molecule, so small files need sharing out too.
    size = max(options["shard_bytes"] // (16 if needs_structure(options) else 1), 1)
    return options | {"task": "molecules", "shard_bytes": size}
