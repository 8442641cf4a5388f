"""Files as people save them give the records of the clean file, or an error that says why not."""

import csv
import io
import json

import openpyxl
import pytest

import tokenloom
from tests.support import assistant, call, chat, codes, result, tokens, tool, user, write_lines
from tokenloom import TokenloomWarning

PAIRS = [["prompt", "completion"], ["Café; “au lait”, 3 €", "Voilà"], ["NA", "None"], ["2", "1.5"]]
RECORDS = {
    "chat": chat(
        user("é"),
        assistant(tool_calls=[call("f", Key="v")]),
        result("r"),
        assistant("a"),
        tools=[tool("f")],
        system="s",
    ),
    "text": {"text": "Café"},
    "tagging": {"tokens": ["Café", "NA"], "ner_tags": ["B-LOC", "O"]},
    "cloze": {"sentence": "Un _ é.", "option1": "a", "option2": "b", "answer": "2"},
    "pairs": {"source_text": "é", "target_text": "e"},
    "speech": {
        "conversations": [{"from": "User", "type": "audio", "value": "é.wav", "duration": 1}]
    },
}


def table(rows, delimiter=","):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    return text.getvalue()


def read(path, content=None, **options):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(tokenloom.read(path, **options))


def said(records):
    return [[message.content for message in record.messages] for record in records]


def shouted(value, within=""):
    if within in ("arguments", "parameters") or not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        return list(map(shouted, value))
    return {key.title(): shouted(item, key) for key, item in value.items()}


@pytest.mark.parametrize("task", RECORDS)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_json_in_any_case_and_encoding_with_null_columns(tmp_path, task, encoding):
    (clean,) = tokenloom.read([RECORDS[task]])
    row = {"messages": None, "TEXT": None} | shouted(RECORDS[task])
    text = (json.dumps(row, indent=1, ensure_ascii=False) + "\n\n").replace("\n", "\r\n") * 2
    found = read(tmp_path / "é [1]: a.JSONL", text.strip().encode(encoding))
    assert [record.content() for record in found] == [clean.content()] * 2


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("a.CSV", table([[" Prompt ", "COMPLETION"], [], ["", ""], *PAIRS[1:]], ";"), 4),
        ("a.csv", 'Support log, "final, March\r\n\r\n' + table(PAIRS, ";"), 4),
        ("a.csv", table([["Content", ""], ["Exported by", "Ann"], *PAIRS]), 4),
        ("a.csv", "sep=|\n" + table(PAIRS, "|"), 3),
        ("a.csv", table([*PAIRS[:2], PAIRS[0], *PAIRS[2:]]), 2),
        ("a.csv", table([["messages", *PAIRS[0], ""], *(["", *row, ""] for row in PAIRS[1:])]), 2),
        ("a.txt", table(PAIRS, "\t"), 2),
    ],
)
def test_tables(tmp_path, name, text, line):
    found = read(tmp_path / name, text)
    assert (said(found), found[0].line) == (PAIRS[1:], line)


def test_rows_above_the_header_are_accounted_for_and_data_is_never_taken_for_it(build, tmp_path):
    store = build(
        write_lines(tmp_path / "a.csv", ["Title", "", "text,kind", "a,b", "question,answer"])
    )
    assert (len(store), (store.findings[0].code, store.findings[0].line)) == (2, ("title-rows", 3))


@pytest.mark.parametrize("padding", [0, 200_000])
def test_windows_1252_is_read_with_a_warning_wherever_it_first_shows(build, tmp_path, padding):
    rows = [PAIRS[0], ["a", "b" * padding + "c"], *PAIRS[1:]]
    with pytest.warns(TokenloomWarning, match="Windows-1252.*\n.*Café"):
        assert said(read(path := tmp_path / "a.csv", table(rows).encode("cp1252"))) == rows[1:]
    assert (codes(build(path).findings), build(path, encoding="cp1252").findings) == (
        ["guessed-encoding"],
        [],
    )


def test_a_line_of_windows_1252_that_is_also_utf8_is_not_garbled(tmp_path):
    lines = ["Viel Spaß…", "Käse", "café", "thé", "NESCAFÉ® Gold"]
    with pytest.warns(TokenloomWarning):
        found = read(tmp_path / "a.txt", "\n".join(lines).encode("cp1252"))
    assert [record.text for record in found] == lines


@pytest.mark.parametrize("text", ["“Hi” – it’s €5…", "5€ – 10€\n±2°", "ÉTÉ À"])
def test_short_lines_of_windows_1252(tmp_path, text):
    with pytest.warns(TokenloomWarning, match="Windows-1252"):
        assert [
            each.text for each in read(tmp_path / "a.txt", text.encode("cp1252"))
        ] == text.split("\n")


def test_a_broken_first_line_does_not_decide_the_encoding(tmp_path):
    data = b"cut short caf\xc3\n" + "très bon\n".encode() * 3
    assert [each.text for each in read(tmp_path / "a.txt", data, on_error="skip")] == [
        "très bon"
    ] * 3


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32"])
def test_a_byte_order_mark_decides(tmp_path, encoding):
    text = "a" * 254 + "😀 hello"
    assert [each.text for each in read(tmp_path / "a.txt", text.encode(encoding))] == [text]


@pytest.mark.parametrize("text", ["C,−1.5", "™", "Ã©", "½¾", "\ufffd é"])
def test_sound_utf8_is_never_taken_for_another_encoding(tmp_path, text):
    assert [record.text for record in read(tmp_path / "a.txt", text)] == [text]


@pytest.mark.parametrize(
    "rows",
    [
        [["", "text"], ["0", "hello"], ["1", "Content"]],
        [["kind", "text"], ["a", "hello"], ["text", "pics, video, sound"]],
        [["text"], ["A table:\nid,text,label\n1,a,b"], ["We offer video, text, and audio"]],
    ],
)
def test_known_words_among_the_data_are_no_header(tmp_path, rows):
    assert [each.text for each in read(tmp_path / "a.csv", table(rows))] == [
        row[-1] for row in rows[1:]
    ]


def test_prose_with_a_tab_is_no_table(tmp_path):
    assert len(read(tmp_path / "a.txt", "Content\tPage\nIntro\t1\nSome prose.\n")) == 3
    assert len(read(tmp_path / "a.txt", "Question\tAnswer\na\tb\n", task="text")) == 2


def test_neither_one_empty_cell_nor_a_key_in_another_case_changes_the_task(build):
    assert build([{"instruction": "a", "output": "", "text": "b"}]).task == "chat"
    assert build([{"text": "a", "Question": "b", "Answer": "c", "ID": 1, "Id": 2}]).task == "text"


def test_each_side_of_a_pair_has_its_own_encoding(build, tmp_path):
    (tmp_path / "a.txt").write_bytes("Grüße\r\n".encode("utf-16"))
    (tmp_path / "b.txt").write_bytes("café".encode("cp1252"))
    store = build(tmp_path / "a.txt", target=tmp_path / "b.txt")
    assert tokens(store) == tokens(build([chat("Grüße", "café")]))
    assert [finding.file for finding in store.findings] == [str(tmp_path / "b.txt")]


@pytest.mark.parametrize(("text", "encoding"), [("Привет, мир", "cp1251"), ("你好世界", "gbk")])
def test_another_script_is_refused_until_its_encoding_is_named(tmp_path, text, encoding):
    with pytest.raises(tokenloom.DataError, match="--encoding"):
        read(path := tmp_path / "a.txt", text.encode(encoding))
    assert [record.text for record in read(path, encoding=encoding)] == [text]


def test_a_broken_line_in_a_utf8_file_is_not_guessed_at(refusal, tmp_path):
    (path := tmp_path / "a.txt").write_bytes(b"caf\xc3\n" + "café\n".encode())
    assert [(each.code, each.line) for each in refusal(path)] == [("invalid-utf8", 1)]


def test_two_keys_that_differ_only_in_case_are_refused(refusal):
    assert "--columns" in refusal([{"text": "a"}, {"Text": "a", "TEXT": "b"}])[0].message


def workbook(path, **sheets):
    (book := openpyxl.Workbook()).remove(book.active)
    for name, rows in sheets.items():
        list(map(book.create_sheet(name).append, rows))
    book.save(path)
    return path


def test_a_workbook_with_a_title_numbers_and_a_sheet_of_notes(tmp_path):
    rows = [
        ["Log"],
        [],
        [None, "Prompt ", "Completion"],
        *([None, *row] for row in PAIRS[1:3]),
        [],
        [None, 2.0, 1.5],
    ]
    found = read(workbook(tmp_path / "a.XLSX", notes=[["Read me"]], data=rows))
    assert (said(found), [record.line for record in found]) == (PAIRS[1:], [4, 5, 7])
    assert said(read(tmp_path)) == PAIRS[1:]


def test_two_likely_sheets_need_a_choice(tmp_path):
    path = workbook(tmp_path / "a.xlsx", train=PAIRS, test=PAIRS[:2])
    with pytest.raises(tokenloom.UsageError, match=r"train, test.*--sheet"):
        read(path)
    assert said(read(path, sheet="test")) == PAIRS[1:2]


def test_molecules_from_a_workbook_and_from_a_german_table(build, tmp_path):
    rows = [["Solubility data"], ["SMILES", "logS"], ["CCO", 1.25], ["N", -0.5]]
    (german := tmp_path / "a.csv").write_text(table(rows, ";").replace(".", ","))
    for path in german, workbook(tmp_path / "a.xlsx", one=rows):
        store = build(path, tokenizer="smiles", context="logS")
        assert [(each["smiles"], each["context"]["logS"]) for each in store] == [
            ("CCO", 1.25),
            ("N", -0.5),
        ]
