"""Megatron's indexed data set: the tokens end to end in `.bin`, and where each starts in `.idx`."""

from __future__ import annotations

import struct
import warnings
from pathlib import Path

import numpy as np

from tokenloom.core.arrays import offsets_of
from tokenloom.core.errors import TokenloomWarning, UsageError
from tokenloom.store.files import replacing
from tokenloom.store.store import Store

_MAGIC, _VERSION = b"MMIDIDX\0\0", 1
_CODES = {"<u2": 8, "<i4": 4}
# Megatron itself goes over to 32 bits a little short of 65,536.
_MOST_NARROW_IDS = 65_500


def paths_for(prefix: Path) -> tuple[Path, Path]:
    stem = prefix.with_suffix("") if prefix.suffix in (".bin", ".idx") else prefix
    return Path(f"{stem}.bin"), Path(f"{stem}.idx")


def write_megatron(store: Store, prefix: Path) -> None:
    """Each example is one document."""
    if store.schema.with_role("side"):
        raise UsageError("Megatron's format cannot hold sides. Use --to datasets or --to parquet.")
    if store.manifest.objective != "next-token":
        raise UsageError(
            f"Megatron's format cannot hold labels, and those of {store.task} are not the next "
            "token. Use --to datasets or --to parquet."
        )
    lengths = store.lengths.astype(np.int64)
    if unlabelled := int(lengths.sum() - len(store) - store.targets.sum()):
        warnings.warn(
            f"Megatron's format cannot hold labels, so {unlabelled:,} tokens that have none here, "
            "such as prompts, would be trained. --to datasets and --to parquet keep the labels.",
            TokenloomWarning,
            stacklevel=3,
        )
    for field in store.schema:
        if field.is_for_loss:
            message = f"Megatron's format cannot hold {field.name}. Use --to datasets or parquet."
            warnings.warn(message, TokenloomWarning, stacklevel=3)
    kind = np.dtype("<u2" if store.manifest.tokenizer.size < _MOST_NARROW_IDS else "<i4")
    tokens, index = paths_for(prefix)
    with replacing(index) as new_index, replacing(tokens) as new_tokens:
        with new_tokens.open("wb") as file:
            file.writelines(examples.ids.values.astype(kind).data for examples in store.by_shard())
        with new_index.open("wb") as file:
            file.write(
                _MAGIC
                + struct.pack("<QBQQ", _VERSION, _CODES[kind.str], len(store), len(store) + 1)
            )
            file.write(lengths.astype("<i4").data)
            file.write((offsets_of(lengths)[:-1] * kind.itemsize).astype("<i8").data)
            file.write(np.arange(len(store) + 1, dtype="<i8").data)
        index.unlink(missing_ok=True)  # An old index must never describe the new tokens.
