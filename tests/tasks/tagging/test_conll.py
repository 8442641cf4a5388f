import pytest

import tokenloom
from tests.support import real_data

FIRST = ["#Harvestfest", "in", "New", "York"], ["B-event", "O", "B-city-name", "I-city-name"]
SECOND = ["#", "Bye"], ["O", "O"]


def sentences(path, **options):
    return [(record.words, record.tags) for record in tokenloom.read(path, **options)]


@pytest.mark.parametrize(
    ("name", "row", "gap"),
    [
        ("a.conll", "{word}\t{tag}", "\t\n"),
        ("a.conll", "{word} {tag}\r", " \r\n\r\n"),
        ("train.txt", "{word} NNP B-NP {tag}", "\n-DOCSTART- -X- -X- O\n\n"),
        ("a.iob2", "{n}\t{word}\t{tag}\t-\t-", "\n# text = # Bye\n"),
        ("a.tsv", "{n}\t{word}\t{tag}\t{tag}", "\n#\tsource\t[2009]\tO\n"),
        ("a.conll", "{word}\t{tag}", "\n# a comment\n"),
    ],
)
def test_columns_separators_and_comments_are_detected(tmp_path, name, row, gap):
    blocks = (
        "".join(
            row.format(n=n, word=w, tag=t) + "\n"
            for n, (w, t) in enumerate(zip(*each, strict=True), 1)
        )
        for each in (FIRST, SECOND)
    )
    (tmp_path / name).write_bytes(gap.join(blocks).rstrip("\n").encode())
    assert sentences(tmp_path / name) == [FIRST, SECOND]


def test_conllu_gives_its_words_and_their_classes_or_any_column_by_number(tmp_path):
    rows = [("1-2", "don't", "_", "_"), ("1", "do", "do", "AUX"), ("2", "n't", "not", "PART")]
    text = "# sent_id = s7\n" + "".join("\t".join([*row, *"______"]) + "\n" for row in rows)
    (path := tmp_path / "a.conllu").write_text(text)
    assert sentences(path) == [(["do", "n't"], ["AUX", "PART"])]
    assert sentences(path, columns={"tokens": "3"}) == [(["do", "not"], ["AUX", "PART"])]
    assert [(record.id, record.line) for record in tokenloom.read(path)] == [("s7", 2)]


def test_nested_entities_never_take_the_place_of_the_main_ones(tmp_path):
    (path := tmp_path / "a.conll").write_text("1\tAnna\tB-PER\tO\n\n1\tBerliner\tB-ORG\tB-LOC\n")
    assert [tags for _, tags in sentences(path)] == [["B-PER"], ["B-ORG"]]


def test_a_hash_is_a_word_among_plain_classes_too(tmp_path):
    (path := tmp_path / "a.conll").write_text("# notes\ncosts VBZ\n# SYM\n5 CD\n")
    assert sentences(path) == [(["costs", "#", "5"], ["VBZ", "SYM", "CD"])]


def test_an_extra_cell_is_not_taken_for_the_tag(tmp_path, refusal):
    (path := tmp_path / "a.conll").write_text("is\tO\nAnna\tB-PER\n\n" * 9 + "New\tYork\tB-LOC\n")
    assert [(error.line, error.code) for error in refusal(path)] == [(28, "invalid-row")]


def test_a_word_without_its_tag_spoils_its_sentence_alone(tmp_path, build):
    (path := tmp_path / "a.conll").write_text("a\tO\nb\nc\tO\n\nd\tB-X\n")
    store = build(path, on_error="skip")
    assert (len(store), store.findings[0].line) == (1, 1)
    assert "Line 2" in store.findings[0].message


@pytest.mark.parametrize(
    ("file", "count"), [("wnut17train.conll", 3394), ("en_ewt-ud-dev.iob2", 2001)]
)
def test_real_files(build, file, count):
    path = real_data(f"tagging/{file}")
    lines = path.read_text("utf-8").split("\n")
    words = sum("\t" in line.strip() and not line.startswith("# ") for line in lines)
    report = build(path).report
    assert (report["records"], report["examples"], report["targets"]) == (count, count, words)
