"""Every released name, keyword, default and flag is still there.

`python -m tests.released.test_surface` prints today's. Add its new lines to surface.txt.
"""

import dataclasses
import inspect
from pathlib import Path
from typing import get_args

import typer

import tokenloom
from tokenloom.cli import app
from tokenloom.explorer import queries
from tokenloom.options import Options


def described(name, value):
    yield name
    if inspect.isclass(value):
        ours = [base for base in value.__mro__ if base.__module__.startswith("tokenloom")]
        for member in sorted({key for base in ours for key in vars(base) if key[0] != "_"}):
            yield from described(f"{name}.{member}", inspect.getattr_static(value, member))
        value = value.__init__
    if inspect.isfunction(value):
        for place, each in enumerate(inspect.signature(value).parameters.values()):
            if each.name != "self":
                yield f"{name}({each.name})" + f" at {place}" * (each.kind < each.VAR_POSITIONAL)
                if isinstance(each.default, str | int | float | None):
                    yield f"{name}({each.name}={each.default!r})"


def surface():
    for module in tokenloom, tokenloom.molecules, queries:
        for name in module.__all__:
            yield from described(f"{module.__name__}.{name}", getattr(module, name))
    yield from (f"option {each.name}={each.default!r}" for each in dataclasses.fields(Options))
    for name, command in typer.main.get_command(app).commands.items():
        flags = (flag for each in command.params for flag in each.opts if flag[0] == "-")
        to = inspect.signature(command.callback).parameters.get("to")
        choices = [f"--to {one}" for one in get_args(get_args(to.annotation)[0])] if to else []
        yield f"tokenloom {name}"
        yield from (f"tokenloom {name} {each}" for each in (*flags, *choices))


def test_nothing_that_was_released_has_gone_or_moved():
    released = Path(__file__).with_name("surface.txt").read_text("utf-8").splitlines()
    assert len(released) > 500
    assert sorted(set(released) - set(surface())) == []


if __name__ == "__main__":
    print("\n".join(surface()))
