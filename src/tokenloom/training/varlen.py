"""The boundaries of packed examples, as flash attention's variable-length kernels take them."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from tokenloom.core.arrays import offsets_of

VARLEN_KEYS = "cu_seq_lens_q", "cu_seq_lens_k", "max_length_q", "max_length_k"
_FLASH_PACKAGES = "flash_attn", "flash_attn_interface", "flash_attn_3", "torch_npu"


def varlen_keywords(sizes: Sequence[int], like: Any) -> dict[str, Any]:
    """transformers' keywords for segments of `sizes`, which run over all rows end to end.

    The arrays are NumPy's, or tensors on the same device, as `like` is.
    """
    edges: Any = offsets_of(sizes).astype(np.int32)
    if not isinstance(like, np.ndarray):
        edges = sys.modules["torch"].as_tensor(edges, device=like.device)
    longest = int(max(sizes))
    return dict(zip(VARLEN_KEYS, (edges, edges, longest, longest), strict=True))


def has_flash_kernel() -> bool:
    """Whether one is installed, or transformers could fetch one for this machine's accelerator."""
    if any(name in sys.modules or find_spec(name) for name in _FLASH_PACKAGES):
        return True
    torch = sys.modules.get("torch")
    return bool(torch and find_spec("kernels") and torch.accelerator.current_accelerator(True))
