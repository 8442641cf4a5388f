"""`.smi` files: a molecule a line, then perhaps its name, or the columns that a header names."""

from collections.abc import Iterator
from functools import partial

from tokenloom.reading.chunk import Chunk, Header, LineCuts
from tokenloom.reading.containers import InputFile
from tokenloom.tasks.molecules.cxsmiles import with_tabs

UNHEADED = "smiles", "name"
"""The columns of a file with no header."""
_SMILES_HEADINGS = "smiles", "canonical_smiles", "isosmiles"


def is_smi(file: InputFile) -> bool:
    return file.named == "smi" or (file.named is None and file.options["task"] == "molecules")


def cut_smi(file: InputFile) -> Iterator[Chunk]:
    file.format, file.records_are = "a SMILES file", "rows"
    cut = partial(LineCuts, file.name, "delimited", file.reader, file.size)
    lines = file.head.decode(errors="replace").split("\n")
    for number, line in enumerate(lines, 1):
        names = line.strip().lstrip("#").strip().split("\t" if "\t" in line else None)
        names = [name.strip() for name in names]
        if names and names[0].lower() in _SMILES_HEADINGS:
            for _ in range(number):
                file.reader.readline()
            header = Header(("smiles", *names[1:]), "\t" if "\t" in line else None, quoted=False)
            file.heading = (header,)
            return map(with_tabs, cut(number + 1, header))
        if line.strip() and not line.startswith("#"):
            break
    chunks = cut(1, Header(UNHEADED, None, quoted=False))
    # Workers can share out only plain `LineCuts`. A build deals with any later extension itself.
    return map(with_tabs, chunks) if b"|" in file.head else chunks
