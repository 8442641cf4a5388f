"""Every built-in option of a build, as one flat dataclass and as typed keywords.

The options themselves are declared by the tasks that have them.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from tokenloom.core import registry
from tokenloom.tasks import BuildOptions

__all__ = ["BuildOptions", "Options"]

_DECLARED = registry.declared(registry.built_in().values())


class _Checked:
    def __post_init__(self) -> None:
        registry.build_options(vars(self))

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Any:
        values: Mapping[str, Any] = registry.build_options(keywords)
        return cls(**{name: values[name] for name in _DECLARED})

    def shaping(self) -> dict[str, Any]:
        """The options that decide what a shard holds."""
        return {
            name: value for name, value in vars(self).items() if _DECLARED[name][1].stage != "run"
        }


Options: Any = dataclasses.make_dataclass(
    "Options",
    [
        (name, kind, dataclasses.field(default=option.default, metadata=vars(option)))
        for name, (kind, option) in _DECLARED.items()
    ],
    bases=(_Checked,),
    namespace={"__doc__": "The options of a build. Each is a keyword and, with dashes, a flag."},
    frozen=True,
    kw_only=True,
)
Options.__module__ = __name__
