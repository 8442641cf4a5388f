"""A chat template, ready to render, and the choice of one for a tokenizer."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import TemplateSyntaxError, meta

from tokenloom.chat.templates import budget
from tokenloom.chat.templates.sandbox import Sandbox, tojson
from tokenloom.core.errors import BadRecord, UsageError, quote
from tokenloom.core.trees import shared_text
from tokenloom.tokenizers.base import Tokenizer

BUILT_IN = "plain", "chatml", "llama2", "llama3", "mistral", "gemma"
_FEW_TURNS = 64
Turn = dict[str, Any]
Tools = Sequence[Any]


class Template:
    """`variables` are the tokenizer's named tokens and the user's `template_args`."""

    def __init__(self, source: str, variables: Mapping[str, Any], date: str) -> None:
        self.source, self.variables, self.date = source, dict(variables), date
        try:
            self._compiled = self._compile()
        except TemplateSyntaxError as error:
            raise UsageError(
                f"The chat template is broken at line {error.lineno}: {error}"
            ) from None
        except (RecursionError, SyntaxError) as error:
            raise UsageError(f"The chat template is nested too deeply: {error}") from None

    def _compile(self) -> Any:
        return _compiled(self.source, self.date)

    def render(self, turns: Sequence[Turn], tools: Tools, *, prompt: bool) -> str:
        """`prompt` asks for the generation prompt at the end."""
        context = {"documents": None, **self.variables, "messages": turns}
        context |= {"tools": list(tools) or None, "add_generation_prompt": prompt}
        budget.begin()
        try:
            return str(self._compiled.render(context))
        except budget.OverBudget as excess:
            # With so short a conversation the template is at fault, and would be for every record.
            if len(turns) <= _FEW_TURNS:
                raise UsageError(
                    f"The chat template {excess}. Pass another with --chat-template."
                ) from None
            raise BadRecord(
                "template-error", f"on this conversation the chat template {excess}"
            ) from None
        except Exception as error:  # A template is a program, and can fail in any way.
            raise BadRecord(
                "template-error",
                "the chat template refuses this conversation",
                f"It says: {str(error)[:300] or type(error).__name__}",
            ) from error

    def shared(self, first: str, second: str) -> int:
        """The length of the longest text that starts both."""
        return shared_text(first, second)

    def to_json(self, value: Any) -> str:
        return tojson(value)

    @property
    def names_read(self) -> frozenset[str]:
        """The variables that the template reads, apart from the conversation itself."""
        return _names_read(self.source, self.date)

    def unset_variables(self) -> list[str]:
        """The variables that the template reads and nothing has set."""
        return sorted(self.names_read - self.variables.keys())


@lru_cache(maxsize=8)
def _names_read(source: str, date: str) -> frozenset[str]:
    read = meta.find_undeclared_variables(Sandbox(date).parse(source))
    return frozenset(read - {"messages", "tools", "add_generation_prompt"})


@lru_cache(maxsize=8)
def _compiled(source: str, date: str) -> Any:
    sandbox = Sandbox(date)
    return sandbox.metered(sandbox.parse(source))


def choose_templates(tokenizer: Tokenizer, wanted: str | None) -> dict[str, str]:
    """The source of the `default` template and, if there is one, of `tool_use`. Empty if none."""
    own = _own_templates(tokenizer)
    if wanted is None:
        if own and "default" not in own:
            raise UsageError(
                f"The tokenizer has the templates {', '.join(own)} and no default. "
                "Name one with --chat-template."
            )
        return {name: own[name] for name in ("default", "tool_use") if name in own}
    if wanted in own:
        return {"default": own[wanted]}
    if wanted in BUILT_IN:
        return {"default": built_in(wanted)}
    if "{{" in wanted or "{%" in wanted:
        return {"default": wanted}
    if os.path.isfile(wanted):
        try:
            return {"default": Path(wanted).read_text("utf-8-sig")}
        except (OSError, UnicodeDecodeError) as error:
            raise UsageError(f"Cannot read the chat template {wanted}: {error}") from None
    names = ", ".join([*own, *BUILT_IN])
    raise UsageError(f"The chat template {quote(wanted)} is no file, and not one of: {names}.")


def built_in(name: str) -> str:
    """Its source, after that of any macro that it calls."""
    source = files(__package__).joinpath("builtin", f"{name}.jinja").read_text("utf-8")
    return built_in("respaced") + source if "respaced(arguments)" in source else source


def _own_templates(tokenizer: Tokenizer) -> dict[str, str]:
    """Files of Jinja take the place of all the templates in a config, which may be stale."""
    found = {
        "default" if file == "chat_template.jinja" else Path(file).stem: content.decode()
        for file, content in tokenizer.files.files.items()
        if file.endswith(".jinja")
    }
    if found:
        return found
    stated = tokenizer.settings.get("chat_template")
    stated = stated or tokenizer.files.json("chat_template.json").get("chat_template") or {}
    if isinstance(stated, list):
        stated = {entry["name"]: entry["template"] for entry in stated}
    return {"default": stated} if isinstance(stated, str) else dict(stated)
