"""The options of building, and of scoring, tagged sentences."""

from typing import Annotated, Literal, TypedDict

from tokenloom.chat.options import SpellingOptions
from tokenloom.core.options import Option, as_list
from tokenloom.tasks.options import LabelOptions, LanguageOptions
from tokenloom.tasks.tagging.tags import Scheme


class TaggingOptions(LabelOptions, LanguageOptions, SpellingOptions, total=False):
    label_pieces: Annotated[
        Literal["first", "all"],
        Option("Tagging: which of a word's pieces take its label.", "first"),
    ]
    tag_scheme: Annotated[
        Scheme | None,
        Option("Tagging: how the tags are written. Detected by default.", in_read="use"),
    ]


class TaggingScoreOptions(TypedDict, total=False):
    hidden_states: Annotated[bool, Option("Tagging: keep the last layer too.", False)]
    ignore_type: Annotated[
        tuple[str, ...],
        Option(
            "Tagging: read this type as O.",
            (),
            metavar="TYPE",
            tidy=lambda given: sorted(as_list(given)),
        ),
    ]
