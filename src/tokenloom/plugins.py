"""Installed packages that add dialects or tasks, found by their `tokenloom.plugins` entry point."""

from functools import cache

from tokenloom.errors import UsageError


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
