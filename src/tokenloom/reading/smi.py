"""`.smi` files: a molecule a line, then perhaps its name, or the columns that a header names."""

from collections.abc import Iterator
from typing import IO

from tokenloom.reading.chunk import Chunk, Header, cut_lines

UNHEADED = "smiles", "name"
"""The columns of a file with no header."""
_SMILES_HEADINGS = "smiles", "canonical_smiles", "isosmiles"


def smi_chunks(file: str, reader: IO[bytes], head: bytes, size: int) -> Iterator[Chunk]:
    lines = head.decode(errors="replace").split("\n")
    for number, line in enumerate(lines, 1):
        names = line.strip().lstrip("#").strip().split("\t" if "\t" in line else None)
        names = [name.strip() for name in names]
        if names and names[0].lower() in _SMILES_HEADINGS:
            for _ in range(number):
                reader.readline()
            header = Header(("smiles", *names[1:]), "\t" if "\t" in line else None, quoted=False)
            return cut_lines(file, "delimited", reader, size, number + 1, header)
        if line.strip() and not line.startswith("#"):
            break
    header = Header(UNHEADED, None, quoted=False)
    return cut_lines(file, "delimited", reader, size, 1, header)
