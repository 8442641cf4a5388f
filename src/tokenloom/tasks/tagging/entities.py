"""Entity metrics: precision, recall and F1, a confusion matrix, and errors by kind."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from tokenloom.tasks.tagging.tags import Entity, entities

KINDS = "missed", "spurious", "boundary", "type"


class EntityMetrics:
    """Sentences are added as IOB2 tags, one a word."""

    def __init__(self) -> None:
        self._counts: dict[str, Counter[tuple[str, str]]] = {
            "strict": Counter(),
            "lenient": Counter(),
        }
        self._errors: Counter[str] = Counter()
        self._confusion: Counter[tuple[str, str]] = Counter()

    def add(self, labels: Sequence[str], predictions: Sequence[str]) -> None:
        self._confusion.update(zip(labels, predictions, strict=True))
        for mode, counts in self._counts.items():
            gold, predicted = (
                entities(tags, strict=mode == "strict") for tags in (labels, predictions)
            )
            for name, found in (
                ("gold", gold),
                ("predicted", predicted),
                ("right", gold & predicted),
            ):
                counts.update((name, entity.type) for entity in found)
            if mode == "strict":
                self._errors.update(kind for kind, _ in errors(gold, predicted))

    def report(self, order: Sequence[str]) -> dict[str, Any]:
        """`order` is that of the confusion matrix, whose rows are labels."""
        modes = {}
        for mode, counts in self._counts.items():
            types = sorted({kind for _, kind in counts})
            modes[mode] = _rates(counts, types) | {
                "types": {kind: _rates(counts, [kind]) for kind in types}
            }
        seen = {tag for pair in self._confusion for tag in pair}
        names = [*order, *sorted(seen - set(order))]
        words = self._confusion.total()
        return {
            **{name: modes["strict"][name] for name in ("f1", "precision", "recall")},
            **modes,
            "words": words,
            "word_accuracy": sum(self._confusion[name, name] for name in names) / max(words, 1),
            "errors": {kind: self._errors[kind] for kind in KINDS},
            "confusion": {
                "labels": names,
                "counts": [[self._confusion[a, b] for b in names] for a in names],
            },
        }


def errors(gold: set[Entity], predicted: set[Entity]) -> Iterator[tuple[str, Entity]]:
    """Each gold entity that was not found, and each prediction that touches none, with its kind."""
    spans = {entity[:2] for entity in predicted}
    gold_words, predicted_words = (
        {w for e in side for w in range(*e[:2])} for side in (gold, predicted)
    )
    for entity in gold - predicted:
        if entity[:2] in spans:
            yield "type", entity
        else:
            yield "missed" if predicted_words.isdisjoint(range(*entity[:2])) else "boundary", entity
    for entity in predicted - gold:
        if gold_words.isdisjoint(range(*entity[:2])):
            yield "spurious", entity


def _rates(counts: Counter[tuple[str, str]], types: list[str]) -> dict[str, Any]:
    gold, predicted, right = (
        sum(counts[name, kind] for kind in types) for name in ("gold", "predicted", "right")
    )
    return {
        "precision": right / max(predicted, 1),
        "recall": right / max(gold, 1),
        "f1": 2 * right / max(gold + predicted, 1),
        "support": gold,
    }
