"""A NeMo config as a recipe."""

from __future__ import annotations

import re
import warnings
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tokenloom.core.errors import TokenloomWarning, UsageError, quote
from tokenloom.core.options import as_list
from tokenloom.recipes import native
from tokenloom.recipes.nemo import former
from tokenloom.recipes.nemo.blend import Leaf, leaves_of
from tokenloom.recipes.nemo.sections import Section
from tokenloom.recipes.nemo.sources import TEMPLATES, parts_of
from tokenloom.recipes.recipe import OUR_KEYS, Ingredient, Recipe, warn_of_near_misses
from tokenloom.tokenizers.loading import load_tokenizer

_TOKENIZERS = "model.tokenizer_path", "model.pretrained_llm", "model.llm.pretrained_model"


def parse(content: dict[str, Any], file: Path, tokenizer: object = None) -> Recipe:
    """Our own keys, such as `build`, may stand at the top, and come before NeMo's."""
    root = Section.root(content, file)
    if tokenizer is None:
        named = (root.at(path, str) for path in _TOKENIZERS)
        tokenizer = root.get("tokenizer") or next(filter(None, named), None)
    reader = _Reader(root, tokenizer)
    recipe = reader.recipe()
    reader.warn(variables=re.findall(r"\$\{\s*(\w+)", str(content)))
    if former.could_read(content):
        earlier = _Reader(Section.root(content, file, former.UNKNOWN_KEYS), tokenizer).recipe()
        recipe = replace(recipe, former=former.adjusted(earlier))
    recipe = replace(recipe, loader={"weight_by": "examples"} | recipe.loader, pads=True)
    return _with_tags_as_tokens(recipe, reader.model_tag)


@dataclass
class _Reader:
    root: Section
    tokenizer: object
    _datasets: list[Section] = field(default_factory=list)
    _remarks: list[str] = field(default_factory=list)

    @property
    def model_tag(self) -> str | None:
        tag: str | None = self.root.at("model.audio_locator_tag", str)
        return tag

    def recipe(self) -> Recipe:
        holders = self.root.section("data"), self.root.section("model"), self.root
        holder = next((each for each in holders if each and each.own_section("train_ds")), None)
        train = (holder and holder.section("train_ds")) or self.root
        # A tokenizer that is passed stands in for one that is ???, so that key is not read.
        ours = {
            key: self.tokenizer if key == "tokenizer" else self.root.get(key) for key in OUR_KEYS
        }
        ours = {key: value for key, value in ours.items() if value is not None}
        # A bare input_cfg is part of a config that is not here, so our own default stands.
        recipe = self._dataset(train, ours, shuffles=None if train is self.root else False)
        steps = self.root.at("trainer.max_steps", int) or 0
        accumulate = self.root.at("trainer.accumulate_grad_batches", int)
        recipe = replace(
            recipe,
            loader=({"accumulate": accumulate} if accumulate else {}) | recipe.loader,
            steps=recipe.steps or (steps if steps > 0 else None),
        )
        self._datasets.append(train)
        try:
            if validation := (holder or self.root).own_section("validation_ds"):
                recipe = replace(recipe, eval=[*recipe.eval, *self._evaluation(validation, ours)])
                self._datasets.append(validation)
        except UsageError as error:
            self._remarks.append(f'Only the "train" split can be loaded. {error}')
            return replace(recipe, eval_fault=str(error))
        return recipe

    def warn(self, variables: Collection[str]) -> None:
        """`variables` are keys at the top that may be there only for others to refer to."""
        messages = list(self._remarks)
        for dataset in self._datasets:
            messages += dataset.unread([*variables, "tokenizer"] if dataset is self.root else ())
        if self.root.get("defaults"):
            messages += ["Hydra's defaults are not read. Pass the config that Hydra has composed."]
        for message in dict.fromkeys(messages):
            warnings.warn(message, TokenloomWarning, stacklevel=2)
        if self.root not in self._datasets:  # Then most keys at the top are the trainer's.
            known = [*OUR_KEYS, "validation_ds"]
            warn_of_near_misses([key for key in self.root.node if key not in variables], known)

    def _evaluation(self, validation: Section, ours: dict[str, Any]) -> list[Ingredient]:
        """Each of its `datasets` is one source of evaluation, whatever it is made of."""
        ours = {key: ours[key] for key in ("tokenizer", "build", "loader") if key in ours}
        ingredients = []
        for name, dataset in validation.named_sections("datasets").items() or [("", validation)]:
            own = self._dataset(dataset, ours, shuffles=False)
            first, *others = own.train
            ingredients.append(
                replace(first, name=name or None, loader={"batch_size": 1} | own.loader)
            )
            ingredients += [replace(each, continues=True) for each in others]
        return ingredients

    def _dataset(self, dataset: Section, ours: dict[str, Any], shuffles: bool | None) -> Recipe:
        if dataset.nearest("multi_config", bool):
            raise UsageError("multi_config is not read. Make its parts groups of one input_cfg.")
        sources, extras = [], []
        usual_tag = self.root.at("build.audio_tag", str) or self.model_tag
        for leaf in leaves_of(dataset):
            mixing = self._mixing(leaf, shuffles)
            lengths = [leaf.section.nearest(key, int, -1) for key in ("min_tokens", "max_tokens")]
            shortest, longest = (each if each > 0 else None for each in lengths)
            for part in parts_of(leaf, usual_tag):
                source = _under(ours.get("build"), part.source)
                sources.append(source | mixing | {"weight": round(part.share, 12)})
                extras.append((part.continues, shortest, longest))
        recipe = native.parse(ours | {"sources": sources}, self.root.file)
        train = [
            replace(each, continues=continues, shortest=shortest, longest=longest)
            for each, (continues, shortest, longest) in zip(recipe.train, extras, strict=True)
        ]
        loader = {"seed": self._seed(dataset, "seed")}
        loader |= {key: dataset.nearest(key, int) for key in ("batch_size", "sample_rate")}
        if not any(source["task"] == "speech" for source in sources):
            del loader["sample_rate"]
        stated = {key: value for key, value in loader.items() if value is not None}
        return replace(recipe, train=train, loader=stated | recipe.loader)

    def _mixing(self, leaf: Leaf, shuffles: bool | None) -> dict[str, Any]:
        section, keys = leaf.section, ("shuffle", "shuffle_shards")
        stated = (each.get(key, bool) for each in section.outwards() for key in keys)
        shuffle = next((each for each in stated if each is not None), shuffles)
        if (name := section.nearest("prompt_format", str)) and name not in TEMPLATES:
            self._remarks.append(
                f"No built-in template is prompt_format: {name}, so the model's own is used. "
                "To choose one, add build: {chat_template: …} to the config."
            )
        seed = self._seed(section, "shard_seed")
        return {"shuffle": shuffle, "shuffle_seed": seed, "tags": leaf.tags}

    def _seed(self, section: Section, key: str) -> int | None:
        """None for the recipe's own."""
        seed: int | str | None = section.nearest(key, int | str)
        if not isinstance(seed, str):
            return seed
        if seed.isdecimal():  # As ${oc.env:…} gives it.
            return int(seed)
        if seed not in ("trng", "randomized"):
            raise UsageError(f"{key} is a number, trng or randomized, not {quote(seed)}.")
        # In NeMo, randomized shards follow from the seed, and so repeat.
        if (key, seed) != ("shard_seed", "randomized"):
            stand_in = "0" if key == "seed" else "the recipe's seed"
            self._remarks.append(f"{key}: {seed} would not repeat, so {stand_in} is used instead.")
        return None


def _under(build: object, source: dict[str, Any]) -> dict[str, Any]:
    """The template and columns under our own key `build` come before those that NeMo's imply."""
    if not isinstance(build, dict):
        return source
    own = {"chat_template": build["chat_template"]} if "chat_template" in build else {}
    if "columns" in source and isinstance(build.get("columns"), dict):
        own["columns"] = source["columns"] | build["columns"]
    return source | own


def _with_tags_as_tokens(recipe: Recipe, model_tag: str | None) -> Recipe:
    """Every source gets every tag that is not yet a token, so that all have one vocabulary."""
    built = [each for each in (*recipe.train, *recipe.eval) if not each.store]
    tags = dict.fromkeys(filter(None, [model_tag, *(e.options.get("audio_tag") for e in built)]))
    if not tags:
        return recipe
    tokenizer = load_tokenizer(built[0].tokenizer)
    new = [t for t in tags if t not in tokenizer.special and len(tokenizer.encode([t])[0]) != 1]

    def extended(each: Ingredient) -> Ingredient:
        added = list(dict.fromkeys([*as_list(each.options.get("add_tokens") or []), *new]))
        return replace(each, options=each.options | {"add_tokens": added}) if new else each

    return replace(
        recipe, train=list(map(extended, recipe.train)), eval=list(map(extended, recipe.eval))
    )
