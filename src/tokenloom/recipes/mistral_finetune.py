"""mistral-finetune's YAML, with its defaults. The keys that are not here are the trainer's."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import msgspec

from tokenloom.core.errors import UsageError
from tokenloom.recipes.recipe import (
    Ingredient,
    Recipe,
    default_cache,
    local_or_name,
    locate,
    split_weight,
    warn_of_near_misses,
)
from tokenloom.tokenizers.files import MISTRAL_FILES


class _Instruct(msgspec.Struct):
    shuffle: bool = True
    dynamic_chunk_fn_call: bool = True


class _Data(msgspec.Struct):
    data: str | None = None
    instruct_data: str | None = None
    eval_instruct_data: str | None = None
    shuffle: bool = False
    instruct: _Instruct | None = None


class _Config(msgspec.Struct):
    data: _Data
    model_id_or_path: str
    seq_len: int = 2048
    batch_size: int = 1
    num_microbatches: int = 1
    max_steps: int = 100
    seed: int = 0


def matches(content: dict[str, Any]) -> bool:
    return isinstance(content.get("data"), dict) or "model_id_or_path" in content


def parse(content: dict[str, Any], path: Path) -> Recipe:
    if isinstance(stated := content.get("data"), dict):
        warn_of_near_misses(stated, _Data.__struct_fields__)
        warn_of_near_misses(stated.get("instruct") or (), _Instruct.__struct_fields__)
    warn_of_near_misses(content, _Config.__struct_fields__)
    config = msgspec.convert(content, _Config, strict=False)
    data, instruct = config.data, config.data.instruct or _Instruct()
    if not config.model_id_or_path:
        raise UsageError(
            "model_id_or_path is empty. It names the model, whose tokenizer is needed."
        )
    tokenizer = local_or_name(config.model_id_or_path, path)
    # A model's folder may also have a tokenizer.json, which that trainer does not use.
    own = sorted(file for pattern in MISTRAL_FILES for file in Path(tokenizer).glob(pattern))
    tokenizer = str(own[-1]) if own else tokenizer

    def listed(sources: str | None, shuffle: bool, **options: Any) -> list[Ingredient]:
        entries = (
            split_weight(entry.strip()) for entry in (sources or "").split(",") if entry.strip()
        )
        return [
            Ingredient(
                (locate(name, path),),
                tokenizer,
                options,
                None,
                1 if weight is None else weight,
                shuffle,
            )
            for name, weight in entries
        ]

    chat = {"task": "chat", "only_last": None if instruct.dynamic_chunk_fn_call else "with-tools"}
    train = listed(data.data, data.shuffle, task="text") + listed(
        data.instruct_data, instruct.shuffle, **chat
    )
    if not train:
        raise UsageError("Neither data.data nor data.instruct_data names a file.")
    loader = {"seq_len": config.seq_len, "batch_size": config.batch_size, "seed": config.seed}
    loader["accumulate"] = config.num_microbatches
    evaluation = listed(data.eval_instruct_data, False, **chat)
    return Recipe(train, evaluation, loader, default_cache(path), steps=config.max_steps)
