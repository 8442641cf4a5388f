"""The commands that pages print, and the names of the files that those write."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any

from tokenloom.core import registry
from tokenloom.core.options import changed
from tokenloom.reading.remote import is_url
from tokenloom.scoring.run import Run
from tokenloom.store.store import Store


def command(verb: str, /, *arguments: object, **options: Any) -> str:
    """For a POSIX shell. An option that is None, False or empty is left out. A list repeats it."""
    flags = (word for name, value in options.items() for word in _flag(name, value))
    return shlex.join(["tokenloom", verb, *map(str, arguments), *flags])


def _flag(name: str, value: Any) -> Iterator[str]:
    flag = "--" + name.replace("_", "-")
    if value is True:
        yield flag
    elif isinstance(value, list | tuple):
        yield from (word for each in value for word in (flag, str(each)))
    elif isinstance(value, Mapping):
        yield from (flag, json.dumps(value, ensure_ascii=False)) if value else ()
    elif value is not None and value is not False:
        yield from (flag, str(value))


def score_command(run: Run, store: object, model: str | None = None, **more: Any) -> str:
    """It scores as `run` was scored, into a new folder beside that."""
    declared = registry.declared([registry.spec_of(run.manifest.task)], "score_options")
    options = changed(run.manifest.options, declared) | more
    out = unused(run.path.absolute())
    return command("score", store, model=model or run.manifest.model, **options, out=out)


def path_of(store: Store) -> str:
    """What names a store or a saved view on a command line."""
    return store.view_path or store.location


def beside(store: Store) -> Path:
    """The store's own path, after which files are named. A remote store's are kept here."""
    name = store.location.rstrip("/")
    return Path.cwd() / name.rpartition("/")[2] if is_url(name) else Path(name)


def unused(path: Path) -> Path:
    """`dev.run`, or if that exists, the first free one of `dev-2.run`, `dev-3.run` and so on."""
    stem, dash, number = path.stem.rpartition("-")
    first = int(number) + 1 if dash and number.isdecimal() else 2
    numbered = (path.with_stem(f"{stem if first > 2 else path.stem}-{n}") for n in count(first))
    return next(each for each in numbered if not each.exists()) if path.exists() else path
