"""A few well-known molecules, and a table of them."""

from tests.support import write_lines

SMILES = [
    "CC(=O)Oc1ccccc1C(=O)O",
    "CC(C)Cc1ccc(C(C)C(=O)O)cc1",
    "CC(=O)Nc1ccc(O)cc1",
    "Cn1cnc2c1c(=O)n(C)c(=O)n2C",
    "CCN(CC)CC(=O)Nc1c(C)cccc1C",
    "c1ccccc1",
    "OCC",
    "C",
    "[Na+].[Cl-]",
    "CN1CCC[C@H]1c1cccnc1",
    "O=C(O)Cc1ccccc1Nc1c(Cl)cccc1Cl",
    "C1=CC=CC=C1C1=CC=CC=C1",
    "CC(C)NCC(O)COc1cccc2ccccc12",
]


def table(path):
    """Row i has the score i, unless i is 2, and is from one of two origins."""
    rows = (f"{each},{'' if n == 2 else n},{'ab'[n % 2]}" for n, each in enumerate(SMILES))
    return write_lines(path, ["SMILES,score,origin", *rows])
