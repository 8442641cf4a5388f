"""Conversations whose text does not repeat, from the source code of the installed packages."""

import functools
import itertools
import re
import site
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np

_TEXT_FILES = re.compile(r".*\.(pyi?|md|rst|txt|h)")
_LARGEST_FILE = 400_000  # Larger ones are generated tables.
_SIZES = range(81, 4000)
# A message that spells a template's marker would measure the handling of those.
_MARKERS = re.compile(
    r"<\||</?s>|<unk>|think>|_turn>|\[/?(INST|TOOL|AVAILABLE)|\[control"
    r"|<(filename|file_sep|repo_?name|gh_stars|empty_output)>|<(issue|jupyter)_"
)
_EXCHANGES = 1, 1, 2, 2, 3, 4


def write_conversations(path: Path, megabytes: float) -> None:
    """No paragraph comes twice until all have been used, which is after about 200 MB."""
    room = megabytes * 1e6
    with path.open("wb") as file:
        lines = _lines(_paragraphs())
        while file.tell() < room:
            file.write(next(lines))


def _lines(paragraphs: list[str]) -> Iterator[bytes]:
    rng = np.random.default_rng(0)
    orders = (rng.permutation(len(paragraphs)).tolist() for _ in itertools.count())
    texts = (paragraphs[number] for order in orders for number in order)
    while True:
        roles = ["user", "assistant"] * _EXCHANGES[rng.integers(len(_EXCHANGES))]
        messages = [{"role": role, "content": next(texts)} for role in roles]
        yield msgspec.json.encode({"messages": messages}) + b"\n"


@functools.cache
def _paragraphs() -> list[str]:
    files = (path for folder in site.getsitepackages() for path in Path(folder).rglob("*"))
    texts = (
        path.read_text("utf-8", "ignore")
        for path in sorted(files)
        if _TEXT_FILES.fullmatch(path.name)
        and path.is_file()
        and path.stat().st_size < _LARGEST_FILE
    )
    distinct = dict.fromkeys(part.strip() for text in texts for part in text.split("\n\n"))
    return [text for text in distinct if len(text) in _SIZES and not _MARKERS.search(text)]
