import json

import pytest

import tokenloom
from tests.support import codes

UNIVERSAL = "# sent_id = a\r\n1\tO\tO\t-\tO\r\n2\tOslo\t{}\t-\tO\r\n\r\n"
UNIVERSAL += "# sent_id = b\r\n1\tOslo\tB-LOC\t-\tO"
SPACED = "-DOCSTART- -X- O O\n\nO  NN B-NP  O\nOslo NNP I-NP {}\n\nOslo NNP B-NP {}\n"


def correct(tmp_path, text, /, *, scheme="iob2", to="conll", out="out.conll", **changes):
    (source := tmp_path / "in.conll").write_bytes(text.encode())
    first = next(tokenloom.read(source)).line
    correction = {
        "file": "in.conll",
        "line": first,
        "word": 1,
        "text": "Oslo",
        "old": "O",
        "new": "B-LOC",
    }
    stated = {"sources": {"in.conll": str(source)}, "options": {"tag_scheme": scheme}}
    (file := tmp_path / "fixes.json").write_text(
        json.dumps(stated | {"corrections": [correction | changes]})
    )
    assert tokenloom.convert(corrections=file, to=to, out=tmp_path / out).summary["corrected"] == 1
    assert source.read_bytes() == text.encode()
    return (tmp_path / out).read_bytes().decode()


def test_only_the_tag_changes_in_a_conll_file(tmp_path):
    assert correct(tmp_path, UNIVERSAL.format("O")) == UNIVERSAL.format("B-LOC")


@pytest.mark.parametrize(
    ("scheme", "tag"), [("iob1", "I-LOC"), ("iob2", "B-LOC"), ("bioes", "S-LOC")]
)
def test_a_file_keeps_its_scheme(tmp_path, scheme, tag):
    assert correct(tmp_path, SPACED.format("O", tag), scheme=scheme) == SPACED.format(tag, tag)


def test_json_lines_and_back(tmp_path):
    lines = correct(tmp_path, UNIVERSAL.format("O"), to="jsonl", out="out.jsonl").splitlines()
    assert json.loads(lines[0]) == {"id": "a", "tokens": ["O", "Oslo"], "ner_tags": ["O", "B-LOC"]}
    tokenloom.convert(tmp_path / "out.jsonl", to="conll", out=tmp_path / "back.conll")
    expected = "# sent_id = a\nO\tO\nOslo\tB-LOC\n\n# sent_id = b\nOslo\tB-LOC\n\n"
    assert (tmp_path / "back.conll").read_text() == expected


@pytest.mark.parametrize(
    "changes", [{"text": "Bergen"}, {"old": "B-PER"}, {"word": 7}, {"line": 99}, {"file": "b"}]
)
def test_a_correction_that_no_longer_fits_writes_nothing(tmp_path, changes):
    with pytest.raises(tokenloom.DataError) as caught:
        correct(tmp_path, UNIVERSAL.format("O"), **changes)
    assert codes(caught.value.findings) == ["stale-correction"]
    assert not (tmp_path / "out.conll").exists()


def test_the_input_is_never_the_output(tmp_path):
    with pytest.raises(tokenloom.UsageError, match="never written to"):
        correct(tmp_path, UNIVERSAL.format("O"), out="in.conll")
