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
    tars = _tars_of([each.name for each in files], options["audio_tars"])
    return [dataclasses.replace(file, companion=tar) for file, tar in zip(files, tars, strict=True)]


def _tars_of(manifests: list[str], patterns: Sequence[str]) -> list[str]:
    """By shard number where that is clear, since a shard with no audio may have no tar."""
    names = [
        name
        for pattern in patterns
        for name in ([pattern] if os.path.exists(pattern) else expand(pattern))
    ]
    names = [
        os.path.join(glob.escape(name), "*.tar") if os.path.isdir(name) else name for name in names
    ]
    tars = [tar for name in names for tar in sorted(glob.glob(name)) or [name]]
    numbered, numbers = {_number(tar): tar for tar in tars}, list(map(_number, manifests))
    distinct = len(numbered) == len(tars) and len(set(numbers)) == len(manifests)
    if distinct and None not in (*numbered, *numbers) and numbered.keys() & numbers:
        return [numbered.get(number, f"a tar numbered {number}") for number in numbers]
    if len(tars) != len(manifests):
        raise UsageError(
            f"There are {plural(len(manifests), 'manifest')} and {plural(len(tars), 'tar')}."
        )
    return tars


def _number(path: str) -> int | None:
    found = re.findall(r"\d+", os.path.basename(path))
    return int(found[-1]) if found else None
