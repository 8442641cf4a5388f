"""A sentence as words with their tags. A word that can be corrected opens the editor."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence

from markupsafe import Markup

from tokenloom.core.errors import quote
from tokenloom.display.markup import element, joined
from tokenloom.display.passage import gap, heat, hue_of, tag_chip, visible
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.views import legends
from tokenloom.explorer.views.parts import button
from tokenloom.explorer.views.showing import Showing
from tokenloom.tasks.tagging.corrections import Correction
from tokenloom.tasks.tagging.explorer.ledger import ledger_of
from tokenloom.tasks.tagging.explorer.sentences import Word
from tokenloom.tasks.tagging.tags import OUTSIDE, first_fault

_LABEL: legends.Key = tag_chip("TAG"), "label"
_CORRECTED: legends.Key = tag_chip("OLD", "tl-replaced") + tag_chip("NEW"), "corrected"
STORED_KEYS = _LABEL, _CORRECTED
SCORED_KEYS = (
    legends.HEAT,
    _LABEL,
    (tag_chip("TAG", "tl-predicted"), "wrong prediction"),
    _CORRECTED,
)


def sentence_body(
    subject: Subject, number: int | None, words: list[Word], showing: Showing, marked: set[int]
) -> Markup:
    """`number` is the example's in the store, if that has it. `marked` are tokens' positions."""
    if number is None:
        return word_passage(words, showing, marked)
    ledger, edits = ledger_of(subject), number if showing.has_controls else None
    corrections = ledger.corrections_of(number)
    parts = [word_passage(words, showing, marked, corrections, edits)]
    if corrections:
        sentence = ledger.sentence(number)
        if (at := first_fault(sentence.tags, "iob2")) is not None:
            said = f"Still ill-formed: {quote(sentence.words[at])} is an I- that continues nothing."
            parts.append(element("div", "tl-note", said))
        if showing.has_controls:
            parts.append(element("div", "tl-foot", button("Undo corrections", "undo", number)))
    return joined(parts)


def word_passage(
    words: Sequence[Word],
    showing: Showing,
    marked: set[int] | frozenset[int] = frozenset(),
    corrections: Mapping[int, Correction] | None = None,
    edits: int | None = None,
) -> Markup:
    """`edits` is the example that a click on a word edits."""
    corrections = corrections or {}
    is_marked = [not marked.isdisjoint(word.positions) for word in words]
    notable = (n for n, word in enumerate(words) if is_marked[n] or word.number in corrections)
    start = max(min(next(notable, 0) - showing.most // 3, len(words) - showing.most), 0)
    stop = min(start + showing.most, len(words))
    shown = (
        _word(words[n], is_marked[n], corrections.get(words[n].number), edits)
        for n in range(start, stop)
    )
    gaps = gap(start, "word"), gap(len(words) - stop, "word")
    return element("div", "tl-passage", gaps[0], Markup(" ").join(shown), gaps[1])


def _word(word: Word, is_marked: bool, correction: Correction | None, edits: int | None) -> Markup:
    tag = correction.new if correction else word.label
    classes, shade = "tl-token tl-plain" if tag else "tl-token", None
    if word.loss is not None:
        classes, shade = "tl-token tl-heat", heat(word.loss)
    elif tag not in (None, OUTSIDE):
        classes, shade = "tl-token tl-typed", f"--hue:{hue_of(str(tag))}"
    facts = [f"word {word.number + 1:,}", f"label {word.label}" if word.label else "only context"]
    facts += [] if word.loss is None else [f"loss {word.loss:.3f}"]
    acting = {}
    if edits is not None and word.label:
        acting = {"data_act": json.dumps(["edit", edits, word.number]), "tabindex": "0"}
    classes += " tl-marked" * is_marked
    text = element(
        "span", classes, visible(word.text), style=shade, title=" · ".join(facts), **acting
    )
    return element("span", "tl-word", text, *_chips(word, correction))


def _chips(word: Word, correction: Correction | None) -> list[Markup]:
    if correction:
        return [tag_chip(correction.old, "tl-replaced"), tag_chip(correction.new)]
    if word.label and word.prediction not in (None, word.label):
        return [tag_chip(word.label), tag_chip(str(word.prediction), "tl-predicted")]
    return [tag_chip(word.label)] if word.label and word.label != OUTSIDE else []
