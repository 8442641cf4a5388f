"""What every trainer and its loader must agree on."""

from typing import Any

from tokenloom.core.errors import UsageError


def check_accumulation(loader: Any, setting: str, steps: int) -> None:
    """`setting` is the trainer's name for the count of batches in an optimiser step."""
    if loader.accumulate != steps:
        raise UsageError(
            f"The loader has accumulate={loader.accumulate}, and the trainer {setting}={steps}. "
            "Make them equal."
        )
