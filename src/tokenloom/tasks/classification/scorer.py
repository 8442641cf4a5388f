"""Scoring a classifier. Its labels are matched to the store's by name, in any letter case."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenloom.core.arrays import Array, Ragged, ranges
from tokenloom.core.errors import UsageError, plural, quote
from tokenloom.core.examples import Example
from tokenloom.scoring.model import Model
from tokenloom.scoring.scorer import Block, Scorer, confusion_table
from tokenloom.store.store import Store
from tokenloom.training.models import reads_last_token, takes
from tokenloom.training.objectives.classes import with_own_padding

_RATES = "precision", "recall", "f1"


class ClassificationScorer(Scorer):
    def __init__(self, store: Store, model: Model, options: Mapping[str, Any]) -> None:
        super().__init__(store, model, options)
        stated = model.module.config.id2label
        self._ours = store.label_names or []
        self._theirs = self._matched([str(stated[number]) for number in sorted(stated)])
        self._names = list(dict.fromkeys(self._ours + self._theirs))
        self._counts = np.zeros((len(self._names),) * 2, np.int64)
        self._losses: list[float] = []

    @classmethod
    def model_kind(cls, store: Store) -> str:
        return "SequenceClassification"

    def _matched(self, theirs: list[str]) -> list[str]:
        """The model's classes, each by the store's name for it if it has one."""
        ours = self._ours
        folded = {name.casefold(): name for name in ours}
        matched = [name if name in ours else folded.get(name.casefold(), name) for name in theirs]
        if ours and set(ours).isdisjoint(matched):
            numbers = [str(number) for number in range(len(theirs))]
            if len(ours) == len(theirs) and theirs == [f"LABEL_{each}" for each in numbers]:
                if ours != numbers:
                    self.warn("unnamed-labels", f"unnamed labels are taken for {quote(ours, 200)}")
                return ours
            if set(ours) <= set(numbers):
                return numbers
            raise UsageError(
                f"The model's labels, {quote(theirs)}, have no name in common with the store's, "
                f"{quote(ours)}. Set id2label in the model's config."
            )
        for name in ours:
            if name not in matched:
                effect = "Its examples have no loss, and count as errors."
                self.warn(
                    "type-not-in-model",
                    f"the data has the label {name}, and the model does not\n{effect}",
                )
        return matched

    def score(self, examples: Sequence[Example]) -> tuple[pa.Table, dict[str, pa.Array]]:
        ids = Ragged.from_arrays([each["input_ids"] for each in examples])
        tokens = {
            "example": np.repeat([each["number"] for each in examples], ids.lengths),
            "position": ranges(0, ids.lengths).astype(np.int32),
            "token_id": ids.values.astype(np.int32),
            "token": self.pieces.take(ids.values),
        }
        scores = self._log_probabilities(examples)
        labels = [self._ours[each["labels"]] if each["labels"] >= 0 else None for each in examples]
        losses = [
            -own[self._theirs.index(label)] if label in self._theirs else None
            for own, label in zip(scores.tolist(), labels, strict=True)
        ]
        return pa.table(tokens), {
            "id": pa.array([each["id"] for each in examples], pa.string()),
            "label": pa.array(labels, pa.string()),
            "prediction": pa.array(self._theirs).take(scores.argmax(axis=1)),
            "confidence": pa.array(np.exp(scores.max(axis=1))),
            "loss": pa.array(losses, pa.float64()),
        }

    def _log_probabilities(self, examples: Sequence[Example]) -> Array:
        module, scores = self.model.module, np.empty((len(examples), len(self._theirs)), np.float32)
        has_types = "token_type_ids" in examples[0] and takes(module, "token_type_ids")
        cannot_pad = (
            reads_last_token(module) and module.config.get_text_config().pad_token_id is None
        )
        for numbers in np.arange(len(examples)).reshape(-1, 1 if cannot_pad else len(examples)):
            for own, inputs in self.model.batches([examples[n]["input_ids"] for n in numbers]):
                rows, real = numbers[own], inputs["attention_mask"].bool()
                inputs["input_ids"] = with_own_padding(inputs, module)
                if has_types:
                    types = self.model.tensor(
                        np.concatenate([examples[n]["token_type_ids"] for n in rows])
                    )
                    inputs["token_type_ids"] = types.new_zeros(real.shape).masked_scatter(
                        real, types
                    )
                if (logits := module(**inputs).logits).ndim != 2 or logits.shape[1] < 2:
                    raise UsageError(
                        f"{self.model.name} does not give each text a choice of classes."
                    )
                scores[rows] = logits.float().log_softmax(-1).cpu().numpy()
        return scores

    def add(self, tokens: pa.Table, examples: pa.Table) -> None:
        labelled = examples.filter(examples["label"].is_valid())
        names = pa.array(self._names)
        np.add.at(
            self._counts,
            tuple(
                pc.index_in(labelled[side], names).to_numpy() for side in ("label", "prediction")
            ),
            1,
        )
        self._losses += examples["loss"].drop_null().to_pylist()

    def metrics(self) -> dict[str, Any]:
        counts, total = self._counts, int(self._counts.sum())
        sums = (
            each.tolist() for each in (counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0))
        )
        classes = {
            name: {
                "precision": right / max(predicted, 1),
                "recall": right / max(support, 1),
                "f1": 2 * right / (predicted + support),
                "support": support,
            }
            for name, right, support, predicted in zip(self._names, *sums, strict=True)
            if support or predicted
        }
        return {
            "labelled": total,
            "accuracy": int(counts.trace()) / total if total else None,
            "macro_f1": fmean(own["f1"] for own in classes.values()) if total else None,
            "loss": fmean(self._losses) if self._losses else None,
            "classes": classes,
            "confusion": {"labels": self._names, "counts": counts.tolist()},
        }

    @staticmethod
    def summary(metrics: Mapping[str, Any]) -> Iterator[Block]:
        if not metrics["labelled"]:
            yield "No example has a label. The predictions are in the run's table of examples."
            return
        yield (
            f"Accuracy {metrics['accuracy']:.3f} and macro F1 {metrics['macro_f1']:.3f}, "
            f"on {plural(metrics['labelled'], 'labelled example')}."
        )
        rows = (
            [name, *(f"{own[rate]:.3f}" for rate in _RATES), f"{own['support']:,}"]
            for name, own in metrics["classes"].items()
        )
        yield [["Label", "Precision", "Recall", "F1", "Examples"], *rows]
        yield confusion_table(metrics["confusion"])
