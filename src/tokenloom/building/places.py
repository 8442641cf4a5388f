"""Where a record is, as one number: its line, with its chunk's place in the shard above that.

So the records of many small files can be encoded together, by code that knows only lines.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from tokenloom.core.errors import Finding
from tokenloom.core.log import Log

CHUNK = 1 << 40
"""What one chunk adds to a place."""


def join_logs(logs: Sequence[Log]) -> Log:
    """One log, whose lines are places."""
    whole = logs[0]
    for number, log in enumerate(logs[1:], 1):
        whole.join(log, number * CHUNK)
    return whole


def file_and_line(files: Sequence[str], place: int) -> tuple[str, int]:
    number, line = divmod(int(place), CHUNK)
    return files[number], line


def located(files: Sequence[str], finding: Finding) -> Finding:
    if (finding.line or 0) < CHUNK:
        return finding
    file, line = file_and_line(files, finding.line or 0)
    return dataclasses.replace(finding, file=file, line=line or None)
