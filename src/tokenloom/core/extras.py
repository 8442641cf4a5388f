"""Optional dependencies, imported when first used."""

from importlib import import_module
from types import ModuleType

from tokenloom.core.errors import UsageError


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import `module`, or say which extra installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise UsageError(
            f"{purpose} needs the {extra!r} extra ({error}).\n"
            f'In a clone of tokenloom, install it with: pip install ".[{extra}]"\n'
            f'From its git URL: pip install "tokenloom[{extra}] @ git+URL"'
        ) from error
