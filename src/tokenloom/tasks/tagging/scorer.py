"""Scoring a token classifier. Its labels are matched to the store's by name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenloom.core.arrays import Ragged, ranges
from tokenloom.core.errors import UsageError, quote
from tokenloom.core.examples import Example
from tokenloom.core.options import check_names
from tokenloom.scoring.model import Model
from tokenloom.scoring.scorer import Block, Scorer, confusion_table
from tokenloom.store.store import Store
from tokenloom.tasks.tagging.entities import EntityMetrics
from tokenloom.tasks.tagging.tags import (
    OUTSIDE,
    Scheme,
    as_iob2,
    can_spell_iob2,
    split_tag,
    to_iob2,
)


def scheme_of(store: Store) -> Scheme:
    """A store is in IOB2, unless it was given the names of IOB1."""
    written = store.manifest.options["tag_scheme"]
    return "iob1" if written == "iob1" and not can_spell_iob2(store.label_names or []) else "iob2"


class TaggingScorer(Scorer):
    def __init__(self, store: Store, model: Model, options: Mapping[str, Any]) -> None:
        super().__init__(store, model, options)
        stated = model.module.config.id2label
        theirs, ours = [stated[number] for number in sorted(stated)], store.label_names or []
        self._compare_types(ours, theirs)
        self._scheme = scheme_of(store)
        ours, theirs = ([self._read(name) for name in names] for names in (ours, theirs))
        self._order = list(dict.fromkeys(ours))
        self._names = list(dict.fromkeys(ours + theirs))
        self._ours, self._theirs = (
            np.array([self._names.index(n) for n in side]) for side in (ours, theirs)
        )
        self._metrics, self._loss, self._scored = EntityMetrics(), 0.0, 0

    @classmethod
    def model_kind(cls, store: Store) -> str:
        return "TokenClassification"

    def _read(self, name: str) -> str:
        return OUTSIDE if split_tag(name)[1] in self.options["ignore_type"] else as_iob2(name)

    def _compare_types(self, ours: list[str], theirs: list[str]) -> None:
        data, known = ({split_tag(name)[1] for name in names} - {""} for names in (ours, theirs))
        check_names(self.options["ignore_type"], sorted(data | known), "type")
        if set(ours).isdisjoint(theirs):
            raise UsageError(
                f"The model's labels, {quote(theirs)}, have no name in common with the store's, "
                f"{quote(ours)}. Set id2label in the model's config."
            )
        for kind in sorted((data ^ known) - set(self.options["ignore_type"])):
            if kind in known:
                effect = f"Predicting it counts as spurious. --ignore-type {kind} reads it as O."
                self.warn(
                    "type-not-in-data",
                    f"the model knows the type {kind}, and the data does not\n{effect}",
                )
            else:
                effect = "Its words have no loss, and its entities count as errors."
                self.warn(
                    "type-not-in-model",
                    f"the data has the type {kind}, and the model does not\n{effect}",
                )

    def score(self, examples: Sequence[Example]) -> tuple[pa.Table, dict[str, pa.Array]]:
        ids = Ragged.from_arrays([example["input_ids"] for example in examples])
        log_probabilities, hidden = self._run(ids)
        # Classes that have one name here, such as an ignored type and O, pool their probability.
        by_name = np.full((len(self._names), len(ids.values)), -np.inf, np.float32)
        for column, name in enumerate(self._theirs):
            by_name[name] = np.logaddexp(by_name[name], log_probabilities[:, column])
        every = np.arange(len(ids.values))
        predictions = self._theirs[log_probabilities.argmax(axis=1)]
        stored, word_ids = (
            np.concatenate([e[key] for e in examples]) for key in ("labels", "word_ids")
        )
        labels = self._ours[stored.clip(0)]
        has_loss = (stored >= 0) & np.isin(labels, self._theirs)
        losses = np.where(has_loss, -by_name[labels, every], 0)

        names = pa.array(self._names)
        columns = {
            "example": np.repeat([example["number"] for example in examples], ids.lengths),
            "position": ranges(0, ids.lengths).astype(np.int32),
            "token_id": ids.values.astype(np.int32),
            "token": self.pieces.take(ids.values),
            "word_id": word_ids.astype(np.int32),
            "word": pa.array(
                [word for example in examples for word in _words(example)], pa.string()
            ),
            "label": names.take(pa.array(labels, mask=stored < 0)),
            "prediction": names.take(predictions),
            "confidence": np.exp(by_name[predictions, every]),
            "loss": pa.array(losses, mask=~has_loss),
        }
        if hidden is not None:
            columns["hidden_state"] = pa.FixedSizeListArray.from_arrays(
                hidden.ravel(), hidden.shape[1]
            )
        own = {
            "id": pa.array([example["id"] for example in examples], pa.string()),
            "loss": pa.array(np.add.reduceat(losses, ids.starts)),
        }
        return pa.table(columns), own

    def _run(self, ids: Ragged) -> tuple[Any, Any]:
        """Each token's log-probabilities, and its last hidden state if that is wanted."""
        wanted = self.options["hidden_states"]
        scores = np.empty((len(ids.values), len(self._theirs)), np.float32)
        hidden = None
        for own, inputs in self.model.batches([ids[row] for row in range(len(ids))]):
            output = self.model.module(**inputs, output_hidden_states=wanted)
            real, places = (
                inputs["attention_mask"].bool(),
                ranges(ids.starts[own], ids.lengths[own]),
            )
            scores[places] = output.logits[real].float().log_softmax(-1).cpu().numpy()
            if wanted:
                states = output.hidden_states[-1][real].half().cpu().numpy()
                hidden = (
                    np.empty((len(scores), states.shape[1]), np.float16)
                    if hidden is None
                    else hidden
                )
                hidden[places] = states
        return scores, hidden

    def add(self, tokens: pa.Table, examples: pa.Table) -> None:
        self._loss += pc.sum(tokens["loss"].cast(pa.float64())).as_py() or 0
        self._scored += pc.count(tokens["loss"]).as_py()
        record_of = dict(
            zip(*(examples[key].to_pylist() for key in ("example", "record")), strict=True)
        )
        labelled = tokens.select(["example", "word_id", "label", "prediction"]).drop_null()
        rows = zip(*(column.to_pylist() for column in labelled.columns), strict=True)
        for _, sentence in groupby(rows, key=lambda row: record_of[row[0]]):
            words = [next(pieces) for _, pieces in groupby(sentence, key=lambda row: row[1])]
            sides = ([word[column] for word in words] for column in (2, 3))
            self._metrics.add(*(to_iob2(tags, self._scheme) for tags in sides))

    def metrics(self) -> dict[str, Any]:
        return self._metrics.report(self._order) | {"loss": self._loss / max(self._scored, 1)}

    @staticmethod
    def summary(metrics: Mapping[str, Any]) -> Iterator[Block]:
        for mode, meaning in (
            ("strict", "only B- opens an entity"),
            ("lenient", "a stray I- does too"),
        ):
            rows = [[f"{mode.title()} ({meaning})", "Precision", "Recall", "F1", "Entities"]]
            for name, own in (*metrics[mode]["types"].items(), ("All", metrics[mode])):
                rates = (f"{own[rate]:.3f}" for rate in ("precision", "recall", "f1"))
                rows.append([name, *rates, f"{own['support']:,}"])
            yield rows
        yield confusion_table(metrics["confusion"])
        yield "Errors (strict): " + ", ".join(
            f"{n:,} {kind}" for kind, n in metrics["errors"].items()
        )


def _words(example: Example) -> list[str | None]:
    numbers = example["word_ids"].tolist()
    first = next(number for number in numbers if number >= 0)
    return [example["words"][number - first] if number >= 0 else None for number in numbers]
