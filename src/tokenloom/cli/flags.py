"""The arguments that commands share. A build's flags are made from the fields of `Options`."""

import dataclasses
import functools
import inspect
import json
import os
import re
from collections.abc import Callable
from typing import Annotated, Any, get_type_hints

import typer
from typer.core import TyperCommand

from tokenloom.errors import UsageError, quote
from tokenloom.options import Options

Command = Callable[..., None]

Sources = Annotated[
    list[str],
    typer.Argument(metavar="SOURCE...", help="Files, folders, globs, URLs or shard patterns."),
]
StorePath = Annotated[str, typer.Argument(metavar="STORE", help="A folder that `build` wrote.")]
Tokenizer = Annotated[
    list[str],
    typer.Option(
        help="A hub name, folder or file, mistral:VERSION, smiles[:FILE]; or LANGUAGE=T, repeated."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]

_MAPPINGS = "columns", "template_args"
LISTS = "target", "audio_tars"


class TakingLists(TyperCommand):
    """Lets a flag of `LISTS` take several values, as a shell's wildcard gives them."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        flags = ["--" + name.replace("_", "-") for name in LISTS]
        spelled: list[str] = []
        for argument in args:
            if len(spelled) > 1 and spelled[-2] in flags and not argument.startswith("-"):
                spelled.append(spelled[-2])
            spelled.append(argument)
        return super().parse_args(ctx, spelled)


def tokenizer_of(given: list[str]) -> str | dict[str, str]:
    """One tokenizer, or `LANGUAGE=TOKENIZER` for each of several."""
    pairs = [re.fullmatch(r"([\w-]+)=(.+)", entry) for entry in given]
    if len(given) == 1 and (not pairs[0] or os.path.exists(given[0])):
        return given[0]
    if len(named := {pair[1]: pair[2] for pair in pairs if pair}) < len(given):
        raise UsageError("Several tokenizers each need their own language, as in --tokenizer en=A.")
    return named


def with_options(*stages: str, also: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Give a command that takes `**options` a flag for each option of `stages`."""
    chosen = [
        entry
        for entry in dataclasses.fields(Options)
        if entry.metadata["stage"] in stages or entry.name in also
    ]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            for name in _MAPPINGS:
                if name in given:
                    given[name] = _mapping(name, given[name] or []) or None
            command(**given)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]
        parameters = own + [_parameter(entry) for entry in chosen]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


@functools.cache
def _hints() -> dict[str, Any]:
    return get_type_hints(Options)


def _parameter(entry: dataclasses.Field[Any]) -> inspect.Parameter:
    hint = list[str] | None if entry.name in _MAPPINGS else _hints()[entry.name]
    hint = {"labels": str | None, **dict.fromkeys((*LISTS, "context"), list[str] | None)}.get(
        entry.name, hint
    )
    flag = typer.Option(
        "--" + entry.name.replace("_", "-"),
        help=entry.metadata["help"],
        metavar=entry.metadata["metavar"],
    )
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(
        entry.name, kind, default=entry.default, annotation=Annotated[hint, flag]
    )


def _mapping(name: str, entries: list[str]) -> dict[str, Any]:
    """Each entry is a JSON object, or pairs such as `a=1,b=x`."""
    found: dict[str, Any] = {}
    for entry in entries:
        if isinstance(whole := _value(entry), dict):
            found |= whole
            continue
        pairs = entry.split(",")
        for pair in pairs if all("=" in pair for pair in pairs) else [entry]:
            key, equals, value = pair.partition("=")
            if not equals:
                flag = "--" + name.replace("_", "-")
                raise UsageError(f"{flag} takes NAME=VALUE or a JSON object, not {quote(entry)}.")
            found[key.strip()] = _value(value) if name == "template_args" else value.strip()
    return found


def _value(text: str) -> Any:
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except ValueError:
        return text
