"""Scoring pairs: each side's log-probability, and how often the chosen one is the likelier."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tokenloom.core.errors import UsageError, plural
from tokenloom.core.examples import Example
from tokenloom.scoring.language import LanguageScorer
from tokenloom.scoring.model import Model
from tokenloom.scoring.scorer import Block
from tokenloom.store.store import Store

SIDES = "chosen", "rejected"


class PreferenceScorer(LanguageScorer):
    # Part of a side's log-probability would be no reference for DPO.
    cuts_long_examples = False

    def __init__(self, store: Store, model: Model, options: Mapping[str, Any]) -> None:
        # With tied embeddings, such a model loads as a language model without complaint.
        classes = type(model.module).__name__, *(model.module.config.architectures or ())
        if any(name.endswith("ForSequenceClassification") for name in classes):
            raise UsageError(
                f"{model.name} is a reward model, and gives no log-probabilities. For its "
                "accuracy, call LoaderTrainer.evaluate with objective=Reward()."
            )
        super().__init__(store, model, options)
        self._totals: Counter[str] = Counter()

    def score(self, examples: Sequence[Example]) -> tuple[pa.Table, dict[str, pa.Array]]:
        tokens, own = super().score(examples)
        sides = pa.array([each["side"] for each in examples])
        return tokens, own | {"side": sides, "logprob": pc.negate(own["loss"])}

    def add(self, tokens: pa.Table, examples: pa.Table) -> None:
        super().add(tokens, examples)
        sides = examples.group_by(["record", "side"], use_threads=False).aggregate(
            [("logprob", "sum"), ("scored", "sum")]
        )
        for _, rows in groupby(sides.to_pylist(), itemgetter("record")):
            found = {row["side"]: (row["logprob_sum"], row["scored_sum"]) for row in rows}
            for side, (logprob, labels) in found.items():
                self._totals.update({side: 1, f"{side} logprob": logprob, f"{side} labels": labels})
            if len(found) == 2:
                (good, good_labels), (bad, bad_labels) = (found[side] for side in SIDES)
                is_right_by_mean = good * bad_labels > bad * good_labels
                self._totals.update(
                    pairs=1, right=int(good > bad), right_by_mean=int(is_right_by_mean)
                )

    def metrics(self) -> dict[str, Any]:
        totals = self._totals

        def mean(total: str, count: str) -> float | None:
            return totals[total] / totals[count] if totals[count] else None

        sides = {
            side: {
                "answers": totals[side],
                "logprob": mean(f"{side} logprob", side),
                "labels": mean(f"{side} labels", side),
            }
            for side in SIDES
        }
        rates = {
            "accuracy": mean("right", "pairs"),
            "accuracy_by_mean": mean("right_by_mean", "pairs"),
        }
        return {"pairs": totals["pairs"], **rates, **sides, **super().metrics()}

    @staticmethod
    def summary(metrics: Mapping[str, Any]) -> Iterator[Block]:
        if metrics["pairs"]:
            yield (
                f"Accuracy {metrics['accuracy']:.3f} on {plural(metrics['pairs'], 'pair')}, "
                f"or {metrics['accuracy_by_mean']:.3f} by the mean log-probability of a label."
            )
        rows = (
            [side, f"{own['answers']:,}", f"{own['logprob']:,.2f}", f"{own['labels']:,.1f}"]
            for side in SIDES
            if (own := metrics[side])["answers"]
        )
        yield [["Side", "Answers", "Mean log-probability", "Mean labels"], *rows]
