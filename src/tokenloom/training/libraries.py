"""torch and transformers, imported when first used, so that loading data needs neither."""

from collections.abc import Callable
from functools import cache
from typing import Any

from tokenloom.core.extras import require


class _OnFirstUse:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):
            raise AttributeError(attribute)
        return getattr(require(self._name, "torch", "Running a model"), attribute)


torch: Any = _OnFirstUse("torch")
transformers: Any = _OnFirstUse("transformers")


@cache
def uncompiled(function: Callable[..., Any]) -> Any:
    """Always the same object, or `torch.compile` would take it for new code at each step."""
    return torch.compiler.disable(function)
