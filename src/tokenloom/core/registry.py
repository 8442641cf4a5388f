"""The tasks and dialects that this process knows: built in, registered, or from a plugin."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from functools import cache
from importlib import import_module
from typing import Any, cast

from tokenloom.core.errors import TokenloomWarning, UsageError
from tokenloom.core.options import Declared, Options, changed, checked, declared_in
from tokenloom.core.records import Dialect
from tokenloom.core.spec import Lazy, TaskSpec

outside_tasks: dict[str, TaskSpec] = {}
outside_dialects: dict[str, Dialect] = {}


def register(spec: TaskSpec) -> None:
    """Add a task, with all its parts.

    Args:
        spec: All that the task declares.

    Examples:
        >>> tokenloom.register(tokenloom.TaskSpec(name="words", encoder=WordEncoder))
    """
    declared_in(spec.options)
    outside_tasks[spec.name] = spec


@cache
def built_in() -> dict[str, TaskSpec]:
    return {spec.name: spec for spec in import_module("tokenloom.tasks").BUILT_IN}


@cache
def load_plugins() -> None:
    """A plugin is a module that registers what it adds, or a function that does."""
    from importlib.metadata import entry_points

    for entry in entry_points(group="tokenloom.plugins"):
        try:
            if callable(plugin := entry.load()):
                plugin()
        except Exception as error:
            raise UsageError(f"The plugin {entry.value} failed to load: {error!r}") from error


def specs() -> dict[str, TaskSpec]:
    load_plugins()
    return built_in() | outside_tasks


def spec_of(task: str, *, outside: bool = False) -> TaskSpec:
    """A store opens without the package that built it, and then has the default parts."""
    if outside or task not in built_in():
        load_plugins()
    found = outside_tasks.get(task) or (None if outside else built_in().get(task))
    return found or TaskSpec(name=task, encoder=Lazy("tokenloom.building.encoder:Encoder"))


def declared(among: Iterable[TaskSpec], kind: str = "options") -> Declared:
    """All the tasks' `options`, `loader_options` or `score_options`."""
    return {name: each for spec in among for name, each in declared_in(getattr(spec, kind)).items()}


def build_options(keywords: Mapping[str, Any], tokenizer: object = None) -> Options:
    """Checked, and with every task's defaults, since the task may not be known yet."""
    options = checked(keywords, declared(specs().values()))
    if options["ray_address"] and options["executor"] != "ray":
        raise UsageError("ray_address goes with --executor ray.")
    for spec in specs().values():
        options = spec.prepare_options(options, tokenizer) if spec.prepare_options else options
    return cast(Options, options)


def own_options(options: Mapping[str, Any], tasks: Iterable[str], kind: str = "options") -> Any:
    """Those of the options that some of the tasks have. Any other that is set gives a warning."""
    tasks = list(tasks)
    own = declared(map(spec_of, tasks), kind)
    known = declared((built_in() | outside_tasks).values(), kind)
    if unused := [name for name in changed(options, known) if name not in own]:
        names, own_tasks = ", ".join(unused), ", ".join(tasks)
        message = f"These options are another task's, and do nothing for {own_tasks}: {names}."
        warnings.warn(message, TokenloomWarning, stacklevel=4)
    return {name: options[name] for name in own}
