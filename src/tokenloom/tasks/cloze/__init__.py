"""Cloze: a text with a gap, and options to fill it."""

from collections.abc import Iterator
from typing import Annotated, Literal, TypedDict

from tokenloom.core.options import Option
from tokenloom.core.records import Dialect
from tokenloom.core.rows import Row
from tokenloom.core.spec import Container, Lazy, TaskSpec
from tokenloom.tasks.cloze import records

Method = Literal["pll", "longest-piece"]


class ClozeScoreOptions(TypedDict, total=False):
    method: Annotated[Method | None, Option("Cloze: how to score. Default: pll.")]


def _options_of(store: object, example: Row) -> Iterator[str]:
    for number, option in enumerate(example["options"]):
        yield f"{'✓' if number == example['answer'] else '·'} {option}"


_IS_WRAPPED, _CUT_WRAPPED = (Lazy(f"{__name__}.wrapped:{verb}_wrapped") for verb in ("is", "cut"))

SPEC = TaskSpec(
    name="cloze",
    encoder=Lazy(f"{__name__}.encoder:ClozeEncoder"),
    dialects=[Dialect("cloze", "cloze", records.matches, records.parse, 50)],
    keys=("sentence", "options", *(f"option{number}" for number in range(1, 10))),
    containers=[Container("json", (), _IS_WRAPPED, _CUT_WRAPPED, 5)],
    prepare_inputs=Lazy(f"{__name__}.wrapped:unwrapped"),
    scorer=Lazy(f"{__name__}.scorer:ClozeScorer"),
    score_options=ClozeScoreOptions,
    side_lines=_options_of,
    words_in="records",
    explorer=Lazy(f"{__name__}.explorer:ClozeViews"),
)
