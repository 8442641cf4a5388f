"""Molecules to examples, a whole chunk at a time."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from tokenloom.building.encoder import Encoder
from tokenloom.core.arrays import Array, Ragged, offsets_of
from tokenloom.core.errors import Finding
from tokenloom.core.examples import Examples
from tokenloom.core.framing import frame_short
from tokenloom.core.log import Log
from tokenloom.core.schema import Field
from tokenloom.core.shuffling import key_of, scramble
from tokenloom.tasks.molecules import context
from tokenloom.tasks.molecules.columns import Molecules
from tokenloom.tasks.molecules.options import MoleculesOptions
from tokenloom.tasks.molecules.smiles import Lexed, lex
from tokenloom.tasks.molecules.spelling import Speller, name_tokens
from tokenloom.tasks.molecules.vocabulary import SmilesTokenizer
from tokenloom.tokenizers.base import Tokenizer

DEFAULT_MAX_LENGTH = 256
_UNKNOWN = "unknown token "


class MoleculesEncoder(Encoder):
    options: MoleculesOptions
    names_unknown_tokens = True

    def __init__(self, tokenizer: Tokenizer, options: MoleculesOptions) -> None:
        limit = options["max_length"] or DEFAULT_MAX_LENGTH
        super().__init__(tokenizer, options | {"max_length": limit})
        self._speller = Speller(tokenizer)
        self._frame = self._speller.frame
        known = context.stored(tokenizer.files.files)
        self._columns = {name: known[name] for name in options["context"] or ()}
        self.context = {name: column.names for name, column in self._columns.items()}
        self.fields = list(self._fields())

    def _fields(self) -> Iterator[Field]:
        yield Field("smiles", pa.string())
        if self.context:
            kinds = {
                name: pa.float32() if names is None else pa.int32()
                for name, names in self.context.items()
            }
            yield Field("context", pa.struct(kinds))
        if self.options["fragments"]:
            narrow = pa.from_numpy_dtype(np.min_scalar_type(len(self.tokenizer.pieces) - 1))
            yield Field("fragments", pa.list_(pa.string()))
            yield Field("fragments_ids", pa.list_(pa.list_(narrow)), role="internal")
        if self.options["fragments"] == "scaffold":
            yield Field("scaffold", pa.uint64())

    def encode(self, records: Molecules, log: Log) -> Examples:
        values, kept = self._context(records, log)
        rows = np.flatnonzero(kept)
        molecules = records.keep(kept)
        ids = self._ids(molecules.smiles, molecules.lexed, molecules.lines, log)
        ids = frame_short(ids, *self._frame)
        columns = {"smiles": molecules.smiles}
        if values:
            columns["context"] = pa.StructArray.from_arrays(values.values(), list(values)).take(
                rows
            )
        if self.options["fragments"] and len(molecules):
            columns |= self._fragments(molecules, log)
        return Examples(ids, np.ones(len(ids.values), bool), rows, columns)

    def digests(self, examples: Examples, hashes: Array) -> Array:
        key = key_of(self.tokenizer.vocabulary_digest, self.options["fragments"], *self._columns)
        digests = scramble(hashes + examples.ids.lengths.astype(np.uint64), key)
        for column in examples.columns["context"].flatten() if self._columns else ():
            bits = column.cast(pa.float64()).fill_null(np.inf).to_numpy().view(np.uint64)
            digests = scramble(digests ^ bits, key)
        return digests

    def review(self, tally: Finding, counts: Mapping[str, int]) -> Finding:
        if tally.code != "unknown-token":
            return tally
        unknown = {k.removeprefix(_UNKNOWN): n for k, n in counts.items() if k.startswith(_UNKNOWN)}
        advice = "Each is encoded as the unknown token. Add them, or learn with --tokenizer smiles."
        message = f"{tally.message}\n{name_tokens(Counter(unknown))}.\n{advice}"
        return dataclasses.replace(tally, message=message)

    def _context(self, molecules: Molecules, log: Log) -> tuple[dict[str, pa.Array], Array]:
        """Each column's values, and the rows that are neither bad nor filtered for them."""
        values, kept = {}, np.ones(len(molecules), bool)
        for name, column in self._columns.items():
            values[name] = column.encode(cells := molecules.context[name])
            for row, reason in column.faults(name, cells, values[name]):
                if kept[row]:
                    log.reject(int(molecules.lines[row]), reason)
                    kept[row] = False
        for name, own in values.items():
            missing = kept & own.is_null().to_numpy(zero_copy_only=False)
            lines = molecules.lines[missing]
            if self.options["drop_missing"]:
                log.filter("missing-value", lines, f"rows left out for lack of {name}: {{count}}")
                kept &= ~missing
            elif len(lines):
                message = f"rows with no {name}, which the loader masks: {{count}}"
                log.tally("note", "masked-value", int(lines[0]), message, len(lines))
        return values, kept

    def _ids(self, smiles: pa.StringArray, lexed: Lexed, lines: Array, log: Log) -> Ragged:
        if isinstance(self.tokenizer, SmilesTokenizer):
            ids = self.tokenizer.number(lexed)
        else:
            ids = self.tokenizer.encode_in(None, smiles.to_pylist(), literal=True)
        for row in self._speller.rows_with_unknown(ids).tolist():
            unknown = self._speller.unknown(smiles[row].as_py(), ids[row])
            log.counts.update({_UNKNOWN + token: count for token, count in unknown.items()})
            message = "tokens that the vocabulary lacks: {count}"
            log.tally("warning", "unknown-token", int(lines[row]), message, unknown.total())
        return ids

    def _fragments(self, molecules: Molecules, log: Log) -> dict[str, pa.Array]:
        fragments = molecules.derived["fragments"]
        counts, every = fragments.value_lengths().to_numpy(), fragments.flatten()
        ids = self._ids(every, lex(every), np.repeat(molecules.lines, counts), log)
        narrow = ids.values.astype(np.min_scalar_type(len(self.tokenizer.pieces) - 1))
        each = pa.ListArray.from_arrays(ids.offsets.astype(np.int32), narrow)
        offsets = offsets_of(counts).astype(np.int32)
        columns = {"fragments": fragments, "fragments_ids": pa.ListArray.from_arrays(offsets, each)}
        if "scaffold" in molecules.derived:
            columns["scaffold"] = molecules.derived["scaffold"]
        return columns
