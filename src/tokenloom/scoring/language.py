"""Scoring a language model: the loss of each labelled token."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tokenloom.core.arrays import Array
from tokenloom.core.errors import UsageError
from tokenloom.core.examples import IGNORE, Example
from tokenloom.core.overflow import fit
from tokenloom.scoring.model import Model
from tokenloom.scoring.scorer import Block, Scorer
from tokenloom.store.store import Store


def predict(
    model: Model, rows: Sequence[Array], places: Sequence[Array], targets: Array
) -> tuple[Array, Array, Array]:
    """At each place: the loss of its target, the likeliest token, and that token's probability."""
    losses, confidences = np.empty((2, len(targets)), np.float32)
    predictions = np.empty(len(targets), np.int64)
    for numbers, logits in model.logits_at(rows, places):
        total, best = logits.logsumexp(-1), logits.max(-1)
        wanted = logits.gather(-1, model.tensor(targets[numbers].astype(np.int64))[:, None])[:, 0]
        losses[numbers] = (total - wanted).cpu().numpy()
        confidences[numbers] = (best.values - total).exp().cpu().numpy()
        predictions[numbers] = best.indices.cpu().numpy()
    return losses, predictions, confidences


class LanguageScorer(Scorer):
    """An example past the model's limit is cut by the store's "fit" rule."""

    cuts_long_examples = True

    @classmethod
    def model_kind(cls, store: Store) -> str:
        if not store.predicts_next_tokens:
            raise UsageError(f"score does not take the {store.manifest.objective} layout.")
        return "CausalLM"

    def __init__(self, store: Store, model: Model, options: Mapping[str, Any]) -> None:
        super().__init__(store, model, options)
        if model.is_masked:
            raise UsageError(
                f"{model.name} sees the tokens on both sides, so its loss on the next token would "
                f"mean nothing. Score {store.task} with a causal language model."
            )
        self._files: dict[str, list[float]] = defaultdict(lambda: [0.0, 0])
        self._unscored = 0

    def score(self, examples: Sequence[Example]) -> tuple[pa.Table, dict[str, pa.Array]]:
        masks = [example["labels"] != IGNORE for example in examples]
        lengths, labels = np.array([[len(mask), mask.sum()] for mask in masks]).T
        pieces = fit(
            self.store.manifest.fit, lengths, labels, self.model.limit or 2**31, masks.__getitem__
        )
        owners, starts = pieces.locate(np.arange(len(pieces)))
        rows, places = [], []
        for owner, start, length in zip(owners, starts, pieces.lengths, strict=True):
            rows.append(examples[owner]["input_ids"][start : start + length])
            places.append(np.flatnonzero(masks[owner][start + 1 : start + length]))
        nothing, counts = np.empty(0, np.int64), [len(own) for own in places]
        targets = np.concatenate(
            [nothing, *(row[own + 1] for row, own in zip(rows, places, strict=True))]
        )
        losses, predictions, confidences = predict(self.model, rows, places, targets)

        owners = np.repeat(owners, counts)
        # A model's table may be larger than its vocabulary.
        spelled = pa.array(predictions, mask=predictions >= len(self.pieces))
        tokens = {
            "example": np.array([example["number"] for example in examples])[owners],
            "position": (np.repeat(starts, counts) + np.concatenate([nothing, *places]) + 1).astype(
                np.int32
            ),
            "token_id": targets.astype(np.int32),
            "token": self.pieces.take(targets),
            "prediction": self.pieces.take(spelled),
            "confidence": confidences,
            "loss": losses,
        }
        own = {
            "targets": pa.array(labels),
            "scored": pa.array(np.bincount(owners, minlength=len(examples))),
            "loss": pa.array(np.bincount(owners, losses, len(examples)), pa.float64()),
        }
        return pa.table(tokens), own

    def add(self, tokens: pa.Table, examples: pa.Table) -> None:
        for row in examples.select(["file", "targets", "scored", "loss"]).to_pylist():
            self._files[row["file"]][0] += row["loss"]
            self._files[row["file"]][1] += row["scored"]
            self._unscored += row["targets"] - row["scored"]

    def metrics(self) -> dict[str, Any]:
        if self._unscored:
            message = f"{self._unscored:,} labels lie past the model's {self.model.limit:,} tokens"
            self.warn("not-scored", f"{message}\nThey have no loss, and are not in the perplexity.")
        overall = _rates(*map(sum, zip(*self._files.values(), strict=True)))
        return overall | {"files": {file: _rates(*totals) for file, totals in self._files.items()}}

    @staticmethod
    def summary(metrics: Mapping[str, Any]) -> Iterator[Block]:
        rows = [["File", "Labels", "Loss", "Perplexity"]]
        for name, own in (*metrics["files"].items(), ("All", metrics)):
            rates = (
                "" if own[rate] is None else f"{own[rate]:,.3f}" for rate in ("loss", "perplexity")
            )
            rows.append([name, f"{own['targets']:,}", *rates])
        yield rows


def _rates(loss: float, count: float) -> dict[str, Any]:
    mean = loss / count if count else None
    return {
        "targets": count,
        "loss": mean,
        "perplexity": None if mean is None else math.exp(min(mean, 700)),
    }
