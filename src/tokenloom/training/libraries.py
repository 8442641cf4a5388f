"""torch and transformers, imported when first used, so that loading data needs neither."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

from tokenloom.core.errors import TokenloomWarning
from tokenloom.core.extras import require

_OLDEST = {"torch": (2, 9), "transformers": (5, 17)}


@cache
def _imported(name: str) -> Any:
    """The core installs beside any version, so the extra's bounds may not have been heeded."""
    module, oldest = require(name, "torch", "Running a model"), _OLDEST[name]
    if tuple(map(int, module.__version__.split(".")[:2])) < oldest:
        message = (
            f"tokenloom runs models with {name} {oldest[0]}.{oldest[1]} or later, and this is "
            f"{module.__version__}, with which it is not known to be exact. Upgrade it, or call "
            'model(**batch) with batching="pad".'
        )
        warnings.warn(message, TokenloomWarning, stacklevel=3)
    return module


class _OnFirstUse:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        return getattr(_imported(self._name), attribute)


torch: Any = _OnFirstUse("torch")
transformers: Any = _OnFirstUse("transformers")


@cache
def uncompiled(function: Callable[..., Any]) -> Any:
    """Always the same object, or `torch.compile` would take it for new code at each step."""
    return torch.compiler.disable(function)
