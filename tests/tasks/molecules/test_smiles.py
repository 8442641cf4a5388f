import random

import pyarrow as pa
import pytest

from tokenloom.tasks.molecules.smiles import COMMON, TOKEN, fault_in, lex, rare_tokens


def by_column(strings):
    lexed = lex(pa.array(["C[", *strings], pa.string()).slice(1))
    return [[lexed.tokens[code] for code in lexed.codes[row]] for row in range(len(strings))]


@pytest.mark.parametrize(
    "spaced",
    [
        "Cl C C O",
        "C C # N",
        "Br c 1 c c [nH] c 1",
        "C %12 C C %12 . C %(123) C %(123)",
        "N -> [Cu+2] <- N",
        "F / C = C \\ F . C $ C . C ~ C . c : c . *",
        "C > O > N . C >> N",
        "[13C@@H] ( [Cl-] ) [1*]",
    ],
)
def test_tokens(spaced):
    assert by_column([spaced.replace(" ", "")]) == [spaced.split()]


@pytest.mark.parametrize(
    ("smiles", "column"),
    [("CXeZnc1 hello", 2), ("CC O", 3), ("C[Na", 2), ("C[]", 2), ("C%1", 2), ("Cé", 2), ("l", 1)],
)
def test_a_fault_has_its_column(smiles, column):
    assert f"column {column}," in fault_in(smiles).message
    assert by_column([smiles]) == [[]]


@pytest.mark.parametrize("seed", range(10))
def test_a_column_is_lexed_as_its_strings_are_one_by_one(seed):
    rng = random.Random(seed)
    parts = [*"CCCBlr[]%0129()-><é \n", "[Na+]", "[Cl]", "[%12]", "%10", "Cl", "Br", "%(7)"]
    parts += [f"[{mass}C]" for mass in range(seed)]
    strings = ["".join(rng.choices(parts, k=rng.randint(0, 4))) for _ in range(2000)]
    strings += [f"[{mass}U]" for mass in range(40 * seed)]
    expected = [[] if fault_in(each) else TOKEN.findall(each) for each in strings]
    assert by_column(strings) == expected
    rare = {token for tokens in expected for token in tokens} - set(COMMON)
    assert rare_tokens(pa.array(strings)) == rare
