"""An `input_cfg` as a flat list of sources, each with its share of the whole."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from msgspec import Meta

from tokenloom.core.errors import UsageError, plural
from tokenloom.recipes.nemo.sections import Section

Amount = Annotated[float, Meta(ge=0, le=1e300)]
_CONVERTING = "lhotse_as_conversation"


@dataclass(frozen=True)
class Leaf:
    """A section that names files."""

    section: Section
    type: str
    share: float

    @property
    def tags(self) -> dict[str, Any]:
        """Those of all the sections around it. The nearest holds."""
        inwards = reversed(list(self.section.outwards()))
        return {key: value for each in inwards for key, value in _tags_of(each).items()}

    @property
    def converter_tags(self) -> dict[str, Any] | None:
        """Those of the `lhotse_as_conversation` that it is, or is in, if there is one."""
        around = (each for each in self.section.outwards() if each.get("type") == _CONVERTING)
        return next(map(_tags_of, around), None)


def leaves_of(dataset: Section) -> list[Leaf]:
    temperatures = dataset.nearest("reweight_temperature", Amount | list[Amount], 1.0)
    leaves = list(_leaves(dataset, None, 1.0, temperatures))
    deepest = max(len(list(leaf.section.outwards())) for leaf in leaves)
    depth = deepest - len(list(dataset.outwards()))
    if isinstance(temperatures, list) and len(temperatures) != depth:
        raise UsageError(
            f"reweight_temperature has {plural(len(temperatures), 'value')}, and input_cfg has "
            f"{plural(depth, 'level')}. Give one for each level, or one number for all."
        )
    return leaves


def shares_of(weights: Sequence[float], whole: float, temperature: float = 1) -> list[float]:
    """`whole`, shared out in proportion to each weight to the power of `temperature`."""
    if temperature != 1:
        weights = [weight and math.pow(weight / max(weights), temperature) for weight in weights]
    return [whole * weight / (sum(weights) or 1) for weight in weights]


def _leaves(
    section: Section, kind: str | None, share: float, temperatures: float | list[float]
) -> Iterator[Leaf]:
    """`kind` is None for a data set's own section, which has no type."""
    if kind not in (None, "group", _CONVERTING):
        yield Leaf(section, kind, share)
    elif members := section.listed_sections("input_cfg"):
        temperature, below = _split(temperatures)
        weights = [member.get("weight", Amount, 1.0) for member in members]
        for member, own in zip(members, shares_of(weights, share, temperature), strict=True):
            within = member.get("reweight_temperature", Amount | list[Amount], below)
            yield from _leaves(member, member.get("type", str, ""), own, within)
    elif kind == "group":
        raise UsageError(f"{section.place} is a group, and needs an input_cfg.")
    else:
        yield Leaf(section, _implied_type(section), share)


def _split(temperatures: float | list[float]) -> tuple[float, float | list[float]]:
    """This level's, and those of the levels below."""
    if not isinstance(temperatures, list):
        return temperatures, temperatures
    return temperatures[0] if temperatures else 1.0, temperatures[1:]


def _implied_type(section: Section) -> str:
    """That of a section that names its files itself, in place of an `input_cfg`."""
    if "shar_path" in list(section.node) and section.node.get("shar_path", "???") is not None:
        return "lhotse_shar"
    if section.get("cuts_path") is not None:
        return "lhotse"
    if section.get("manifest_filepath") is not None:
        return "nemo"
    lack = f"{section.place} needs" if section.place else "The config needs a train_ds, with"
    raise UsageError(f"{lack} an input_cfg, a manifest_filepath or a cuts_path.")


def _tags_of(section: Section) -> dict[str, Any]:
    tags: dict[str, Any] = section.get("tags", dict[str, Any], {})
    return tags
