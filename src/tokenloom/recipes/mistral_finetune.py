"""mistral-finetune's YAML, with its defaults. The keys that are not here are the trainer's."""

from __future__ import annotations

import dataclasses
import difflib
import glob
import json
import math
import os
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from tokenloom.core.errors import TokenloomWarning, UsageError, plural, quote
from tokenloom.reading.paths import find_files
from tokenloom.recipes.recipe import (
    OUR_KEYS,
    Ingredient,
    Recipe,
    default_cache,
    local_or_name,
    locate,
    names_of,
    split_weight,
    warn_of_near_misses,
)
from tokenloom.tokenizers.files import MISTRAL_FILES

_V3_VOCAB_SIZE = 32768


class FinetuneRecipe(Recipe):
    """`check` holds its tools to the rules of that trainer's validator."""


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
    model_id_or_path: str = ""
    seq_len: int = 2048
    batch_size: int = 1
    num_microbatches: int = 1
    max_steps: int = 100
    seed: int = 0


def matches(content: dict[str, Any]) -> bool:
    return isinstance(content.get("data"), dict) or "model_id_or_path" in content


def parse(content: dict[str, Any], path: Path, given: object = None) -> Recipe:
    """A tokenizer that is `given` is used whatever the model."""
    _warn_of_unread_keys(content)
    config = msgspec.convert(content, _Config, strict=False)
    data, instruct = config.data, config.data.instruct or _Instruct()
    if not (named := given or config.model_id_or_path):
        raise UsageError(
            "model_id_or_path is empty. It names the model, whose tokenizer is needed."
        )
    model = local_or_name(named, path) if isinstance(named, str) else named
    own = _own_tokenizer(model) if isinstance(model, str) else model
    tokenizer = own if given else _trainers_tokenizer(str(model), str(own))

    def listed(sources: str | None, shuffle: bool, **options: Any) -> list[Ingredient]:
        return [
            Ingredient((locate(name, path),), tokenizer, options, weight=weight, shuffle=shuffle)
            for name, weight in _weighted_paths(sources or "")
        ]

    only_last = None if instruct.dynamic_chunk_fn_call else "with-tools"
    train = listed(data.data, data.shuffle, task="text")
    train += listed(data.instruct_data, instruct.shuffle, task="chat", only_last=only_last)
    if not train:
        raise UsageError("Neither data.data nor data.instruct_data names a file.")
    # That trainer never chunks its evaluation data.
    evaluation = listed(data.eval_instruct_data, False, task="chat", only_last="with-tools")
    loader = {"seq_len": config.seq_len, "batch_size": config.batch_size, "seed": config.seed}
    loader["accumulate"] = config.num_microbatches
    recipe = FinetuneRecipe(
        _narrowed(train), _narrowed(evaluation), loader, default_cache(path), steps=config.max_steps
    )
    # Release 0.1 read all of a folder, and took the model's own tokenizer.
    released = [
        dataclasses.replace(narrowed, paths=whole.paths, tokenizer=own)
        for narrowed, whole in zip(recipe.train, train, strict=True)
    ]
    former = dataclasses.replace(recipe, train=released) if released != recipe.train else None
    return dataclasses.replace(recipe, former=former)


def _warn_of_unread_keys(content: dict[str, Any]) -> None:
    """Any key at the top may be the trainer's, but all that it knows under `data` are read here."""
    warn_of_near_misses(content, _Config.__struct_fields__)
    if ours := [key for key in OUR_KEYS if key in content]:
        _warn(
            f"In mistral-finetune's YAML these keys have no effect: {', '.join(map(quote, ours))}. "
            "They are for a recipe of our own, which lists its data under sources."
        )
    section: Any = content
    for name, known in ("data", _Data.__struct_fields__), ("instruct", _Instruct.__struct_fields__):
        if not isinstance(section := section.get(name), dict):
            return
        for key in (key for key in section if key not in known):
            near = difflib.get_close_matches(str(key), known, 1, 0.8)
            advice = f"Did you mean {near[0]!r}?" if near else f"{name} has {', '.join(known)}."
            _warn(f"The recipe's key {quote(key)} is not read. {advice}")


def _weighted_paths(sources: str) -> list[tuple[str, float]]:
    """From `path[:weight],…`."""
    entries = [split_weight(entry.strip()) for entry in sources.split(",") if entry.strip()]
    for name, weight in entries:
        if weight is not None and not 0 <= weight < math.inf:
            raise UsageError(f"The weight of {name} is {quote(weight)}. Use a positive number.")
    return [(name, 1 if weight is None else weight) for name, weight in entries]


def _own_tokenizer(model: str) -> str:
    """In a folder, Mistral's own file comes before any tokenizer.json."""
    files = sorted(file for pattern in MISTRAL_FILES for file in Path(model).glob(pattern))
    return str(files[-1]) if files else model


def _trainers_tokenizer(model: str, own: str) -> str:
    """The one that the trainer would take. Where it would refuse the model, the model's own."""
    if not (params := Path(model, "params.json")).is_file():
        return own
    if (size := _vocab_size(params)) < _V3_VOCAB_SIZE:
        _warn(
            f"{params} gives no vocab_size of {_V3_VOCAB_SIZE} or more, so mistral-finetune would "
            "refuse this model. The tokenizer in its folder is used."
        )
        return own
    taken = "mistral:v3" if size == _V3_VOCAB_SIZE else "mistral:tekken"
    if own != model and _version_of(Path(own)) not in (None, 3):
        _warn(
            f"{taken} is used, as mistral-finetune would, but {own} has another chat format. "
            "To train in the model's own, pass that file as the tokenizer."
        )
    return taken


def _version_of(tokenizer: Path) -> int | None:
    """SentencePiece's is in the file's name, and Tekken's in its first lines."""
    with tokenizer.open("rb") as file:
        stated = os.fsencode(tokenizer.name) + b" " + file.read(4096)
    found = re.search(rb'(?:\.model\.|"version": ?")v(\d+)', stated)
    return int(found[1]) if found else None


def _vocab_size(params: Path) -> int:
    """0 if the file states none."""
    try:
        return int(json.loads(params.read_bytes())["vocab_size"])
    except (ValueError, KeyError, TypeError, OverflowError):
        return 0


def _narrowed(sources: list[Ingredient]) -> list[Ingredient]:
    """Each folder cut down to its `*jsonl` files. It keeps the folder's name."""
    return [
        dataclasses.replace(source, paths=_jsonl_in(source.paths[0]), name=name)
        for source, name in zip(sources, names_of(sources), strict=True)
    ]


def _jsonl_in(path: str) -> tuple[str, ...]:
    if not os.path.isdir(path):
        return (path,)
    names = sorted(glob.glob("**/*jsonl", root_dir=path, recursive=True))
    wanted = [file for name in names if os.path.isfile(file := os.path.join(path, name))]
    data_files = []
    with suppress(UsageError), warnings.catch_warnings(action="ignore", category=TokenloomWarning):
        data_files = find_files(path)
    if wanted == data_files:
        return (path,)  # As a folder, it keeps its store when a file is added.
    if not wanted:
        _warn(
            f"{path} has no *jsonl file, so mistral-finetune would refuse it. "
            "Its other data files are read."
        )
        return (path,)
    if others := sorted(set(data_files) - set(wanted)):
        _warn(
            f"In mistral-finetune's YAML a folder means its *jsonl files. That passes over "
            f"{plural(len(others), 'file')}, such as {others[0]}. To read one, name it."
        )
    return tuple(wanted)


def _warn(message: str) -> None:
    warnings.warn(message, TokenloomWarning, stacklevel=2)
