"""A progress bar, shown only where standard error is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(title: str, total: int) -> Iterator[Callable[[int, str], None]]:
    """Gives a function of how much is done, and of a few words to show beside the bar."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda done, words: None
        return
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    columns = *Progress.get_default_columns(), TextColumn("{task.fields[words]}")
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(title, total=total or None, words="")
        yield lambda done, words: progress.update(task, completed=done, words=words)
