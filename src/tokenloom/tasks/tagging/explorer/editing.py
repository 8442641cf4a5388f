"""What a card's words and buttons do. Each changes whole entities, and so leaves no stray tag."""

from __future__ import annotations

import streamlit as st

from tokenloom.explorer.pages.widgets import explaining, row, show
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.views.showing import Showing
from tokenloom.tasks.tagging.explorer.ledger import ledger_of
from tokenloom.tasks.tagging.explorer.sentences import Word
from tokenloom.tasks.tagging.explorer.words import word_passage
from tokenloom.tasks.tagging.tags import OUTSIDE, span_around, spliced, split_tag, tags_of

_NO_ENTITY = "No entity"


def accept(subject: Subject, number: int, start: int, tags: list[str]) -> None:
    ledger = ledger_of(subject)
    ledger.retag(number, spliced(ledger.sentence(number).tags, start, tags))


def undo(subject: Subject, number: int) -> None:
    ledger_of(subject).retag(number, None)


@st.dialog("Correct the entity", width="medium")
def edit(subject: Subject, number: int, word: int) -> None:
    """The entity that has `word` gives way to the one that is chosen."""
    sentence, names = ledger_of(subject).sentence(number), subject.store.label_names or []
    old = span_around(word, sentence.tags)
    # A correction may have a type that the store, once rebuilt, lacks.
    kinds = list(dict.fromkeys(map(_type_of, [OUTSIDE, *names, *sentence.tags])))

    def word_box(label: str, at: int) -> int:
        words = sentence.words
        return int(st.selectbox(label, range(len(words)), at, lambda n: f"{n + 1}. {words[n]}"))

    with row():
        start, last = sorted([word_box("First word", old[0]), word_box("Last word", old[-1])])
        at = kinds.index(_type_of(sentence.tags[word]))
        kind = st.selectbox("Type", kinds, at, lambda kind: _NO_ENTITY if kind == OUTSIDE else kind)
    cleared = spliced(sentence.tags, old.start, [OUTSIDE] * len(old))
    tags = spliced(cleared, start, tags_of(kind, last + 1 - start, names))
    words = [Word(n, text, [n], tags[n]) for n, text in enumerate(sentence.words)]
    show(word_passage(words, Showing(most=60), set(range(start, last + 1))))
    if st.button("Apply", type="primary", disabled=tags == sentence.tags):
        with explaining():
            ledger_of(subject).retag(number, tags)
            st.rerun()


def _type_of(tag: str) -> str:
    return split_tag(tag)[1] or OUTSIDE
