"""Text that the vocabulary lacks, and that has become its unknown token."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

import numpy as np

from tokenloom.building.encoder import Encoder
from tokenloom.core.arrays import Array, Ragged
from tokenloom.core.errors import Finding
from tokenloom.core.examples import Examples, ragged_of
from tokenloom.core.log import Log

_MESSAGE = "tokens that the vocabulary lacks: {count}"
_LABELS = "unknown labels"
_WORTH_A_WARNING = 0.01


def count_unknown(encoder: Encoder, examples: Examples, lines: Array, log: Log) -> None:
    """`lines` are those of the records."""
    if encoder.names_unknown_tokens or not (unknown := encoder.tokenizer.unknown_ids):
        return
    found = np.isin(examples.ids.values, unknown)
    counts = Ragged(found, examples.ids.offsets).sums()
    if (field := examples.schema.labels) is None:
        log.counts[_LABELS] += int(np.count_nonzero(found & examples.mask))
    elif encoder.label_names is None:
        labels = ragged_of(examples.columns[field.name])
        own = Ragged(np.isin(labels.values, unknown), labels.offsets).sums()
        log.counts[_LABELS] += int(own.sum())
        counts += own
    log.counts["unknown tokens"] += int(np.count_nonzero(found))
    if counts.any():
        line = int(lines[examples.records[np.argmax(counts > 0)]])
        log.tally("note", "unknown-token", line, _MESSAGE, int(counts.sum()))


def with_shares(tally: Finding, counts: Mapping[str, int]) -> Finding:
    """The whole build's tally, which is a warning from a share of 1%."""
    if tally.code != "unknown-token" or "unknown tokens" not in counts:
        return tally
    tokens = counts["unknown tokens"] / max(counts["tokens"], 1)
    labels = counts.get(_LABELS, 0) / max(counts["targets"], 1)
    parts = {"tokens": tokens, "labels": labels}
    shares = ", and ".join(f"{100 * n:.3g}% of the {what}" for what, n in parts.items() if n)
    message = (
        f"{tally.message} ({shares})\nEach is the unknown token, so the model can neither read nor "
        "write that text. Use a tokenizer that covers the data's languages."
    )
    serious = max(tokens, labels) >= _WORTH_A_WARNING
    return dataclasses.replace(tally, message=message, level="warning" if serious else "note")
