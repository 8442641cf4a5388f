"""The arguments that commands share. The rest are made from the options that tasks declare."""

import functools
import inspect
import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer
from typer.core import TyperCommand

from tokenloom.core import registry
from tokenloom.core.errors import UsageError, quote
from tokenloom.core.options import Option
from tokenloom.core.spec import TaskSpec

Command = Callable[..., None]

Sources = Annotated[
    list[str],
    typer.Argument(metavar="SOURCE...", help="Files, folders, globs, URLs or shard patterns."),
]
StorePath = Annotated[
    str, typer.Argument(metavar="STORE", help="A folder that `build` wrote, or a view.")
]
TOKENIZER_HELP = (
    "A hub name, folder or file, mistral:VERSION, smiles[:FILE]; or LANGUAGE=T, repeated."
)
Tokenizer = Annotated[list[str], typer.Option(help=TOKENIZER_HELP)]
Against = Annotated[
    list[str] | None, typer.Option(metavar="SOURCE", help="An evaluation set not to overlap.")
]
Ngram = Annotated[
    int | None, typer.Option(min=1, help="Words in a row that make an overlap. 13 by default.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


class TakingLists(TyperCommand):
    """Lets some flags take several values, as a shell's wildcard gives them."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        flags = getattr(self.callback, "taking_several", ())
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


def with_options(
    wanted: Callable[[str, Option], bool] = lambda *_: True,
    kind: str = "options",
    choices: Mapping[str, Callable[[TaskSpec], Iterable[str]]] | None = None,
) -> Callable[[Command], Command]:
    """Mark a command that takes `**options`, for `with_flags` to give it the tasks' options.

    `choices` gives, for a flag of its own, the values that each task adds.
    """

    def mark(command: Command) -> Command:
        vars(command)["options"] = wanted, kind, choices or {}
        return command

    return mark


def with_flags(command: Command, specs: Collection[TaskSpec]) -> Command:
    if "options" not in vars(command):
        return command
    wanted, kind, choices = vars(command)["options"]
    every = registry.declared(specs, kind)
    declared = {
        name: (_plain(hint), option)
        for name, (hint, option) in every.items()
        if wanted(name, option)
    }

    @functools.wraps(command)
    def run(**given: Any) -> None:
        for name, (hint, _) in declared.items():
            if get_origin(hint) is Mapping:
                given[name] = _mapping(name, given[name] or [], get_args(hint)[1] is Any) or None
        command(**given)

    own = dict(inspect.signature(command).parameters)
    del own["options"]
    for name, offered in choices.items():
        values = tuple(dict.fromkeys(value for spec in specs for value in offered(spec)))
        flag = get_args(own[name].annotation)[1]
        own[name] = own[name].replace(annotation=Annotated[Literal[values], flag])
    parameters = [*own.values()] + [_parameter(name, *each) for name, each in declared.items()]
    set_parameters(run, parameters)
    vars(run)["taking_several"] = [
        _flag(name) for name, (_, each) in declared.items() if each.takes_several
    ]
    return run


def set_parameters(command: Command, parameters: Sequence[inspect.Parameter]) -> None:
    """Those that Typer will see, and make flags of."""
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    vars(command)["__signature__"] = inspect.Signature(parameters)


def _plain(hint: Any) -> Any:
    """A declared type without its None and its bounds."""
    while get_origin(hint) in (Union, UnionType, Annotated):
        hint = get_args(hint)[0]
    return hint


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _parameter(name: str, hint: Any, option: Option) -> inspect.Parameter:
    repeats = get_origin(hint) in (Mapping, Sequence, list, tuple)
    hint = option.flag or (list[str] if repeats else hint)
    flag = typer.Option(_flag(name), help=option.help, metavar=option.metavar)
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None if repeats else option.default,
        annotation=Annotated[hint | None, flag],
    )


def _mapping(name: str, entries: list[str], as_json: bool) -> dict[str, Any]:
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
                raise UsageError(
                    f"{_flag(name)} takes NAME=VALUE or a JSON object, not {quote(entry)}."
                )
            found[key.strip()] = _value(value) if as_json else value.strip()
    return found


def _value(text: str) -> Any:
    try:
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except ValueError:
        return text
