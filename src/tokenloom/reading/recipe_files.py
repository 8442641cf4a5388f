"""Telling a recipe from data. Taken for data, its lines would build as documents."""

import os
import re
from typing import Any

import yaml

from tokenloom.core.errors import UsageError
from tokenloom.core.options import Options
from tokenloom.reading.containers import container_of, extension_of
from tokenloom.reading.sources import Input

_MOST_BYTES = 1 << 20
_TOP_KEYS = {"sources", "input_cfg", "model_id_or_path", "train_ds", "validation_ds"}
_DATA_KEYS = {"data", "instruct_data", "train_ds", "validation_ds"}
_ENTRY_KEYS = "input_cfg", "paths", "_path", "_filepath"
_ANY_KEY = re.compile(rf"""(?:{"|".join([*_TOP_KEYS, *_DATA_KEYS, *_ENTRY_KEYS])})["']? *:""")


def is_named_yaml(path: str) -> bool:
    return extension_of(path) in (".yaml", ".yml")


def holds_recipe(path: str) -> bool:
    """Whether a local file has the keys of a recipe, in any of its forms."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        head = file.read(_MOST_BYTES)
    # Parsing is slow, so it waits for a sign. The zeros are those of UTF-16.
    if not _ANY_KEY.search(head.replace(b"\0", b"").decode("latin-1")):
        return False
    try:
        return _has_recipe_keys(yaml.load(head, yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError):
        return is_named_yaml(path)


def refuse_recipes(inputs: list[Input], options: Options) -> None:
    """Unless the task is stated. Among many files, only those named as YAML are opened."""
    if options["task"]:
        return
    for name in (each.name for each in inputs):
        is_suspect = is_named_yaml(name) or (len(inputs) == 1 and not container_of(name))
        if is_suspect and holds_recipe(name):
            raise UsageError(
                f"{name} is a recipe, and not data.\n"
                "Give it alone to tokenloom.from_recipe or `tokenloom plan`, which build its "
                "sources, or to `tokenloom check`.\n"
                "To read its lines as documents, pass --task text."
            )


def _has_recipe_keys(content: Any) -> bool:
    match content:
        case [{"type": _} as entry, *_]:
            return any(key.endswith(_ENTRY_KEYS) for key in entry)
        case {"data": dict() as data} if data.keys() & _DATA_KEYS:
            return True
        case {"model": {"train_ds": _}}:
            return True
    return isinstance(content, dict) and bool(content.keys() & _TOP_KEYS)
