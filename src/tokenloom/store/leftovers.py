"""The finished shards that earlier builds have left in a folder."""

from __future__ import annotations

import msgspec

from tokenloom.store.files import checksum
from tokenloom.store.folders import Folder
from tokenloom.store.manifest import Receipt, receipt_file, shard_file


class Leftovers(msgspec.Struct, frozen=True):
    receipts: dict[str, str | None]
    """By name, each with its checksum if a manifest has one."""
    shards: dict[str, list[str]]
    """The files of each key."""

    def finished(self, folder: Folder, number: int, key: str) -> Receipt | None:
        """The receipt of a shard that is intact, which is now shard `number`."""
        if (name := receipt_file(key)) not in self.receipts:
            return None
        try:
            receipt = msgspec.json.decode(data := folder.read(name), type=Receipt)
        except (FileNotFoundError, ValueError, msgspec.DecodeError):
            return None
        expected = self.receipts[name] or checksum(data)
        if not checksum(data) == expected == checksum(msgspec.json.encode(receipt)):
            return None
        if not receipt.shard.examples:
            return receipt
        wanted, files = shard_file(number, key), self.shards.get(key, [])
        held = wanted if wanted in files else next(iter(files), None)
        if held is None or checksum(folder.read(held)) != receipt.shard.checksum:
            return None
        if held != wanted:
            folder.copy(held, wanted)
        return receipt
