"""A data set of the hub, or a folder laid out like one, as `hf:NAME[:CONFIG][@SPLIT]`."""

import os
import re
from typing import Any

from tokenloom.core.errors import UsageError
from tokenloom.core.extras import require

_SOURCE = re.compile(r"hf:(?!//)(?P<name>[^:@]+)(?::(?P<config>[^@]+))?(?:@(?P<split>.+))?")


def names_dataset(source: str) -> bool:
    return bool(_SOURCE.fullmatch(source)) and not os.path.exists(source)


def load_dataset(source: str) -> Any:
    datasets = require("datasets", "datasets", source)
    parts = _SOURCE.fullmatch(source)
    assert parts is not None
    name, config, split = parts["name"], parts["config"], parts["split"] or "train"
    try:
        if any(os.path.exists(f"{name}/{file}") for file in ("state.json", "dataset_dict.json")):
            saved = datasets.load_from_disk(name)
            return saved[split] if isinstance(saved, dict) else saved
        return datasets.load_dataset(name, config, split=split)
    except (
        Exception
    ) as error:  # `datasets` raises many kinds, and its own messages name the choices.
        raise UsageError(
            f"Cannot load {source}: {error!r}\nWrite it as hf:NAME:CONFIG@SPLIT."
        ) from error
