"""One card for an example, on every page: its body, where it came from, and what can be done."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from markupsafe import Markup

from tokenloom.core.errors import TokenloomError
from tokenloom.core.kept import META
from tokenloom.core.rows import Row
from tokenloom.display.cards import card, name_of, size_of
from tokenloom.display.markup import element, joined
from tokenloom.explorer.marks import Marks
from tokenloom.explorer.queries.losses import scored_rows
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.task_views import views_of
from tokenloom.explorer.views.legends import legend
from tokenloom.explorer.views.parts import address, button, link, note, shortened
from tokenloom.explorer.views.showing import FOLDED, Showing

_VERDICTS = {"drop": "Marked to drop", "right": "Marked right"}


class Cards:
    """Makes the cards of one page. Those of a report, or of another subject, have no controls."""

    def __init__(self, subject: Subject, *, has_controls: bool = True) -> None:
        self.subject, self.has_controls = subject, has_controls
        self._views = views_of(subject.task)
        self._marks = None if subject.found_store is None else Marks(subject.store)

    def legend(self, *, scored: bool, marked: str | None = None) -> Markup:
        return legend(self._views.keys(self.subject.found_store, scored=scored), marked)

    def of_store(
        self, number: int, showing: Showing = FOLDED, *more: Markup | None, title: object = None
    ) -> Markup:
        """`more` goes under the body."""
        store, showing = self.subject.store, replace(showing, has_controls=self.has_controls)
        example = store[number]
        body = self._views.stored_card(self.subject, number, example, showing)
        name = f"Example {name_of(store, example, number)}"
        facts = name if title else None, _place(example), size_of(example)
        return card(title or name, facts, body, *self._extras(example), *more, self._foot(number))

    def of_run(self, numbers: Sequence[int], showing: Showing = FOLDED) -> list[Markup]:
        return [self.scored(*each, showing) for each in scored_rows(self.subject.run, numbers)]

    def scored(
        self,
        example: Row,
        rows: list[Row],
        showing: Showing = FOLDED,
        *more: Markup | None,
        title: object = None,
    ) -> Markup:
        """Of a run's example, whose tokens have `rows`."""
        showing = replace(showing, has_controls=self.has_controls)
        words, body = self._views.card(self.subject, example, rows, showing)
        number, name = self.subject.number_of(example, rows), f"Example {example['example']:,}"
        extras = () if number is None else self._extras(self.subject.store[number])
        foot = self._foot(number, None if self.subject.is_aligned else example["example"])
        facts = name if title else None, _place(example), words
        return card(title or name, facts, body, *extras, *more, foot)

    def _extras(self, example: Row) -> Iterator[Markup | None]:
        """Of a store's example."""
        try:
            yield self._views.media(example)
        except TokenloomError as error:
            yield note(str(error))
        if self.subject.store.kept:
            stated = ((name, value) for name, value in example[META].items() if value is not None)
            each = (element("span", "", element("b", "", name), shortened(v)) for name, v in stated)
            yield element("div", "tl-kept", *each)

    def _foot(self, number: int | None, in_run: int | None = None) -> Markup | None:
        """`in_run` is its number there, where the run numbers its examples in its own way."""
        verdict = self._marks.verdict_of(number) if self._marks and number is not None else None
        badge = verdict and element("span", f"tl-verdict tl-{verdict}", _VERDICTS[verdict])
        if not self.has_controls:
            return badge and element("div", "tl-foot", badge)
        own = {"n": number} if in_run is None else {"n": in_run, "of": "run"}
        ways = [link("example", own, "Open")]
        ways.append(element("button", "", "Copy link", data_copy=address("example", own)))
        if number is None:
            return element("div", "tl-foot", *ways)
        ways.insert(1, link("example", own | {"show": "source record"}, "Source"))
        if self.subject.found_run:
            ways += [link("probe", {"n": number}, "Probe")] * bool(self._views.probe_inputs)
            ways.append(link("activations", {"n": number}, "Activations"))
        if verdict:
            acts = joined([badge, button("Unmark", "mark", number, None)])
        else:
            acts = joined(button(each.title(), "mark", number, each) for each in _VERDICTS)
        return element("div", "tl-foot", *ways, element("span", "tl-acts", acts))


def side_by_side(*cards: Markup) -> Markup:
    return element("div", "tl-pair", *cards) if cards[1:] else cards[0]


def _place(example: Row) -> Markup:
    whole = f"{example['file']}:{example['line']}"
    return element("span", "", whole if len(whole) < 48 else f"…{whole[-44:]}", title=whole)
