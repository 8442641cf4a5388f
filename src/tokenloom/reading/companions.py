"""Files that go with a source's own: each text's translation, or each manifest's tar of audio."""

import dataclasses
import glob
import os
import re
from collections.abc import Sequence

from tokenloom.errors import UsageError, plural
from tokenloom.options import Options
from tokenloom.reading.aligned import AlignedInput
from tokenloom.reading.paths import find_files
from tokenloom.reading.patterns import expand
from tokenloom.reading.sources import FileInput, Input


def with_companions(inputs: list[Input], options: Options) -> list[Input]:
    if not (options.target or options.audio_tars):
        return inputs
    files = [each for each in inputs if isinstance(each, FileInput)]
    if len(files) < len(inputs):
        raise UsageError("target and audio_tars go with sources that are files.")
    if options.target:
        targets = [file for source in options.target for file in find_files(source)]
        if len(targets) != len(files):
            raise UsageError(
                f"There are {plural(len(files), 'source file')} and {len(targets)} target."
            )
        return [
            AlignedInput(f.name, f.size, target) for f, target in zip(files, targets, strict=True)
        ]
    tars = _tars_of([each.name for each in files], options.audio_tars or ())
    return [dataclasses.replace(file, tar=tar) for file, tar in zip(files, tars, strict=True)]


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
