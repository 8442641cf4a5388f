"""Plain text, for pretraining: every token of a document carries loss."""

from typing import Annotated, Literal

from tokenloom.chat.options import ChatOptions
from tokenloom.chat.writing import writers
from tokenloom.core.options import Option
from tokenloom.core.records import Dialect
from tokenloom.core.spec import Container, Lazy, TaskSpec
from tokenloom.tasks.options import LanguageOptions
from tokenloom.tasks.text import records


class TextOptions(ChatOptions, LanguageOptions, total=False):
    text_unit: Annotated[
        Literal["line", "paragraph", "file"],
        Option("What makes one document in a text file.", "line", "read"),
    ]
    as_reply: Annotated[bool, Option("Render each document as an assistant turn.", False)]


_CUT = Lazy(f"{__name__}.files:cut_text")

SPEC = TaskSpec(
    name="text",
    encoder=Lazy(f"{__name__}.encoder:text_encoder"),
    prompting=Lazy("tokenloom.chat.prompting:prompting_of"),
    options=TextOptions,
    dialects=[Dialect("text", "text", records.matches, records.parse, 70)],
    keys=("text", "content"),
    keys_enough_alone=("text", "content"),
    containers=[
        Container("text", (), Lazy(f"{__name__}.files:is_asked_for"), _CUT, 1),
        Container("text", (".txt", ".text"), lambda file: True, _CUT, 90),
    ],
    shortcuts={"json": records.from_json, "lines": records.from_line},
    key_advice=Lazy(f"{__name__}.unread:TextKeyAdvice"),
    writers=writers(lambda record, dialect: {"text": record.text}),
    words_in="records",
    explorer=Lazy(f"{__name__}.explorer:TextViews"),
)
