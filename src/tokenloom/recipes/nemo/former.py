"""How release 0.1 read a config, so that a state that it saved leads to the batches that it did.

It knew a bare `input_cfg` of a few types. Its weights were shares of rows.
"""

from dataclasses import replace
from typing import Any

from tokenloom.recipes.recipe import Ingredient, Recipe

UNKNOWN_KEYS = {
    *("shuffle", "reweight_temperature", "prompt_format", "sample_rate"),
    *("min_duration", "max_duration", "min_tokens", "max_tokens"),
    *("data", "model", "trainer", "train_ds", "validation_ds"),
}
_TYPES = "txt", "txt_pair", "nemo_sft_jsonl", "multimodal_conversation"
_UNKNOWN_IN_ROWS = "_skipme", "custom", "context", "answer"


def could_read(group: dict[str, Any]) -> bool:
    members = group.get("input_cfg")
    return isinstance(members, list) and all(
        isinstance(each, dict)
        and (could_read(each) if each.get("type") == "group" else each.get("type") in _TYPES)
        for each in members
    )


def adjusted(recipe: Recipe) -> Recipe:
    """`recipe` has been read without `UNKNOWN_KEYS`."""
    return replace(recipe, train=list(map(_without_prompts_and_skips, recipe.train)))


def _without_prompts_and_skips(source: Ingredient) -> Ingredient:
    if source.options["task"] != "speech":
        return source
    options = source.options | {"system_prompt": None, "audio_context": None}
    # A key that is read from a column that no row has is not read at all.
    columns = dict.fromkeys(_UNKNOWN_IN_ROWS, "(none)") | (options.get("columns") or {})
    return replace(source, options=options | {"columns": columns})
