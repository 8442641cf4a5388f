"""Translation pairs, from line-aligned files or from rows."""

from collections.abc import Sequence
from typing import Annotated, Literal

from tokenloom.chat.options import ChatOptions
from tokenloom.chat.writing import writers
from tokenloom.core.errors import UsageError
from tokenloom.core.options import Option, as_list
from tokenloom.core.records import Dialect
from tokenloom.core.spec import Lazy, TaskSpec
from tokenloom.tasks.pairs import records


class PairsOptions(ChatOptions, total=False):
    target: Annotated[
        Sequence[str] | None,
        Option(
            "Pairs: the files that translate the sources.",
            stage="read",
            tidy=as_list,
            takes_several=True,
        ),
    ]
    questions: Annotated[
        str | None, Option("Pairs: a file of lines, one to put before each source.", stage="read")
    ]
    layout: Annotated[
        Literal["chat", "seq2seq"],
        Option(
            "Pairs: a turn and its reply, or an encoder's input and a decoder's labels.", "chat"
        ),
    ]
    source_lang: Annotated[str | None, Option("Pairs: the language of the sources.")]
    target_lang: Annotated[str | None, Option("Pairs: the language of the targets.")]
    questions_lang: Annotated[str | None, Option("Pairs: the questions', if not the sources'.")]


def _checked(options: PairsOptions, tokenizer: object) -> PairsOptions:
    if options["questions"] and not options["target"]:
        raise UsageError("questions go before the sources of pairs, which need a target.")
    return options


SPEC = TaskSpec(
    name="pairs",
    encoder=Lazy(f"{__name__}.encoder:PairsEncoder"),
    prompting=Lazy("tokenloom.chat.prompting:prompting_of"),
    options=PairsOptions,
    prepare_options=_checked,
    evaluation_options={"target": None, "questions": None},
    dialects=[Dialect("translation", "pairs", records.matches, records.parse, 40)],
    keys=("source_text", "target_text"),
    prepare_inputs=Lazy(f"{__name__}.aligned:with_targets"),
    writers=writers(records.as_row),
    words_in="records",
    explorer=Lazy(f"{__name__}.explorer:PairsViews"),
)
