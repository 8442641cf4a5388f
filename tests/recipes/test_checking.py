import json
from importlib.util import find_spec

import pytest
from typer.testing import CliRunner

import tokenloom
from tests.support import chat, codes, tool, write_lines
from tokenloom.cli import app


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def places(findings):
    return [(f.level, f.code, f.place.rpartition("/")[2]) for f in findings if f.level != "note"]


@pytest.fixture
def recipe(tmp_path, small):
    write_lines(tmp_path / "chats.jsonl", [chat("a", "b"), chat(*"cdef")])
    write_lines(tmp_path / "pages.jsonl", [{"body": "words"}])
    write_lines(tmp_path / "bad.jsonl", [chat("a", "b"), "{"])
    return lambda text, name="recipe.yaml": write_lines(
        tmp_path / name, [text.replace("SMALL", str(small))]
    )


def test_each_source_is_checked_as_it_would_be_built_and_nothing_is_written(
    recipe, build, spaceless, tmp_path
):
    path = recipe(f"""
        tokenizer: SMALL
        sources:
          - {{path: chats.jsonl, only_last: always}}
          - {{path: pages.jsonl, columns: {{text: body}}, tokenizer: {spaceless}, add_tokens: wor}}
        eval: [bad.jsonl]
    """)
    before = sorted(tmp_path.rglob("*"))
    checked = tokenloom.check(path)
    assert sorted(tmp_path.rglob("*")) == before
    assert places(checked.findings) == [("error", "invalid-json", "bad.jsonl:2")]
    sources = checked.summary["sources"]
    assert [(each["name"], each["split"], each["ok"]) for each in sources] == [
        ("chats", "train", True),
        ("pages", "train", True),
        ("bad", "eval", False),
    ]
    stores = [
        build(tmp_path / "chats.jsonl", only_last="always"),
        build([{"text": "words"}], tokenizer=spaceless, add_tokens="wor"),
        build(tmp_path / "bad.jsonl", on_error="skip"),
    ]
    for source, store in zip(sources, stores, strict=True):
        assert source.items() >= store.summary.items()
    assert checked.summary["tokens"] == sum(store.summary["tokens"] for store in stores)
    assert not checked.ok


@pytest.mark.parametrize(
    ("sources", "flags", "status"),
    [
        ("chats.jsonl", [], 0),
        ("bad.jsonl, chats.jsonl", [], 1),
        ("bad.jsonl", ["--on-error", "skip"], 0),
        ("{path: bad.jsonl, on_error: skip}", [], 0),
        ("{path: bad.jsonl, on_error: skip}", ["--on-error", "fail"], 1),
        ("chats.jsonl, absent.jsonl", [], 2),
    ],
)
def test_the_exit_status_says_whether_the_recipe_would_build(recipe, sources, flags, status):
    path = recipe(f"tokenizer: SMALL\nsources: [{sources}]")
    assert run("check", path, *flags).exit_code == status


def test_the_command_prints_each_source_or_the_report_as_json(recipe):
    path = recipe("tokenizer: SMALL\nsources: [chats.jsonl]\neval: [bad.jsonl]")
    printed = run("check", path).stdout
    assert "chats (train): OpenAI records in JSON Lines; 2 records" in printed
    assert "bad (eval, fails)" in printed
    assert json.loads(run("check", path, "--json").stdout) == tokenloom.check(path).report


def test_an_unreadable_source_does_not_hide_the_others(recipe):
    path = recipe("tokenizer: SMALL\nsources: [pages.jsonl, bad.jsonl]")
    checked = tokenloom.check(path, on_error="skip")
    assert codes(checked.findings) == ["unknown-format", "invalid-json"]
    assert not checked.ok


def test_only_training_sources_are_compared_with_an_evaluation_set(recipe, tmp_path):
    held_out = write_lines(tmp_path / "test.jsonl", [chat("a", "z")])
    path = recipe("tokenizer: SMALL\nsources: [chats.jsonl]\neval: [test.jsonl]")
    assert places(tokenloom.check(path, against=held_out).findings) == [
        ("warning", "evaluation-overlap", "chats.jsonl:1")
    ]


def test_a_store_among_the_sources_is_counted(recipe, build, tmp_path):
    build(tmp_path / "bad.jsonl", on_error="skip", out=tmp_path / "made.store")
    with pytest.warns(tokenloom.TokenloomWarning, match="not compared"):
        checked = tokenloom.check(recipe("sources: [{store: made.store}]"), against=[chat(*"ab")])
    assert (checked.ok, checked.summary["records"], checked.summary["examples"]) == (True, 1, 1)


def test_a_nemo_config_whose_evaluation_cannot_be_read_fails(recipe, small):
    path = recipe("""
        data:
          train_ds: {input_cfg: [{type: nemo_sft_jsonl, paths: chats.jsonl}]}
          validation_ds: {input_cfg: [{type: unheard_of}]}
    """)
    with pytest.warns(tokenloom.TokenloomWarning, match="unheard_of"):
        checked = tokenloom.check(path, tokenizer=small)
    assert places(checked.findings) == [("error", "unread-evaluation", "recipe.yaml")]
    assert (checked.ok, checked.summary["records"]) == (False, 2)


FORMS = {
    "ours.yaml": "sources: [chats.jsonl]",
    "ours.conf": "sources: [chats.jsonl]",
    "finetune.YML": "data: {instruct_data: chats.jsonl}\nmodel_id_or_path: ''",
    "nemo.yaml": "- {type: nemo_sft_jsonl, paths: chats.jsonl}",
}


@pytest.mark.parametrize("name", FORMS)
def test_a_recipe_is_never_taken_for_text_unless_that_is_asked(recipe, build, small, name):
    path = recipe(FORMS[name], name)
    checked = tokenloom.check(path, tokenizer=small)
    assert (checked.summary["task"], checked.summary["records"]) == ("chat", 2)
    with pytest.raises(tokenloom.UsageError, match=r"is a recipe(.|\n)*from_recipe"):
        build(path)
    assert build(path, task="text").task == "text"
    assert tokenloom.check(path, tokenizer=small, task="text").summary["task"] == "text"


def test_a_recipe_among_other_files_or_with_a_slip_is_not_text_either(recipe, build, small):
    path = recipe("tokenizer: SMALL\nsources: [chats.jsonl")
    with pytest.raises(tokenloom.UsageError, match="is a recipe"):
        tokenloom.check([path, path], tokenizer=small)
    with pytest.raises(tokenloom.UsageError, match="line 2"):
        tokenloom.check(path, tokenizer=small)
    with pytest.raises(tokenloom.UsageError, match="Did you mean 'sources'"):
        tokenloom.check(recipe("tokenizer: SMALL\nsource: [chats.jsonl]"))


@pytest.mark.parametrize("section", ["data", "model"])
def test_a_whole_nemo_config_is_known_as_a_recipe(recipe, build, section):
    with pytest.raises(tokenloom.UsageError, match="is a recipe"):
        build(recipe(f"name: run\n{section}:\n  train_ds: {{batch_size: 4}}"))


def test_other_yaml_and_prose_about_recipes_are_still_text(recipe, build):
    assert len(build(recipe("kind: Pod\ndata: {paths: [a]}"))) == 2
    assert len(build(recipe("Write this\n\nsources: [a]", "README.md"))) == 2


def test_data_still_needs_a_tokenizer(recipe, tmp_path):
    done = run("check", tmp_path / "chats.jsonl")
    assert done.exit_code == 2
    assert "needs --tokenizer" in done.stderr


@pytest.mark.parametrize(
    ("text", "level"),
    [
        ("tokenizer: SMALL\nsources: [tools.jsonl]", "warning"),
        ("model_id_or_path: SMALL\ndata: {instruct_data: tools.jsonl}", "error"),
    ],
)
def test_faulty_tools_are_errors_where_mistral_finetunes_validator_says_so(
    recipe, tmp_path, text, level
):
    untyped = tool("f", "x")
    untyped["function"]["parameters"]["properties"]["x"]["type"] = "str"
    rows = [chat("a", "b", tools=[each]) for each in (tool("f", "x"), tool("get time"), untyped)]
    write_lines(tmp_path / "tools.jsonl", rows)
    checked = tokenloom.check(recipe(text))
    expected = [(level, "invalid-tool-name", "tools.jsonl:2")]
    if find_spec("jsonschema"):
        expected.append((level, "invalid-tool-schema", "tools.jsonl:3"))
        assert "parameters.properties.x.type: 'str'" in checked.findings[1].message
    else:
        assert ("unchecked-schemas" in codes(checked.findings)) == (level == "error")
    assert places(checked.findings) == expected
    assert checked.ok == (level == "warning")
