import json
import random

import pytest

import tokenloom
from tests.support import assistant, call, chat, real_data, result, system, tool, user, write_lines
from tests.support.wording import as_source, prose, removals, runs, words

LONG, SHORT = prose("long", 30), "Who wove the Bayeux tapestry?"


def part(start, count):
    return " ".join(LONG.split()[start : start + count])


@pytest.fixture
def held_out(tmp_path):
    return write_lines(
        tmp_path / "test.jsonl", [{"question": LONG, "answer": prose(7)}, chat(SHORT)]
    )


@pytest.mark.once
def test_a_run_of_words_is_found_anywhere_in_a_record(stored, held_out, small):
    calling = assistant(tool_calls=[call("f", x="see\n" + part(0, 20))])
    rows = [
        chat(f"Solve step by step: {LONG}", "No."),
        chat("q", f"So, {', '.join(part(17, 13).upper().split())}!"),
        chat(system(part(3, 13)), "q", "a"),
        chat(user("q"), calling, result("r"), assistant("a"), tools=[tool("f")]),
        chat("q", "a", "Tell me:\twho wove the BAYEUX tapestry, and when?", "a"),
        chat(part(0, 12), "a"),
        chat(part(0, 7), part(7, 7)),
        chat("Who wove the Bayeux?", prose(7)),
    ]
    view = tokenloom.select(stored(rows), against=held_out)
    assert removals(view, "line", "match_line") == [(1, 1), (2, 1), (3, 1), (4, 1), (5, 2)]
    assert set(view.removed["match_file"].to_pylist()) == {str(held_out)}
    checked = tokenloom.check(rows, tokenizer=small, against=held_out)
    assert [f.line for f in checked.findings if f.code == "evaluation-overlap"] == [1, 2, 3, 4, 5]


@pytest.mark.once
def test_ngram_sets_the_length(stored, held_out, small):
    rows = [{"text": part(2, count)} for count in (4, 5, 6)]
    assert tokenloom.select(stored(rows), against=held_out, ngram=5).lines.tolist() == [1]
    checked = tokenloom.check(rows, tokenizer=small, against=held_out, ngram=6)
    assert [finding.line for finding in checked.findings] == [3]


@pytest.mark.once
def test_the_match_is_the_item_that_shares_most(stored):
    items = [{"text": part(0, 14)}, {"text": LONG}]
    view = tokenloom.select(stored([{"text": LONG}, {"text": part(0, 14)}]), against=items)
    assert removals(view, "line", "match_line") == [(1, 2), (2, 1)]


@pytest.mark.once
def test_a_short_turn_among_several_matches_only_with_the_rest(build, tmp_path):
    rows = [chat("Yes please", "a"), chat("hello", "b", "yes  PLEASE", "c")]
    store = build(write_lines(tmp_path / "a.jsonl", rows))
    view = tokenloom.select(store, against=[chat("Hello", "?", "Yes please", "?")])
    assert removals(view) == [(2, "overlap")]


@pytest.mark.parametrize(
    ("row", "options"),
    [
        ({"source_text": "a", "target_text": LONG}, {}),
        ({"prompt": "a", "chosen": "b", "rejected": LONG}, {}),
        ({"text": LONG, "label": "a"}, {"task": "classification"}),
        ({"tokens": LONG.split(), "tags": ["O"] * 30}, {}),
        ({"question": f"{LONG} _", "options": ["a", "b"], "answer": "a"}, {}),
    ],
)
@pytest.mark.once
def test_each_task_with_words(build, tmp_path, held_out, row, options):
    other = json.loads(json.dumps(row).replace(part(10, 1), "y").replace(part(20, 1), "z"))
    store = build(write_lines(tmp_path / "a.jsonl", [other, row]), **options)
    assert removals(tokenloom.select(store, against=held_out)) == [(2, "overlap")]


@pytest.mark.once
def test_token_ids_are_decoded(build, small, held_out):
    ids = [each["input_ids"].tolist() for each in build([{"text": prose(0)}, {"text": LONG}])]
    rows = [{"input_ids": own} for own in ids]
    assert removals(tokenloom.select(build(rows), against=held_out)) == [(2, "overlap")]
    assert [f.line for f in tokenloom.check(rows, tokenizer=small, against=held_out).findings] == [
        2
    ]


@pytest.mark.once
def test_molecules_overlap_where_they_are_equal_and_never_with_text(build, held_out):
    store = build([{"smiles": "CCO"}, {"smiles": "CCN"}], tokenizer="smiles")
    assert removals(tokenloom.select(store, against=[{"smiles": "CCN"}])) == [(2, "overlap")]
    with pytest.raises(tokenloom.UsageError, match="no words to compare"):
        tokenloom.select(store, against=held_out)


@pytest.mark.parametrize("option", ["canonical", "dedupe"])
def test_a_canonical_store_finds_molecules_however_they_are_spelled(build, option):
    pytest.importorskip("rdkit")
    rows, against = [{"smiles": "OCC"}, {"smiles": "C(C)N"}], [{"smiles": "NCC"}, {"smiles": "C"}]
    options = {"tokenizer": "smiles", option: True}
    assert removals(tokenloom.select(build(rows, **options), against=against)) == [(2, "overlap")]
    assert [f.line for f in tokenloom.check(rows, against=against, **options).findings] == [2]


def test_speech_overlaps_where_clip_and_words_are_equal(build, small, tmp_path):
    soundfile = pytest.importorskip("soundfile")
    for name in "ab":
        soundfile.write(tmp_path / f"{name}.wav", [0.0] * 800, 8000)
    rows = [{"audio_filepath": f"{name}.wav", "text": "yes"} for name in "ab"]
    source = write_lines(tmp_path / "a.jsonl", rows)
    against, options = write_lines(tmp_path / "test.jsonl", rows[1:]), {"audio_tag": "<|im_start|>"}
    assert removals(tokenloom.select(build(source, **options), against=against)) == [(2, "overlap")]
    checked = tokenloom.check(source, tokenizer=small, against=against, **options)
    assert [f.line for f in checked.findings if f.code == "evaluation-overlap"] == [2]


@pytest.mark.once
def test_the_evaluation_set_is_read_with_the_stores_columns_or_with_none(build, tmp_path, held_out):
    source = write_lines(tmp_path / "a.jsonl", [{"q": "x", "a": "y"}, {"q": SHORT, "a": "y"}])
    store = build(source, prompt_format="{q}", reply_format="{a}")
    for against in held_out, [{"q": SHORT, "a": "z"}]:
        assert tokenloom.select(store, against=against).lines.tolist() == [1]


@pytest.mark.once
def test_the_words_of_the_stores_prompt_format_are_no_part_of_a_question(build, tmp_path, small):
    rows = [{"q": own, "a": "y"} for own in ("x", f"Tell me: {SHORT}", f"{part(0, 13)} z")]
    source = write_lines(tmp_path / "a.jsonl", rows)
    options = {"prompt_format": prose("how", 20) + r"\n{q}\nAnswer {{so}}:", "reply_format": "{a}"}
    against = [{"q": own, "a": "z"} for own in (SHORT, LONG)]
    view = tokenloom.select(build(source, **options), against=against)
    assert removals(view, "line", "match_line") == [(2, 1), (3, 2)]
    checked = tokenloom.check(source, tokenizer=small, against=against, **options)
    assert [f.line for f in checked.findings if f.code == "evaluation-overlap"] == [2, 3]


@pytest.mark.once
def test_short_columns_of_a_prompt_format_match_only_together(build, tmp_path):
    rows = [{"p": "It rains", "h": own, "a": "y"} for own in ("It is dry", "It is wet")]
    formats = {"prompt_format": "Premise: {p} Hypothesis: {h}", "reply_format": "{a}"}
    store = build(write_lines(tmp_path / "a.jsonl", rows), **formats)
    assert removals(tokenloom.select(store, against=rows[1:])) == [(2, "overlap")]


@pytest.mark.parametrize("saved_as", ["utf-8", "shift_jis"])
@pytest.mark.once
def test_the_stores_encoding_is_not_forced_on_utf8(build, tmp_path, saved_as):
    (tmp_path / "a.txt").write_text("山は高い\n日本の首都\n", "shift_jis")
    (tmp_path / "test.txt").write_text("日本の首都\n", saved_as)
    store = build(tmp_path / "a.txt", encoding="shift_jis")
    assert removals(tokenloom.select(store, against=tmp_path / "test.txt")) == [(2, "overlap")]


@pytest.mark.once
def test_nor_is_one_that_would_read_utf8_without_a_fault(build, tmp_path):
    (tmp_path / "a.txt").write_text("Les Misérables\n", "cp1252")
    (tmp_path / "test.txt").write_text("Les Misérables\n", "utf-8")
    store = build(tmp_path / "a.txt", encoding="cp1252")
    assert not len(tokenloom.select(store, against=tmp_path / "test.txt"))


@pytest.mark.once
def test_files_of_several_kinds_are_all_looked_for(build, tmp_path):
    asked = [prose(n, 15) for n in range(6)]
    files = {
        "chat.jsonl": [chat(asked[0])],
        "empty.jsonl": [],
        "lines.txt": [asked[1]],
        "math.jsonl": [{"problem": asked[2], "solution": asked[5]}],
        "choices.jsonl": [
            {"question": own, "options": ["a", "b"], "answer": "A"}
            for own in (asked[3], f"{asked[4]} ___")
        ],
    }
    against = [write_lines(tmp_path / name, rows) for name, rows in files.items()]
    view = tokenloom.select(build([{"text": own} for own in asked]), against=against)
    assert view.lines.tolist() == [6]


@pytest.mark.parametrize(
    "row",
    [{"turns": [LONG]}, {"sentence": f"{LONG} _", "option1": "b", "option2": "c", "answer": ""}],
)
@pytest.mark.once
def test_a_file_with_no_question_is_an_error_that_gives_the_way_out(build, tmp_path, held_out, row):
    store, other = build([{"text": LONG}]), write_lines(tmp_path / "other.jsonl", [row])
    with pytest.raises(tokenloom.DataError, match=r"other\.jsonl:1: .*\n.*tokenloom convert"):
        tokenloom.select(store, against=[held_out, other])
    formats = {"prompt_format": f"{{{next(iter(row))}}}", "reply_format": "none"}
    tokenloom.convert(other, to="openai", out=other.with_name("new.jsonl"), **formats)
    assert not len(tokenloom.select(store, against=other.with_name("new.jsonl")))


@pytest.mark.once
def test_an_item_that_matches_much_or_cannot_be_read_is_named(build, tmp_path):
    store = build([{"text": f"Hi, {n}"} for n in range(30)])
    held_out = write_lines(tmp_path / "test.jsonl", [{"text": LONG}, "{", {"text": "hi"}])
    with pytest.warns(tokenloom.TokenloomWarning) as caught:
        assert len(tokenloom.select(store, against=held_out)) == 0
    unread, broad = (str(each.message) for each in caught)
    assert unread.startswith(f"{held_out}:2: the record is not JSON")
    assert broad.startswith(f"{held_out}:3: this item of the evaluation set matches 30 records")


@pytest.mark.once
def test_a_store_is_no_evaluation_set(build):
    store = build([{"text": "a"}])
    for against in store, store.path:
        with pytest.raises(tokenloom.UsageError, match="--to source"):
            tokenloom.select(store, against=against)


@pytest.mark.parametrize("kind", ["source", "tokens"])
@pytest.mark.slow
@pytest.mark.once
def test_200_planted_questions_of_gsm8k_go_and_nothing_goes_without_a_run(build, tmp_path, kind):
    path = real_data("chat/gsm8k_test.jsonl")
    train, test = (
        list(map(json.loads, each.read_text("utf-8").splitlines()))
        for each in (real_data("chat/gsm8k_train.jsonl"), path)
    )
    rng = random.Random(0)
    forms = [
        lambda asked: asked,
        lambda asked: f"Solve step by step: {asked}",
        lambda asked: f"{asked}\nGive only the number.",
        lambda asked: "  ".join(asked.swapcase().split()),
        lambda asked: f"{rng.choice(train)['answer']}\n\n{asked}\n\n{rng.choice(train)['answer']}",
    ]
    rows = train + [
        {"question": forms[n % 5](row["question"]), "answer": "4", "planted": True}
        for n, row in enumerate(rng.sample(test, 200))
    ]
    rng.shuffle(rows)
    view = tokenloom.select(build(as_source(kind, rows, tmp_path)), against=path)
    known = set().union(*(runs(row["question"], 13) for row in test))
    assert min(len(words(row["question"])) for row in test) >= 13
    expected = [
        line
        for line, row in enumerate(rows, 1)
        if known & (runs(row["question"], 13) | runs(row["answer"], 13))
    ]
    assert view.removed["line"].to_pylist() == expected
    assert sum("planted" in rows[line - 1] for line in expected) == 200
