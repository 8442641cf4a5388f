"""Each side through the chat encoder. A pair is kept only if both sides are."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from tokenloom.building.encoder import Encoder
from tokenloom.chat.choosing import chat_encoder
from tokenloom.chat.options import ChatOptions
from tokenloom.core.arrays import Array
from tokenloom.core.errors import Finding, UsageError
from tokenloom.core.examples import Examples
from tokenloom.core.log import Log
from tokenloom.core.schema import Field
from tokenloom.tasks.preference.records import Preference
from tokenloom.tokenizers.base import Tokenizer

_LONGER = "pairs whose chosen answer is the longer: {count}"
_WORTH_A_WARNING = 0.6


class PreferenceEncoder(Encoder):
    objective = "preference"
    batching = "tree"
    fields = (
        Field("side", pa.string(), role="side"),
        Field("margin", pa.float32(), padding=0.0, role="for-loss"),
    )

    def __init__(self, tokenizer: Tokenizer, options: ChatOptions) -> None:
        super().__init__(tokenizer, options)
        if options["prompts"]:
            raise UsageError(
                "For the prompts of preference data, pass --reply chosen with --prompts."
            )
        self.inner = self._chat = chat_encoder(tokenizer, options)
        self.template = self._chat.template

    def encode(self, records: Sequence[Preference], log: Log) -> Examples:
        names, sides, owners = [], [], []
        for number, record in enumerate(records):
            for name, side in record.sides.items():
                side.line = record.line
                names.append(name)
                sides.append(side)
                owners.append(number)
        examples = self._chat.encode(sides, of_sides := Log(log.file))
        log.join(_once_a_record(of_sides))
        owner_of = np.array(owners, np.int64)
        if len(failed := owner_of[np.bincount(examples.records, minlength=len(sides)) == 0]):
            examples = examples.keep(~np.isin(owner_of[examples.records], failed))
        _compare_sides(examples, owner_of, records, log)
        kept = owner_of[examples.records]
        columns = {
            "side": pa.array([names[side] for side in examples.records], pa.string()),
            "margin": pa.array([records[number].margin for number in kept], pa.float32()),
        }
        return Examples(examples.ids, examples.mask, kept, columns)

    def review(self, tally: Finding, counts: Mapping[str, int]) -> Finding:
        if tally.code != "longer-chosen":
            return tally
        share = tally.count / counts["pairs"]
        message = f"{tally.message} of {counts['pairs']:,} ({share:.0%})"
        if share < _WORTH_A_WARNING:
            return dataclasses.replace(tally, message=message)
        harm = "A model can fit these by length alone, and so learn to be wordy."
        return dataclasses.replace(tally, level="warning", message=f"{message}\n{harm}")


def _once_a_record(log: Log) -> Log:
    """Both sides have the prompt, and so its faults."""
    firsts: dict[object, Finding] = {}
    for each in log.findings:
        firsts.setdefault(each.line if each.level == "error" else each, each)
    log.findings = list(firsts.values())
    log.counts["rejected"] = sum(each.level == "error" for each in log.findings)
    return log


def _compare_sides(
    examples: Examples, owner_of: Array, records: Sequence[Preference], log: Log
) -> None:
    """`examples.records` are the sides' numbers. A pair's chosen side comes first."""
    labels = np.bincount(examples.records, examples.targets, len(owner_of))
    chosen = np.flatnonzero((owner_of[1:] == owner_of[:-1]) & (labels[1:] > 0))
    log.counts["pairs"] += len(chosen)
    if len(longer := chosen[labels[chosen] > labels[chosen + 1]]):
        log.tally("note", "longer-chosen", records[owner_of[longer[0]]].line, _LONGER, len(longer))
    for side in chosen[labels[chosen] == labels[chosen + 1]]:
        first, middle, stop = examples.ids.offsets[
            examples.records.searchsorted(side + np.arange(3))
        ]
        if np.array_equal(examples.ids.values[first:middle], examples.ids.values[middle:stop]):
            headline = "the chosen and the rejected side have the same tokens"
            log.add(
                "warning",
                "equal-sides",
                records[owner_of[side]].line,
                headline,
                "Such a pair teaches nothing.",
            )
