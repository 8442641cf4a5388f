"""Tagging, such as NER: a label for each word, on its first piece.

`conll`, `iob` and `spans` are read into `records`. A first pass finds the `labels`, and the
`encoder` makes examples, of long sentences in `windows`. The `scorer` counts `entities`.
`corrections` is the file of a person's changes, and `correcting` applies it to sentences.
"""

from tokenloom.core.records import Dialect
from tokenloom.core.spec import Container, Lazy, TaskSpec
from tokenloom.tasks.tagging import labels, records, spans
from tokenloom.tasks.tagging.options import TaggingOptions, TaggingScoreOptions

__all__ = ["SPEC", "TaggingOptions"]

CONLL_EXTENSIONS = ".conll", ".conllu", ".conll03", ".iob", ".iob2", ".bio", ".bioes"
_IS_CONLL, _CUT_CONLL = (Lazy(f"{__name__}.conll:{verb}_conll") for verb in ("is", "cut"))
_IS_IOB, _CUT_IOB = (Lazy(f"{__name__}.iob:{verb}_iob") for verb in ("is", "cut"))

SPEC = TaskSpec(
    name="tagging",
    encoder=Lazy(f"{__name__}.encoder:TaggingEncoder"),
    options=TaggingOptions,
    dialects=[
        Dialect("tagged", "tagging", records.matches, records.parse, 45),
        Dialect("span", "tagging", spans.matches, spans.parse, 46, spans.is_asked_for),
    ],
    keys=("tokens", *records.TAG_KEYS, *spans.KEYS),
    containers=[
        Container("iob", (), _IS_IOB, _CUT_IOB, 19),
        Container("conll", CONLL_EXTENSIONS, _IS_CONLL, _CUT_CONLL, 20),
    ],
    prepare_row=spans.prepare_row,
    key_advice=Lazy(f"{__name__}.unread:TaggingKeyAdvice"),
    read=Lazy(f"{__name__}.reading:read"),
    survey=labels.survey,
    settle=labels.settle,
    writers={name: Lazy(f"{__name__}.writing:write_{name}") for name in ("conll", "jsonl")},
    scorer=Lazy(f"{__name__}.scorer:TaggingScorer"),
    score_options=TaggingScoreOptions,
    words_in="records",
    explorer=Lazy(f"{__name__}.explorer.views:TaggingViews"),
)
