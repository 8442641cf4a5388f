"""Where the files that a store was built from are now, and the options that read them."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, cast

from tokenloom.core import registry
from tokenloom.core.errors import UsageError
from tokenloom.core.options import Options
from tokenloom.reading.hub import names_dataset
from tokenloom.reading.remote import is_url
from tokenloom.reading.streams import can_reread
from tokenloom.store.store import Store


def source_options(store: Store, **running: Any) -> Options:
    # Not checked again: a build may settle on what no user could give, such as a single label.
    options: Any = registry.build_options(running) | store.manifest.options
    if reading := store.manifest.reading:
        options |= {"task": reading.task, "shard_bytes": reading.shard_bytes}
    for name in options_of_files(store):
        options[name] = [find_source(store, each) or each for each in options[name]]
    return cast(Options, options)


def has_files(store: Store) -> bool:
    """Whether its source was such as can be read again, and be known for the same."""
    return bool(store.manifest.reading) and all(map(was_a_file, store.manifest.sources))


def refuse_as_output(store: Store, out: str | os.PathLike[str]) -> None:
    """Neither a store nor what it was made from is written to."""
    path, options = Path(out).expanduser().resolve(), store.manifest.options
    named = [each for name in options_of_files(store) for each in options[name]]
    inputs = (find_source(store, each) for each in (*store.manifest.sources, *named))
    is_input = path.exists() and any(
        each and os.path.exists(each) and path.samefile(each) for each in (*inputs, store.view_path)
    )
    if is_input or Path(store.location).resolve() in path.parents:
        raise UsageError(f"{out} is inside the store or one of its inputs. Choose another path.")


def find_source(store: Store, name: str) -> str | None:
    """Where a file is now. A relative name is tried from wherever the store is or was built."""
    if is_url(name) or names_dataset(name):
        return name
    if not was_a_file(name):
        return None
    built_in = store.manifest.reading.folder if store.manifest.reading else None
    around = () if is_url(store.location) else Path(store.location).parents
    paths = (os.path.join(folder, name) for folder in filter(None, (built_in, os.curdir, *around)))
    return next(filter(can_reread, map(os.path.normpath, paths)), None)


def was_a_file(name: str) -> bool:
    return not name.startswith(("<", "/dev/")) and name != "-"


def options_of_files(store: Store) -> list[str]:
    """Those that it was built with, and that name more files of its source."""
    declared, options = registry.declared([store.spec]), store.manifest.options
    return [
        name for name, (_, each) in declared.items() if each.takes_several and options.get(name)
    ]
