"""The molecules of a chunk that the options let through, and what RDKit makes of them."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from tokenloom.core.errors import BadRecord, quote
from tokenloom.core.log import Log
from tokenloom.reading.chunk import Chunk
from tokenloom.records.decoding import NOT_SAMPLED, Decoder
from tokenloom.tasks.molecules import chemistry
from tokenloom.tasks.molecules.columns import Molecules, read_molecules
from tokenloom.tasks.molecules.options import MoleculesOptions, needs_structure
from tokenloom.tasks.molecules.records import Molecule
from tokenloom.tasks.molecules.smiles import fault_in


def read(decoder: Decoder, chunk: Chunk, log: Log) -> Molecules:
    molecules = read_molecules(decoder, chunk, log)
    if decoder.options["drop_mixtures"] and not chunk.earlier:
        single = ~pc.match_substring(molecules.smiles, ".").to_numpy(zero_copy_only=False)
        message = "mixtures left out by --drop-mixtures: {count}"
        log.filter("mixture", molecules.lines[~single], message)
        molecules = molecules.keep(single)
    if chunk.sample is not None:
        drawn = np.isin(np.arange(len(molecules)), chunk.sample)
        log.filter("not-sampled", molecules.lines[~drawn], NOT_SAMPLED)
        molecules = molecules.keep(drawn)
    return molecules


def as_built(record: Molecule, options: MoleculesOptions) -> Molecule:
    if not _hashes_canonical(options):
        return record
    return replace(record, smiles=_canonical(record.smiles, chemistry.parse(record.smiles)))


def _hashes_canonical(options: MoleculesOptions) -> bool:
    return bool(options["canonical"] or options["dedupe"])


def may_need_rdkit(options: MoleculesOptions) -> bool:
    computed = chemistry.PROPERTIES.keys() & set(options["context"] or ())
    return bool(computed or needs_structure(options))


def prepare(decoder: Decoder, chunk: Chunk) -> Chunk:
    """A chunk that holds RDKit's answers, so that later passes need not ask again."""
    options, log = decoder.options, chunk.log()
    molecules = read(decoder, chunk, log)
    lacking = [
        n for n in chemistry.PROPERTIES if n in molecules.absent and molecules.absent[n].any()
    ]
    if not (len(molecules) and (lacking or needs_structure(options))):
        return molecules.as_chunk(log)

    distinct = molecules.smiles.dictionary_encode()
    spellings, kinds = distinct.dictionary.to_pylist(), distinct.indices.to_numpy()
    answers = [_answers(smiles, lacking, options) for smiles in spellings]
    columns = {
        name: pa.array([each[name] for each in answers], _TYPES.get(name, pa.string())).take(kinds)
        for name in answers[0]
    }
    valid = columns.pop("valid").to_numpy(zero_copy_only=False)
    context, absent = dict(molecules.context), dict(molecules.absent)
    for name in lacking:
        context[name] = pc.if_else(absent[name], columns.pop(name), context[name].cast(pa.string()))
        absent[name] = np.zeros(len(molecules), bool)
    molecules = dataclasses.replace(
        molecules,
        smiles=columns["canonical"] if options["canonical"] else molecules.smiles,
        context=context,
        absent=absent,
        derived=columns,
    )
    for line, kind in zip(molecules.lines[~valid].tolist(), kinds[~valid].tolist(), strict=True):
        _report(spellings[kind], line, log, options)
    return (molecules.keep(valid) if options["validate"] else molecules).as_chunk(log)


_TYPES = {"valid": pa.bool_(), "fragments": pa.list_(pa.string()), "scaffold": pa.uint64()}


def _answers(smiles: str, properties: list[str], options: MoleculesOptions) -> dict[str, Any]:
    mol = chemistry.parse(smiles)
    answers: dict[str, Any] = {"valid": mol is not None}
    for name in properties:
        answers[name] = None if mol is None else str(chemistry.PROPERTIES[name](mol))
    if _hashes_canonical(options):
        answers["canonical"] = _canonical(smiles, mol)
    if options["fragments"]:
        answers["fragments"] = [] if mol is None else chemistry.FRAGMENTS[options["fragments"]](mol)
    if options["fragments"] == "scaffold":
        answers["scaffold"] = chemistry.scaffold_key(smiles, mol)
    return answers


def _canonical(smiles: str, mol: Any) -> str:
    spelled = smiles if mol is None else chemistry.canonical(mol)
    return smiles if fault_in(spelled) else spelled


def _report(smiles: str, line: int, log: Log, options: MoleculesOptions) -> None:
    if options["validate"]:
        cause = f"{chemistry.why_invalid(smiles)}."
        log.reject(
            line, BadRecord("invalid-molecule", f"RDKit cannot parse {quote(smiles)}", cause)
        )
    else:
        message = (
            "molecules that RDKit cannot parse: {count}\n"
            "They are kept as written, with no fragment and no computed property.\n"
            "Pass --validate to make them bad records."
        )
        log.tally("warning", "invalid-molecule", line, message)
