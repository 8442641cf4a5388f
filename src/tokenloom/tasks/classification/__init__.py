"""Classification: one label for a text, or for a pair of texts."""

from functools import partial
from typing import Any

from tokenloom.chat.options import SpellingOptions
from tokenloom.core.records import Dialect
from tokenloom.core.rows import Row
from tokenloom.core.spec import Lazy, TaskSpec
from tokenloom.tasks.classification import labels, records
from tokenloom.tasks.options import LabelOptions


class ClassificationOptions(LabelOptions, SpellingOptions, total=False):
    pass


def _is_asked_for(row: Row, options: ClassificationOptions) -> bool:
    """Otherwise such rows are plain documents."""
    return options["task"] == "classification"


def _label_of(store: Any, example: Row) -> list[str]:
    number = example["labels"]
    return [f"label: {store.label_names[number]}" if number >= 0 else "no label"]


SPEC = TaskSpec(
    name="classification",
    encoder=Lazy(f"{__name__}.encoder:ClassificationEncoder"),
    options=ClassificationOptions,
    dialects=[
        Dialect("labelled", "classification", records.matches, records.parse, 9, _is_asked_for)
    ],
    keys=("label", *(key for keys in records.TEXT_KEYS for key in keys)),
    prepare_row=labels.with_label_named,
    read=Lazy(f"{__name__}.tables:read"),
    survey=labels.survey,
    settle=labels.settle,
    writers={
        "jsonl": partial(Lazy("tokenloom.building.destination:json_rows"), as_row=records.as_row)
    },
    objective=Lazy("tokenloom.training.objectives.classes:SequenceClasses"),
    scorer=Lazy(f"{__name__}.scorer:ClassificationScorer"),
    side_lines=_label_of,
    words_in="records",
    explorer=Lazy(f"{__name__}.explorer:ClassificationViews"),
)
