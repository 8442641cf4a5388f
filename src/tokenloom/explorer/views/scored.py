"""A run's examples, with each token shaded by its loss."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from markupsafe import Markup

from tokenloom.core.rows import Row
from tokenloom.display.cards import MOST_TOKENS, card
from tokenloom.display.markup import element
from tokenloom.display.passage import passage, visible
from tokenloom.display.tokens import Token, tokens_of
from tokenloom.explorer.queries.database import sql
from tokenloom.explorer.queries.losses import tokens_in
from tokenloom.explorer.subject import Subject
from tokenloom.explorer.task_views import Mark, views_of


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
    words, body = views_of(subject.task).card(subject, example, rows, mark)
    facts = f"{example['file']}:{example['line']}", words
    return card(title or f"Example {example['example']:,}", facts, body)


def shaded_passage(
    subject: Subject, example: Row, rows: list[Row], mark: Mark | None
) -> tuple[str, Markup]:
    """A card's words and body, where each token has a loss."""
    scored = sum(row["loss"] is not None for row in rows)
    words = f"loss {example['loss']:,.2f}, or {example['loss'] / max(scored, 1):.2f} a label"
    return words, passage(scored_tokens(subject, example, rows, mark), example["length"])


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
            wrong = wrong if "label" in row else wrong and spelling(subject, wrong)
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
