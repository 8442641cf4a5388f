"""A run's examples, with each token shaded by its loss."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from markupsafe import Markup

from tokenloom.display.cards import MOST_TOKENS, card
from tokenloom.display.markup import element, joined, table
from tokenloom.display.passage import passage, visible
from tokenloom.display.tokens import Token, tokens_of
from tokenloom.explorer.queries.database import sql
from tokenloom.explorer.queries.losses import tokens_in
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.views.parts import bar

Row = dict[str, Any]
Mark = Callable[[Row], bool]

_HARDEST_SHOWN = 3


def scored_cards(
    subject: Subject, numbers: Sequence[int], mark: Mark | None = None
) -> list[Markup]:
    """`mark` picks the tokens to underline."""
    return [scored_card(subject, *each, mark) for each in scored_rows(subject, numbers)]


def scored_rows(subject: Subject, numbers: Sequence[int]) -> list[tuple[Row, list[Row]]]:
    """Each example's row, and its tokens' rows."""
    query = "from examples where list_contains($numbers::bigint[], example)"
    examples = sql(subject.run, query, numbers=list(numbers)).to_pylist()
    by_number, tokens = {row["example"]: row for row in examples}, defaultdict(list)
    for row in tokens_in(subject.run, numbers).to_pylist():
        tokens[row["example"]].append(row)
    return [(by_number[number], tokens[number]) for number in numbers]


def scored_card(
    subject: Subject, example: Row, rows: list[Row], mark: Mark | None = None, title: object = None
) -> Markup:
    facts = [f"{example['file']}:{example['line']}"]
    if subject.task == "cloze":
        facts.append("tied" if example["tied"] else "right" if example["correct"] else "wrong")
        body = _cloze(example, subject.stored(example, rows))
    else:
        scored = sum(row["loss"] is not None for row in rows)
        facts.append(
            f"loss {example['loss']:,.2f}, or {example['loss'] / max(scored, 1):.2f} a label"
        )
        body = passage(scored_tokens(subject, example, rows, mark), example["length"])
        body += "" if subject.task == "tagging" else _hardest(subject, rows)
    return card(title or f"Example {example['example']:,}", facts, body)


def scored_tokens(
    subject: Subject, example: Row, rows: list[Row], mark: Mark | None = None
) -> list[Token]:
    by_position = {row["position"]: row for row in rows}
    marked = {position for position, row in by_position.items() if mark and mark(row)}
    focus = max(marked or by_position, key=lambda at: by_position[at]["loss"] or 0, default=0)
    if stored := subject.stored(example, rows):
        tokens = tokens_of(subject.store, stored, MOST_TOKENS // 2, focus)
    else:
        tokens = [Token(row["position"], row["token"], row["loss"] is not None) for row in rows]
    shaded: list[Token] = []
    for token in tokens:
        if row := by_position.get(token.position):
            label = row.get("label", row["token"])
            wrong = row["prediction"] if label not in (None, row["prediction"]) else None
            wrong = wrong if subject.task == "tagging" else wrong and spelling(subject, wrong)
            token = replace(token, tag=row.get("label"), loss=row["loss"], prediction=wrong)
        if token.continues and token.loss is None and shaded:
            token = replace(token, loss=shaded[-1].loss)
        shaded.append(
            replace(
                token,
                marked=token.position in marked
                or (token.continues and bool(shaded) and shaded[-1].marked),
            )
        )
    return shaded


def spelling(subject: Subject, piece: str) -> str:
    """A vocabulary's piece as text, where that keeps it apart from the others."""
    if subject.found_store is None or piece.startswith("##"):
        return piece
    try:
        return subject.store.tokenizer.surface(piece).decode()
    except UnicodeDecodeError:
        return piece


def piece_chip(text: str) -> Markup:
    return element("span", "tl-piece", visible(text))


def _hardest(subject: Subject, rows: list[Row]) -> Markup:
    wrong = (row for row in rows if row["prediction"] not in (None, row["token"]))
    parts = [
        joined(
            [
                piece_chip(spelling(subject, row["token"])),
                f" loss {row['loss']:.1f}, predicted ",
                piece_chip(spelling(subject, row["prediction"])),
            ]
        )
        for row in sorted(wrong, key=lambda row: -row["loss"])[:_HARDEST_SHOWN]
    ]
    return (
        element("div", "tl-side", "Hardest:  ", Markup("     ").join(parts)) if parts else Markup()
    )


def _cloze(example: Row, stored: Row | None) -> Markup:
    scores = example["scores"]
    spread = max(scores) - min(scores) or 1
    rows = []
    for number, (option, value) in enumerate(zip(example["options"], scores, strict=True)):
        roles = [role for role in ("answer", "prediction") if example[role] == number]
        rows.append(
            [option, ", ".join(roles), value, bar(0.1 + 0.9 * (value - min(scores)) / spread)]
        )
    text = stored and element(
        "p", "", stored["before"], piece_chip("____"), stored["after"], dir="auto"
    )
    return joined([text, table(["Option", "", "Score", ""], rows)])
