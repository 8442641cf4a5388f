"""One HTML file to send to a colleague. It loads nothing and runs nothing."""

from __future__ import annotations

import os

from markupsafe import Markup

from tokenloom.core.errors import UsageError
from tokenloom.display.cards import example_card
from tokenloom.display.markup import element, joined
from tokenloom.explorer.queries.losses import ranked
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.task_views import views_of
from tokenloom.explorer.views import summaries
from tokenloom.explorer.views.parts import heading, style
from tokenloom.explorer.views.scored import scored_cards
from tokenloom.store.files import local_path, write_whole

_EXAMPLES = 50
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_PAGE = Markup(
    ":root { color-scheme: light dark; } "
    "body { font: 15px/1.5 system-ui, sans-serif; "
    "max-width: 1080px; margin: 40px auto; padding: 0 20px; }"
)


def write_report(subject: Subject, out: str | os.PathLike[str]) -> None:
    path = local_path(out)
    if path.is_file() and path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{out} exists and is not a page. Choose a name that ends in .html.")
    head = (
        element("meta", charset="utf-8"),
        element("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        element("title", "", f"{subject.name} · tokenloom"),
        element("style", "", _PAGE),
        style(),
    )
    body = _of_run(subject) if subject.found_run else _of_store(subject)
    page = element("html", "", element("head", "", *head), element("body", "", body), lang="en")
    write_whole(path, f"<!doctype html>\n{page}\n".encode(errors="replace"))


def _of_run(subject: Subject) -> Markup:
    run, views = subject.run, views_of(subject.task)
    parts = [summaries.headline(run), *views.details(run, lambda label, options: options[0])]
    if "confusion" in run.metrics:
        parts += [heading("Confusion", f"Counts of {views.unit}.", 3), summaries.confusion(run)]
    if own := views.worst(subject, _EXAMPLES):
        return joined([*parts, *own])
    worst = ranked(run, limit=_EXAMPLES).rows["example"].to_pylist()
    parts.append(heading(f"The {len(worst)} worst examples", views.legend, 3))
    return joined([*parts, *scored_cards(subject, worst)])


def _of_store(subject: Subject) -> Markup:
    store = subject.store
    cards = (example_card(store, store[n], n) for n in range(min(len(store), _EXAMPLES)))
    return joined([summaries.overview(store), heading("The first examples", level=3), *cards])
