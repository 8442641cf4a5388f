"""Two runs side by side: what the newer has fixed, and what it has broken."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from pathlib import Path

from tokenloom.core.errors import DataError, UsageError
from tokenloom.explorer import queries
from tokenloom.explorer.commands import command, score_command
from tokenloom.explorer.pages import url
from tokenloom.explorer.pages.widgets import paging, remembered, row, show
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.views.cards import Cards
from tokenloom.explorer.views.comparing import changed_cards, comparison, in_order, written_at
from tokenloom.explorer.views.parts import heading
from tokenloom.scoring.run import MANIFEST, Run


def compare(subject: Subject) -> None:
    show(heading("Compare", "What the newer of two runs has fixed, and what it has broken."))
    if not (paths := _others(subject)):
        raise UsageError(
            "No other run of this task lies beside this one. Make one, or name one:\n"
            f"{score_command(subject.run, subject.scored_path, 'MODEL')}\n"
            f"{command('explore', subject.run.path, compare='OTHER')}"
        )
    controls = row()
    with controls:
        path = url.select("Other run", "with", paths, paths[0], format_func=_brief, width=360)
    key = path, written_at(Run(path))
    other = remembered(subject, partial(Subject.open, path), "other", *key)
    before, after = in_order(subject, other)
    counts, summary = remembered(subject, partial(comparison, before, after), "comparison", *key)
    with controls:
        kind = url.choice("Show", list(counts), next(filter(counts.get, counts), None))
    earlier, later = (Cards(each, has_controls=each is subject) for each in (before, after))
    show(summary, Cards(subject).legend(scored=True))
    fetch = partial(queries.changes, before.run, after.run, kind)
    with paging(fetch, f"examples with something {kind}") as rows:
        show(*changed_cards(earlier, later, rows))


def _brief(path: str) -> str:
    return Path(path).name


def _others(subject: Subject) -> list[str]:
    """The one that was named, and then the newest first."""
    own, found = subject.run.path.resolve(), []
    for path in (file.parent for file in own.parent.glob(f"*/{MANIFEST}")):
        with suppress(DataError):
            if path != own and (run := Run(path)).manifest.task == subject.task:
                found.append(run)
    newest = (str(run.path) for run in sorted(found, key=written_at, reverse=True))
    return list(dict.fromkeys(filter(None, (subject.compare, *newest))))
