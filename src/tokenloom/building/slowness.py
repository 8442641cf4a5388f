"""The note that a build has taken a slow path."""

from tokenloom.building.encoder import Encoder
from tokenloom.core.errors import Finding
from tokenloom.core.log import Log

_CODE = "slow-path"
_NOTICEABLE = 1_000_000


def report_slowness(encoder: Encoder, size: int, line: int, log: Log) -> None:
    """Each reason is tallied by the bytes of input that it has slowed."""
    for reason in encoder.slowness():
        log.tally("note", _CODE, line, reason, size)


def is_worth_saying(tally: Finding) -> bool:
    return tally.code != _CODE or tally.count >= _NOTICEABLE
