"""The mappings of a config. A value's `${…}` is resolved only when that value is read."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import yaml
from omegaconf import DictConfig, ListConfig, MissingMandatoryValue, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from tokenloom.core.errors import UsageError, quote
from tokenloom.recipes.parsing import read_yaml
from tokenloom.recipes.recipe import locate

# These say how NeMo reads, and not what a model is given.
_HARMLESS = {
    *("use_lhotse", "num_workers", "pin_memory", "cuda_expandable_segments", "pretokenize"),
    *("force_map_dataset", "force_iterable_dataset", "max_open_streams", "is_tarred"),
    *("shuffle_buffer_size", "shuffle_n", "concurrent_bucketing", "drop_last", "lang_field"),
    *("skip_missing_manifest_entries", "tarred_random_access", "name", "corpus", "language"),
}
_HANDED_DOWN = {
    *("shuffle", "shuffle_shards", "shard_seed", "text_field", "prompt_format"),
    *("audio_locator_tag", "token_equivalent_duration", "reweight_temperature"),
    *("min_duration", "max_duration", "min_tokens", "max_tokens"),
}
# The value at which a key asks for nothing, where that is not false.
_IDLE = {"measure_total_length": True}
_ADVICE = {
    "batch_tokens": "For batches of so many tokens, pass max_tokens= and batch_size=1.",
    "batch_duration": "For batches of even size, pass max_tokens= and batch_size=1.",
}


@dataclass(eq=False)
class Section:
    """One mapping, at `place` in `file`. `hidden` keys count as absent, here and below."""

    node: DictConfig
    place: str
    file: Path
    outer: Section | None = None
    hidden: Collection[str] = ()
    _asked: set[str] = field(default_factory=set)
    _inner: list[Section] = field(default_factory=list)

    @classmethod
    def root(cls, content: dict[str, Any], file: Path, hidden: Collection[str] = ()) -> Section:
        with _named_errors("The config"):
            return cls(_created(content), "", file, None, hidden)

    def place_of(self, key: str) -> str:
        return f"{self.place}.{key}" if self.place else key

    def get(self, key: str, kind: Any = Any, default: Any = None) -> Any:
        """A plain value of that kind. Null is absent."""
        with _named_errors(self.place_of(key)):
            value = self._raw(key)
            if OmegaConf.is_config(value):
                value = OmegaConf.to_container(value, resolve=True, throw_on_missing=True)
            return default if value is None else msgspec.convert(value, kind, strict=False)

    def at(self, path: str, kind: Any) -> Any:
        """`get`, at a dotted path."""
        within, _, key = path.rpartition(".")
        return (section := self.section(within)) and section.get(key, kind)

    def nearest(self, key: str, kind: Any = Any, default: Any = None) -> Any:
        """Its own value, or else that of the nearest section around it."""
        for section in self.outwards():
            section._asked.add(key)
        values = (section.get(key, kind) for section in self.outwards())
        return next((value for value in values if value is not None), default)

    def outwards(self) -> Iterator[Section]:
        yield self
        if self.outer:
            yield from self.outer.outwards()

    def section(self, path: str) -> Section | None:
        """The mapping at a dotted path, if there is one. It inherits nothing."""
        key, _, rest = path.partition(".")
        with _named_errors(self.place_of(key)):
            node = self._raw(key)
        if not isinstance(node, DictConfig):
            return None
        found = Section(node, self.place_of(key), self.file, None, self.hidden)
        return found.section(rest) if rest else found

    def own_section(self, key: str) -> Section | None:
        """As `section`, for a key that can mean nothing but a mapping."""
        if (found := self.section(key)) is None and (value := self._raw(key)) is not None:
            raise UsageError(f"{self.place_of(key)} must be a mapping, not {_shown(value)}.")
        return found

    def named_sections(self, key: str) -> dict[str, Section]:
        """The mappings in a mapping, by name. Each inherits all of this section's keys."""
        if (holder := self.own_section(key)) is None:
            return {}
        with _named_errors(holder.place):
            nodes = {str(name): holder.node[name] for name in holder.node}
        return {name: self._within(node, holder.place_of(name)) for name, node in nodes.items()}

    def listed_sections(self, key: str) -> list[Section]:
        """The mappings in a list, or in the file that stands for that list."""
        place, file = self.place_of(key), self.file
        with _named_errors(place):
            if isinstance(listed := self._raw(key), str):
                file = Path(locate(listed, self.file))
                if any(section.file == file for section in self.outwards()):
                    raise UsageError(f"{place} names {file}, which includes itself.")
                place, listed = file.name, _loaded(file, place)
            if listed is None:
                return []
            if not (isinstance(listed, ListConfig) and listed):
                raise UsageError(f"{place} must be a list of sources, each with a type.")
            return [self._within(node, f"{place}[{n}]", file) for n, node in enumerate(listed)]

    def unread(self, but: Collection[str] = ()) -> Iterator[str]:
        """A warning for this section, and for each inside it, that sets keys that were not read."""
        known = {*self._asked, *_HARMLESS, *_HANDED_DOWN, *but}
        if keys := [str(key) for key in self.node if key not in known and self._is_on(key)]:
            near = (name for key in keys for name in difflib.get_close_matches(key, known, 1, 0.8))
            advice = [f"Did you mean {name!r}?" for name in near]
            advice += [_ADVICE[key] for key in keys if key in _ADVICE]
            names = ", ".join(map(quote, keys))
            said = f"These keys of {self.place or 'the config'} are not read, and have no effect"
            yield " ".join([f"{said}: {names}.", *advice])
        for section in self._inner:
            yield from section.unread()

    def _raw(self, key: str) -> Any:
        self._asked.add(key)
        # OmegaConf's own `in` says no to a key whose value is ???.
        is_there = key not in self.hidden and key in list(self.node)
        return self.node[key] if is_there else None

    def _is_on(self, key: Any) -> bool:
        try:
            value = self.node[key]
        except OmegaConfBaseException:
            return True
        return value is not None and value is not _IDLE.get(key, False)

    def _within(self, node: Any, place: str, file: Path | None = None) -> Section:
        if not isinstance(node, DictConfig):
            raise UsageError(f"{place} must be a mapping, not {_shown(node)}.")
        self._inner.append(Section(node, place, file or self.file, self, self.hidden))
        return self._inner[-1]


def _shown(value: Any) -> str:
    return "a list" if isinstance(value, ListConfig) else quote(value)


def _created(content: Any) -> Any:
    return OmegaConf.create(content, flags={"allow_objects": True})  # Such as YAML's dates.


def _loaded(file: Path, place: str) -> Any:
    try:
        content = read_yaml(file.read_bytes())
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise UsageError(f"{place} names {file}, which cannot be read: {error}") from None
    if isinstance(content, dict) and list(content) == ["input_cfg"]:
        content = content["input_cfg"]
    return _created(content if isinstance(content, list) else [])


@contextmanager
def _named_errors(place: str) -> Iterator[None]:
    try:
        yield
    except MissingMandatoryValue:
        raise UsageError(f"{place} is ???, which stands for a value that you must set.") from None
    except (OmegaConfBaseException, msgspec.ValidationError) as error:
        raise UsageError(f"{place}: {str(error).splitlines()[0]}") from None
