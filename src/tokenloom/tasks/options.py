"""The options that more than one task has."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from tokenloom.core.errors import UsageError, quote
from tokenloom.core.options import Option, Options


def label_names_in(labels: Any) -> list[str]:
    """From a list, names with commas between, a file of one a line, or a store or its path."""
    names = getattr(labels, "label_names", labels)
    if isinstance(labels, str):
        path = Path(os.path.expanduser(labels))
        try:
            if (manifest := path / "manifest.json").is_file():
                names = json.loads(manifest.read_bytes())["label_names"]
            else:
                lines = path.read_text("utf-8-sig").splitlines()
                names = [line.strip() for line in lines if line.strip()]
        except (OSError, ValueError, KeyError):
            names = [name.strip() for name in labels.split(",")]
    listed = list(names) if isinstance(names, Iterable) else []
    if not all(isinstance(name, str) for name in listed) or not 2 <= len(set(listed)) == len(
        listed
    ):
        raise UsageError(
            f"labels takes different names, or a store that has some, not {quote(labels)}."
        )
    return listed


class LanguageOptions(Options, total=False):
    language: Annotated[str | None, Option("Which of several tokenizers reads the text.")]


class LabelOptions(Options, total=False):
    labels: Annotated[
        Any,
        Option(
            "Label names in order, a file of them, or a store whose ids to share.",
            tidy=label_names_in,
            flag=str,
            in_read="use",
        ),
    ]
