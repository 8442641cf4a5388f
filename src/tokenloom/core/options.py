"""Options: declared in a `TypedDict`, checked by msgspec, and each a keyword and a flag.

    class MyOptions(Options, total=False):
        window: Annotated[int, Meta(ge=1), Option("Words in a window.", 8)]

Once checked, a dict of options has every key that was declared.
"""

from __future__ import annotations

import datetime
import difflib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal, TypedDict, get_args, get_origin, get_type_hints

import msgspec
from msgspec import Meta

from tokenloom.core.errors import UsageError, quote
from tokenloom.core.formats import checked_format, names_in

OptionStage = Literal["read", "encode", "run"]
Count = Annotated[int, Meta(ge=1)]


@dataclass(frozen=True)
class Option:
    """How an option is shown and taken.

    Args:
        help: One line, for `--help`.
        default: Its value where none is given.
        stage: "read" options decide the records, and "encode" options the examples. "run" options
            say how to work. They are no part of a build's identity: what they change shows in its
            chunks.
        metavar: What `--help` calls the value.
        tidy: Brings a value that is given in a looser form to the declared type.
        flag: The flag's type, where a command line cannot spell the declared one.
        takes_several: The flag takes all the values that follow it, as a wildcard gives them.
        in_read: What `read` and `convert` do with it, if its stage is not "read".

    Examples:
        >>> option = tokenloom.Option("What stands between a word and its answer.", "=")
    """

    help: str
    default: Any = None
    stage: OptionStage = "encode"
    metavar: str | None = None
    tidy: Callable[[Any], Any] | None = None
    flag: Any = None
    takes_several: bool = False
    in_read: Literal["use", "refuse", "warn"] = "warn"


Declared = Mapping[str, tuple[Any, Option]]
"""Each option's type and declaration, by its name."""


def as_list(value: Any) -> list[str]:
    """One path or name, or several."""
    is_several = isinstance(value, Iterable) and not isinstance(value, str)
    return [str(each) for each in (value if is_several else [value])]


def _as_tokens(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _as_names(value: Any) -> Any:
    """Each once. Commas separate them too."""
    names: dict[str, str] = {}
    for name in (name.strip() for entry in as_list(value) for name in entry.split(",")):
        if (first := names.setdefault(name.casefold(), name)) != name:
            cause = "--where could not tell them apart. Keep one."
            raise UsageError(f"{quote(first)} and {quote(name)} differ only in case, so {cause}")
    return list(names.values()) or None


def _known_encoding(name: Any) -> Any:
    try:
        b"\0\0\0\0".decode(name, "ignore")
    except (LookupError, TypeError, ValueError):
        advice = "Name one such as utf-8, cp1252 or shift_jis."
        raise UsageError(f"Unknown encoding {quote(name)}. {advice}") from None
    return name


class Options(TypedDict, total=False):
    """The options of every build. Each task's own extend these."""

    task: Annotated[
        str | None, Option("What the records are for. Detected by default.", stage="read")
    ]
    columns: Annotated[
        Mapping[str, str | int] | None,
        Option(
            "Read a key under another name, as in text=body.", stage="read", metavar="OURS=THEIRS"
        ),
    ]
    prompt_format: Annotated[
        str | None,
        Option(
            "Make the prompt of columns, as in '{context}\\n\\n{question}'.",
            stage="read",
            metavar="FORMAT",
            tidy=checked_format,
        ),
    ]
    reply_format: Annotated[
        str | None,
        Option(
            "Make the reply of columns, likewise.",
            stage="read",
            metavar="FORMAT",
            tidy=checked_format,
        ),
    ]
    encoding: Annotated[
        str | None,
        Option(
            "That of text files. By default UTF-8, or as marked.",
            stage="read",
            tidy=_known_encoding,
        ),
    ]
    sheet: Annotated[
        str | None, Option("The sheet to read in a workbook that has several.", stage="read")
    ]
    on_error: Annotated[
        Literal["fail", "skip"],
        Option(
            "Fail after finding every bad record, or build the rest.", "fail", "run", in_read="use"
        ),
    ]
    skip_damaged_files: Annotated[
        bool,
        Option(
            "Leave out all of any damaged file. Each is then read twice.",
            False,
            "run",
            in_read="use",
        ),
    ]
    dedupe: Annotated[
        bool,
        Option(
            "Keep the first of equal records. `select` finds near ones.", False, in_read="refuse"
        ),
    ]
    limit: Annotated[
        Count | None, Option("Take a random sample of this many records.", in_read="refuse")
    ]
    seed: Annotated[
        int, Option("The seed of that sample, and of any other draw.", 0, in_read="use")
    ]
    max_length: Annotated[
        Annotated[int, Meta(ge=2)] | None,
        Option("Fit examples into this many tokens.", in_read="refuse"),
    ]
    keep: Annotated[
        Sequence[Annotated[str, Meta(min_length=1)]] | None,
        Option(
            "A key to keep beside each example, or a dotted path. Repeat it for more.",
            metavar="COLUMN",
            tidy=_as_names,
        ),
    ]
    add_tokens: Annotated[
        Sequence[Annotated[str, Meta(min_length=1)]] | None,
        Option("A special token to add to the vocabulary. Repeat it for more.", tidy=_as_tokens),
    ]
    workers: Annotated[
        Count | None, Option("Worker processes. By default one a core, up to 16.", stage="run")
    ]
    executor: Annotated[Literal["local", "ray"], Option("Where the workers run.", "local", "run")]
    ray_address: Annotated[
        str | None, Option("The Ray cluster. By default, a running or a new one.", stage="run")
    ]
    shard_bytes: Annotated[
        Count, Option("Bytes of input that make one shard.", 8 << 20, "run", in_read="use")
    ]


def formats_in(options: Options) -> dict[str, str]:
    """Each format that is given, by the key that it makes."""
    stated = {"prompt": options["prompt_format"], "completion": options["reply_format"]}
    return {key: form for key, form in stated.items() if form}


def named_columns(options: Options) -> tuple[str, ...]:
    """The keys of the file that `columns` and the formats name."""
    filling = (name for form in formats_in(options).values() for name in names_in(form))
    return *map(str, (options["columns"] or {}).values()), *filling


class NoOptions(TypedDict, total=False):
    pass


@cache
def declared_in(options: type) -> Declared:
    """The options of a `TypedDict`, each annotated with an `Option`."""
    declared = {}
    for name, hint in get_type_hints(options, include_extras=True).items():
        kind, *notes = get_args(hint) if get_origin(hint) is Annotated else (hint,)
        if not (option := next((note for note in notes if isinstance(note, Option)), None)):
            raise UsageError(f"{options.__name__}.{name} needs an Option among its annotations.")
        bounds = [note for note in notes if isinstance(note, Meta)]
        declared[name] = Annotated[kind, *bounds] if bounds else kind, option
    return declared


def checked(keywords: Mapping[str, Any], declared: Declared) -> Any:
    """A value for every declared option. None stands for the default."""
    check_names(keywords, declared, "option")
    values = {name: option.default for name, (_, option) in declared.items()}
    for name, value in keywords.items():
        if value is not None and value is not declared[name][1].default:
            values[name] = _converted(name, value, *declared[name])
    return values


def changed(options: Mapping[str, Any], declared: Declared) -> dict[str, Any]:
    """Those of the declared options that are not at their defaults."""
    return {
        name: options[name]
        for name, (_, option) in declared.items()
        if options.get(name, option.default) != option.default
    }


def _converted(name: str, value: Any, kind: Any, option: Option) -> Any:
    value = str(value) if isinstance(value, os.PathLike | datetime.date) else value
    value = value.item() if getattr(value, "shape", None) == () else value  # A NumPy scalar.
    value = option.tidy(value) if option.tidy else value
    for each in kind, *get_args(kind):
        if get_origin(each) is Literal:
            check_names([value], get_args(each), f"{name} value")
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise UsageError(f"{name} cannot be {quote(value)}: {error}.") from None


def check_names(given: Iterable[object], known: Iterable[str], kind: str) -> None:
    """Refuse a name that is not known, suggesting the nearest."""
    known = list(known)
    for name in given:
        if name not in known:
            near = difflib.get_close_matches(str(name), known, n=1)
            advice = f"Did you mean {near[0]!r}?" if near else f"Choose from: {', '.join(known)}."
            raise UsageError(f"Unknown {kind} {quote(name)}. {advice}")
