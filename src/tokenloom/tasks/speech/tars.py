"""Matching each manifest with its tar of audio."""

import dataclasses
import glob
import os
import re
from collections.abc import Sequence

from tokenloom.core.errors import UsageError, plural
from tokenloom.reading.patterns import expand
from tokenloom.reading.sources import FileInput, Input
from tokenloom.tasks.speech import SpeechOptions


def with_tars(inputs: list[Input], options: SpeechOptions) -> list[Input]:
    if not options["audio_tars"]:
        return inputs
    files = [each for each in inputs if isinstance(each, FileInput)]
    if len(files) < len(inputs):
        raise UsageError("audio_tars goes with sources that are files.")
    tars = _tars_of([each.name for each in files], tar_names(options["audio_tars"]))
    return [dataclasses.replace(file, companion=tar) for file, tar in zip(files, tars, strict=True)]


def tar_names(patterns: Sequence[str]) -> list[str]:
    names = [
        name
        for pattern in patterns
        for name in ([pattern] if os.path.exists(pattern) else expand(pattern))
    ]
    names = [
        os.path.join(glob.escape(name), "*.tar") if os.path.isdir(name) else name for name in names
    ]
    return [tar for name in names for tar in sorted(glob.glob(name)) or [name]]


def by_number(paths: Sequence[str]) -> dict[str | None, str]:
    """Each path by the last number in its name. Empty unless each has its own."""
    numbered = dict(zip(map(_number, paths), paths, strict=True))
    return numbered if len(numbered) == len(paths) and None not in numbered else {}


def _tars_of(manifests: list[str], tars: list[str]) -> Sequence[str | None]:
    """By shard number where that is clear, since a shard with no audio may have no tar.

    One manifest of several shards has no tar of its own. Each of its rows has a `shard_id`.
    """
    numbered, numbers = by_number(tars), by_number(manifests)
    if numbered.keys() & numbers:
        return [numbered.get(number, f"a tar numbered {number}") for number in numbers]
    if len(tars) == len(manifests):
        return tars
    if numbered and len(manifests) == 1:
        return [None]
    raise UsageError(
        f"There are {plural(len(manifests), 'manifest')} and {plural(len(tars), 'tar')}."
    )


def _number(path: str) -> str | None:
    found = re.findall(r"\d+", os.path.basename(path))
    return str(int(found[-1])) if found else None
