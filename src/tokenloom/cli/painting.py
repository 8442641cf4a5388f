"""Tokens on a terminal, with the labelled ones in colour or in brackets."""

import itertools

from rich.console import Console
from rich.text import Text

from tokenloom.cli.output import harmless
from tokenloom.display.tokens import Token

# Neighbouring tokens take the two styles in turn, so that their boundaries show.
_LABELLED = "black on #8fe3a0", "black on #c4f2cd"
_CONTEXT = "dim", "dim underline"


class Painter:
    def __init__(self) -> None:
        self.console = Console(highlight=False, markup=False, emoji=False, soft_wrap=True)
        self._colour = self.console.color_system is not None and not self.console.no_color
        self.legend = "green" if self._colour else "in ⟦ ⟧"

    def heading(self, text: str) -> None:
        self.console.print(harmless(text), style="bold")

    def painted(self, tokens: list[Token]) -> Text | str:
        if self._colour:
            styles = (_LABELLED if token.labelled else _CONTEXT for token in tokens)
            turns = (pair[number % 2] for number, pair in enumerate(styles))
            return Text.assemble(*zip(map(_text, tokens), turns, strict=True))
        runs = itertools.groupby(tokens, key=lambda token: token.labelled)
        return "".join(
            ("⟦{}⟧" if on else "{}").format("".join(map(_text, run))) for on, run in runs
        )


def _text(token: Token) -> str:
    """A token, followed by its tag unless that is O."""
    text = token.text if token.tag in (None, "O") else f"{token.text}/{token.tag}"
    return harmless(text).replace("\n", "↵\n").replace("\t", "⇥")
