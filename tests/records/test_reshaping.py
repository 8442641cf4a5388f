import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import tokenloom
from tests.support import assistant, codes, marked, user, write_lines
from tokenloom.cli import app

pytestmark = pytest.mark.once

ROW = {"Passage": "It is {old}.", "the question": "When?", "year": 1881, "text": None}
FORMATS = {"prompt_format": "{passage}\n\n{the question}", "reply_format": "In {year}."}


def said(source, **options):
    return [
        each.content for record in tokenloom.read(source, **options) for each in record.messages
    ]


def test_formats_fill_columns_in_and_count_as_reading_them(build):
    assert said([ROW], **FORMATS) == ["It is {old}.\n\nWhen?", "In 1881."]
    assert build([ROW], **FORMATS).findings == []


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        (r"{{{a}}}\n\\neq", "{x}\n\\neq"),
        ("{options}", "p\n2"),
        ("{none}{none.inner}|{deep.flag}", "|true"),
        ("[{{'role': 'user', 'content': '{a}'}}]", "[{'role': 'user', 'content': 'x'}]"),
        ("{a.__class__}", None),
        ("{a!r}", None),
    ],
)
def test_a_format_is_plain_text(form, expected):
    row = {"a": "x", "options": ["p", 2], "none": None, "deep": {"flag": True}, "answer": "b"}
    if expected is None:
        with pytest.raises(tokenloom.DataError, match="does not have"):
            said([row], prompt_format=form)
    else:
        assert said([row], prompt_format=form) == [expected, "b"]


@pytest.mark.filterwarnings("ignore::tokenloom.TokenloomWarning")
def test_one_format_goes_with_the_rows_own_other_half():
    row = {"context": "c", "question": "q", "answer": "a", "text": "t"}
    assert said([row], prompt_format="{context} {question}") == ["c q", "a"]
    assert said([row], reply_format="{question}: {answer}") == ["q", "q: a"]
    assert said([{"instruction": "q", "input": "i", "n": 1}], reply_format="{n}") == ["q\ni", "1"]
    assert said([{"a": "x", "b": "y"}], prompt_format="{a}{b}", prompts=True) == ["xy"]
    (pair,) = tokenloom.read([{"x": "q", "chosen": "a", "rejected": "b"}], prompt_format="{x}?")
    assert [each.content for each in pair.rejected.messages] == ["q?", "b"]


def test_a_null_in_parquet_is_an_empty_cell(tmp_path):
    pq.write_table(pa.table({"a": ["x", None], "b": ["y", "z"]}), path := tmp_path / "a.parquet")
    assert said(path, prompt_format="{a}?", reply_format="{b}") == ["x?", "y", "?", "z"]


def test_the_flags_find_the_header_of_a_table(tmp_path, small):
    path = write_lines(tmp_path / "a.csv", ["Mills,,", "fact,asked,year", "Old.,When?,1881"])
    flags = "--prompt-format", r"{fact}\n{asked}", "--reply-format={year}", f"--tokenizer={small}"
    done = CliRunner().invoke(app, ["build", str(path), *flags, f"--out={tmp_path / 's'}"])
    assert done.exit_code == 0, done.output
    assert (
        "Old.\nWhen?<|im_end|>\n<|im_start|>assistant\n⟦1881"
        in marked(tokenloom.open(tmp_path / "s"))[0]
    )


@pytest.mark.parametrize(
    "options",
    [
        {"prompt_format": "{a"},
        {"reply_format": "{}"},
        {"prompt_format": "{a}", "columns": {"prompt": "a"}},
    ],
)
def test_a_format_that_cannot_be_meant_is_refused(options):
    with pytest.raises(tokenloom.UsageError, match="format"):
        said([{"a": "x", "answer": "y"}], **options)


@pytest.mark.parametrize("spell", [dict, json.dumps])
def test_a_path_leads_into_an_object_and_its_other_keys_are_unread(build, spell):
    row = {"body": spell({"messages": [user("q"), assistant("a")], "tools": [{"name": "f"}]})}
    store = build([row], columns={"messages": "body.messages"})
    assert (codes(store.findings), "'body.tools'" in store.findings[0].message) == (
        ["unread-keys"],
        True,
    )
    assert said([{"a.b": "q", "answer": "c"}], columns={"question": "a.b"}) == ["q", "c"]
