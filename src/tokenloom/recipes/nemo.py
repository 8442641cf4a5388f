"""NeMo's `input_cfg`, rewritten as one of our own recipes."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

from tokenloom.core.errors import TokenloomWarning, UsageError
from tokenloom.core.options import check_names
from tokenloom.recipes.recipe import warn_of_near_misses

# For each type: its task, and NeMo's keys with ours.
_TYPES = {
    "txt": ("text", {"paths": "path", "language": "language"}),
    "nemo_sft_jsonl": ("chat", {"paths": "path"}),
    "txt_pair": (
        "pairs",
        {
            "source_paths": "path",
            "target_paths": "target",
            "questions_path": "questions",
            **{f"{side}_language": f"{side}_lang" for side in ("source", "target", "questions")},
        },
    ),
    "multimodal_conversation": (
        "speech",
        {
            "manifest_filepath": "path",
            "tarred_audio_filepaths": "audio_tars",
            "audio_locator_tag": "audio_tag",
            "token_equivalent_duration": "audio_frame",
        },
    ),
}
_INHERITED = "audio_locator_tag", "token_equivalent_duration", "shuffle_shards", "shard_seed"
_OUR_KEYS = "tokenizer", "build", "loader", "eval", "validation", "steps", "cache"


def as_native(content: dict[str, Any]) -> dict[str, Any]:
    """Beside `input_cfg` may stand our own keys, and NeMo's, most of which are its trainer's."""
    warn_of_near_misses(content, [*_OUR_KEYS, *_INHERITED])
    recipe = {key: content[key] for key in _OUR_KEYS if key in content}
    shared = {key: content[key] for key in ("seed", "batch_size") if content.get(key) is not None}
    recipe["loader"] = shared | recipe.get("loader", {})
    return recipe | {"sources": list(_sources(content, {}, 1.0, {}))}


def _sources(
    group: dict[str, Any], inherited: dict[str, Any], share: float, tags: dict[str, Any]
) -> Iterator[dict[str, Any]]:
    entries = group.get("input_cfg")
    if not (
        entries and isinstance(entries, list) and all(isinstance(each, dict) for each in entries)
    ):
        raise UsageError("input_cfg must be a list of sources, each with a type.")
    inherited = inherited | {key: group[key] for key in _INHERITED if key in group}
    weights = [1.0 if each.get("weight") is None else float(each["weight"]) for each in entries]
    if min(weights) < 0:
        raise UsageError(f"A weight is 0 or more, not {min(weights):g}.")
    for entry, weight in zip(entries, weights, strict=True):
        check_names([entry.get("type")], [*_TYPES, "group"], "type of source")
        # As in NeMo, a group's weight is shared out among its members.
        own_share, own_tags = share * weight / (sum(weights) or 1), tags | (entry.get("tags") or {})
        if entry["type"] == "group":
            yield from _sources(entry, inherited, own_share, own_tags)
        else:
            yield _source(inherited | entry) | {"weight": round(own_share, 12), "tags": own_tags}


def _source(entry: dict[str, Any]) -> dict[str, Any]:
    task, keys = _TYPES[entry["type"]]
    source = {ours: entry[theirs] for theirs, ours in keys.items() if entry.get(theirs) is not None}
    if "path" not in source:
        raise UsageError(f"A source of type {entry['type']} needs {next(iter(keys))}.")
    if isinstance(seed := entry.get("shard_seed"), int):
        source["shuffle_seed"] = seed
    elif seed is not None:
        message = f"shard_seed: {seed} would not repeat, so the recipe's seed is used instead."
        warnings.warn(message, TokenloomWarning, stacklevel=2)
    return source | {"task": task, "shuffle": entry.get("shuffle_shards")}
