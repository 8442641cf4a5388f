"""Tags, and the entities that they spell. tokenloom keeps entities in IOB2."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

Scheme = Literal["iob1", "iob2", "bioes", "plain"]

OUTSIDE = "O"
PREFIXED = re.compile(r"O|[BIESLU]-\S.*")
_SAME_AS = {"L": "E", "U": "S"}


class Entity(NamedTuple):
    start: int
    stop: int
    type: str


def split_tag(tag: str) -> tuple[str, str]:
    """`B-creative-work` gives `B` and `creative-work`. A plain class has no prefix, `O` no type."""
    if tag == OUTSIDE:
        return OUTSIDE, ""
    return (_SAME_AS.get(tag[0], tag[0]), tag[2:]) if PREFIXED.fullmatch(tag) else ("", tag)


def as_iob2(tag: str) -> str:
    prefix, kind = split_tag(tag)
    return {"S": f"B-{kind}", "E": f"I-{kind}"}.get(prefix, tag)


def continuation(tag: str) -> str:
    """The tag of a word's later pieces."""
    prefix, kind = split_tag(tag)
    return f"I-{kind}" if prefix in ("B", "S") else tag


def continues(before: str, tag: str) -> bool:
    """Whether the entity of the tag `before` is still open, and of the same type as `tag`."""
    prefix, kind = split_tag(before)
    return prefix in ("B", "I") and kind == split_tag(tag)[1]


def to_iob2(tags: Sequence[str], scheme: Scheme) -> list[str]:
    if scheme == "iob1":
        pairs = zip([OUTSIDE, *tags], tags, strict=False)
        return [
            f"B{tag[1:]}" if tag[:2] == "I-" and not continues(before, tag) else tag
            for before, tag in pairs
        ]
    return [as_iob2(tag) for tag in tags] if scheme == "bioes" else list(tags)


def can_spell_iob2(names: Sequence[str]) -> bool:
    """Whether label names are IOB2's: none from BIOES, and a `B-` for every `I-`."""
    parts = set(map(split_tag, names))
    return all(
        prefix not in ("E", "S") and (prefix != "I" or ("B", kind) in parts)
        for prefix, kind in parts
    )


def first_fault(tags: Sequence[str], scheme: Scheme) -> int | None:
    """The first word whose tag cannot follow the one before, or cannot end the sentence."""
    if scheme in ("iob1", "plain"):
        return None
    for number, (before, tag) in enumerate(zip([OUTSIDE, *tags], [*tags, OUTSIDE], strict=True)):
        inside = split_tag(tag)[0] in ("I", "E")
        must_go_on = scheme == "bioes" and split_tag(before)[0] in ("B", "I")
        if not continues(before, tag) if inside else must_go_on:
            return min(number, len(tags) - 1)
    return None


def names_for(tags: Iterable[str], scheme: Scheme) -> list[str]:
    """`O`, then the types in alphabetical order, `B-` before `I-`."""
    names = {tag for tag in tags if tag != OUTSIDE}
    if scheme == "plain":
        return [OUTSIDE, *sorted(names)]
    parts = {split_tag(tag) for tag in names}
    parts = {(p, kind) for prefix, kind in parts for p in (("B-", "I-") if prefix else ("",))}
    return [OUTSIDE, *(prefix + kind for prefix, kind in sorted(parts, key=lambda p: p[::-1]))]


def entities(tags: Sequence[str], *, strict: bool) -> set[Entity]:
    """Strictly, only `B-` opens an entity. Leniently, as in conlleval, a stray `I-` does too.

    A word of a plain class is an entity by itself.
    """
    found: list[Entity] = []
    for number, tag in enumerate(tags):
        prefix, kind = split_tag(as_iob2(tag))
        if prefix == "I" and found and found[-1][1:] == (number, kind):
            found[-1] = found[-1]._replace(stop=number + 1)
        elif prefix in ("B", "") or (prefix == "I" and not strict):
            found.append(Entity(number, number + 1, kind))
    return set(found)


def from_iob2(tags: Sequence[str], scheme: Scheme) -> list[str]:
    """The way back from `to_iob2`."""
    spelled = []
    for before, tag, after in zip([OUTSIDE, *tags], tags, [*tags[1:], OUTSIDE], strict=False):
        prefix, kind = split_tag(tag)
        if scheme == "iob1" and prefix == "B" and not continues(before, tag):
            tag = f"I-{kind}"
        elif scheme == "bioes" and prefix in ("B", "I") and after != f"I-{kind}":
            tag = f"{'S' if prefix == 'B' else 'E'}-{kind}"
        spelled.append(tag)
    return spelled


def spliced(tags: Sequence[str], start: int, new: Sequence[str]) -> list[str]:
    """IOB2 tags with `new` from `start`. An `I-` that this leaves stray opens an entity instead."""
    made = [*tags[:start], *new, *tags[start + len(new) :]]
    for at in range(start, min(start + len(new) + 1, len(made))):
        if made[at][:2] == "I-" and not (at and continues(made[at - 1], made[at])):
            made[at] = f"B{made[at][1:]}"
    return made


def span_around(word: int, *sides: Sequence[str]) -> range:
    """The fewest words that include this one, and cut no entity of any of these IOB2 sequences."""

    def is_joined(at: int) -> bool:
        # A stray I- goes with the entity before it too, so that mending one mends both.
        return any(tags[at][:2] == "I-" and tags[at - 1] != OUTSIDE for tags in sides)

    start, stop = word, word + 1
    while start and is_joined(start):
        start -= 1
    while stop < len(sides[0]) and is_joined(stop):
        stop += 1
    return range(start, stop)


def tags_of(kind: str, count: int, names: Sequence[str]) -> list[str]:
    """Of `count` words that are one entity, or each of a plain class, or outside."""
    if kind == OUTSIDE or kind in names:
        return [kind] * count
    return [f"B-{kind}", *[f"I-{kind}"] * (count - 1)]
