"""Which data-parallel rank this process is."""

import os
import sys

from tokenloom.core.errors import UsageError


def find_rank(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """What is not given comes from `torch.distributed`, then from RANK and WORLD_SIZE."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        own, size = distributed.get_rank(), distributed.get_world_size()
    else:
        try:
            own, size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
        except ValueError as error:
            raise UsageError(f"RANK and WORLD_SIZE must be whole numbers: {error}.") from None
    if rank is None and world_size not in (None, 1, size) and size > 1:
        raise UsageError(
            f"world_size={world_size} is not the number of processes, {size}, so pass rank= too: "
            "this process's data-parallel rank."
        )
    world_size = size if world_size is None else world_size
    rank = (own if world_size > 1 else 0) if rank is None else rank
    if not 0 <= rank < world_size:
        raise UsageError(f"rank must be 0 or more and below world_size, {world_size}, not {rank}.")
    return int(rank), int(world_size)
