"""The first pass over molecules: the vocabulary, and what each context column holds."""

from __future__ import annotations

import dataclasses
from collections import Counter
from contextlib import suppress
from functools import partial
from importlib.metadata import PackageNotFoundError, version

import msgspec
import numpy as np

from tokenloom.building.passes import Passes
from tokenloom.core.errors import UsageError, quote
from tokenloom.core.log import Log
from tokenloom.core.options import check_names
from tokenloom.reading.chunk import Chunk
from tokenloom.reading.columns import column_names
from tokenloom.records.decoding import Decoder
from tokenloom.tasks.molecules import context, cxsmiles
from tokenloom.tasks.molecules.columns import skim_molecules
from tokenloom.tasks.molecules.reading import may_need_rdkit, prepare, read
from tokenloom.tasks.molecules.smiles import rare_places, rare_tokens
from tokenloom.tasks.molecules.vocabulary import learnt
from tokenloom.tokenizers.base import Tokenizer
from tokenloom.tokenizers.fetching import fetch
from tokenloom.tokenizers.files import TokenizerFiles
from tokenloom.tokenizers.loading import load_tokenizer

LEARN = "smiles"


def learn(passes: Passes, tokenizer: object) -> Tokenizer:
    """The tokenizer, with the tables of the context columns among its files."""
    options = passes.decoder.options
    files = None if tokenizer == LEARN else _files_of(tokenizer)
    wanted = options["context"] or ()
    if len(set(wanted)) < len(wanted):
        raise UsageError(f"context names a column twice: {', '.join(wanted)}.")
    headings = column_names(passes.first)
    if may_need_rdkit(options):
        passes.rewrite("Asking RDKit", prepare, _rdkit_version())
    tokens, seen = set[str](), {name: Counter[str]() for name in wanted}
    for found, kinds in passes.look("Surveying", _survey) if wanted or not files else ():
        tokens.update(found)
        for name in wanted:
            seen[name].update(kinds[name])

    files = files or learnt(tokens).files
    given, columns = context.stored(files.files), {}
    for name, counts in seen.items():
        if counts["rows"] and not counts["present"]:
            check_names([name], headings or [name], "context column")
            raise UsageError(f"No record has the context column {quote(name)}.")
        columns[name] = context.decide(name, counts, given.get(name), options["decimal"])
    if named := {name: set[str]() for name, own in columns.items() if own.names is not None}:
        for words in passes.look("Finding names", partial(_names, columns=list(named)), [*named]):
            for name, known in named.items():
                known.update(words[name])
                context.check_count(name, len(known))
        columns |= {name: columns[name].with_names(known) for name, known in named.items()}
    tables = {context.FILE: msgspec.json.encode(given | columns)}
    return load_tokenizer(TokenizerFiles(files.name, {**files.files, **tables}))


def _rdkit_version() -> str | None:
    """It may not be installed, where the table has every column that it could compute."""
    with suppress(PackageNotFoundError):
        return version("rdkit")
    return None


def _files_of(tokenizer: object) -> TokenizerFiles:
    return tokenizer.files if isinstance(tokenizer, Tokenizer) else fetch(tokenizer)


def _survey(decoder: Decoder, chunk: Chunk) -> tuple[set[str], dict[str, Counter[str]]]:
    unsifted = chunk.sample is None and not (chunk.earlier or decoder.options["drop_mixtures"])
    only_tokens = unsifted and chunk.header and not decoder.options["context"]
    if only_tokens and (tokens := _from_few_lines(decoder, chunk)) is not None:
        return tokens, {}
    log = Log(chunk.file)
    molecules = skim_molecules(decoder, cxsmiles.with_tabs(chunk), log) if unsifted else None
    molecules = molecules or read(decoder, chunk, log)
    tokens = rare_tokens(molecules.smiles)
    if "fragments" in molecules.derived:
        tokens |= rare_tokens(molecules.derived["fragments"].flatten())
    return tokens, {
        name: context.count_kinds(cells)
        + Counter(rows=len(cells), present=int((~molecules.absent[name]).sum()))
        for name, cells in molecules.context.items()
    }


def _from_few_lines(decoder: Decoder, chunk: Chunk) -> set[str] | None:
    """The rare tokens, if each is in a sound molecule on the first line that seems to spell it."""
    data = chunk.data
    places = rare_places(data, np.array([0, len(data)]))
    spans = {(data.rfind(b"\n", 0, at) + 1, data.find(b"\n", at) + 1 or None) for at in places}
    few = dataclasses.replace(chunk, data=b"\n".join(data[a:b].rstrip(b"\n") for a, b in spans))
    smiles = read(decoder, few, Log(chunk.file)).smiles
    marks = (
        sum(map(text.count, "[%"))
        for text in (few.data.decode("latin-1"), "".join(smiles.to_pylist()))
    )
    return rare_tokens(smiles) if next(marks) == next(marks) else None


def _names(decoder: Decoder, chunk: Chunk, columns: list[str]) -> dict[str, set[str]]:
    cells = read(decoder, chunk, Log(chunk.file)).context
    return {
        name: set(cells[name].drop_null().unique().cast("string").to_pylist()) for name in columns
    }
