"""A store's overview, and all that its build found."""

from __future__ import annotations

from functools import partial

from tokenloom.explorer import queries
from tokenloom.explorer.pages import url
from tokenloom.explorer.pages.widgets import download, paging, remembered, row, show
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.views import overview as views
from tokenloom.explorer.views.parts import heading


def overview(subject: Subject) -> None:
    show(remembered(subject, lambda: views.overview(subject.store), "overview"))


def findings(subject: Subject) -> None:
    store = subject.store
    show(heading("Findings", "Every record that the build rejected, and all else that it noted."))
    counts = remembered(subject, lambda: queries.finding_counts(store).to_pylist(), "codes")
    with row():
        codes = list(dict.fromkeys(each["code"] for each in counts))
        code = url.select("Code", "code", codes, placeholder="Any", width=320)
        found = remembered(subject, lambda: queries.findings(store, code), "findings", code)
        download("CSV", "findings.csv", partial(queries.as_csv, store, found))
    with paging(found, "findings", 25) as rows:
        show(views.findings_table(rows) if len(rows) else None)
