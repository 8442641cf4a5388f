"""Words, runs and the Jaccard index, worked out plainly."""

import random
import re
import unicodedata

from tests.support import write_lines


def words(text):
    """Right for text with no marks and no Chinese or Japanese."""
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold())


def runs(text, length):
    own = words(text)
    return {tuple(own[at : at + length]) for at in range(len(own) - length + 1)}


def jaccard(one, other):
    one, other = runs(one, 3), runs(other, 3)
    return len(one & other) / len(one | other)


def prose(seed, count=60):
    """Words that no other seed's text has in the same order."""
    rng = random.Random(seed)
    return " ".join("".join(rng.choices("abcdefgh", k=4)) for _ in range(count))


def edited(text, changes, rng):
    own = text.split()
    for at in rng.sample(range(len(own)), min(changes, len(own))):
        own[at] = f"x{rng.randrange(10**6)}"
    return " ".join(own)


def as_source(kind, rows, folder):
    """A file is compared by its records, and an iterable by its store's tokens."""
    return write_lines(folder / "rows.jsonl", rows) if kind == "source" else rows


def removals(view, *columns):
    listed = view.removed.to_pylist()
    return [tuple(row[name] for name in columns or ("line", "reason")) for row in listed]
