import contextlib
import itertools
import json
import os
import re
import subprocess
import sys

import pytest
from typer.testing import CliRunner

import tokenloom
from tests.support import chat, marked, python, write_lines
from tests.support.stores import conversations, documents, segments
from tokenloom.cli import app


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def on_a_terminal(*arguments):
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "tokenloom", *map(str, arguments)]
    environment = {key: value for key, value in os.environ.items() if key != "NO_COLOR"}
    environment["TERM"] = "xterm-256color"
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        output = b""
        with contextlib.suppress(OSError):
            while more := os.read(ours, 4096):
                output += more
    os.close(ours)
    return output.decode()


def test_near_duplicates_asked_of_build_are_sent_to_select(tmp_path, small):
    path = write_lines(tmp_path / "a.jsonl", [chat("a", "b")])
    done = run("build", path, "--tokenizer", small, "--out", tmp_path / "s", "--dedupe", "near")
    assert (done.exit_code, "tokenloom select" in done.stderr) == (2, True)


def test_build_says_what_it_detected_and_prints_the_report_as_json(tmp_path, small):
    path = write_lines(tmp_path / "a.jsonl", [chat("a", "b", "c")])
    done = run("build", path, "--tokenizer", small, "--out", tmp_path / "s", "--json")
    assert done.exit_code == 0
    assert "Detected chat: OpenAI records in JSON Lines" in done.stderr
    assert json.loads(done.stdout) == tokenloom.open(tmp_path / "s").report


@pytest.mark.parametrize("command", ["build", "check"])
def test_a_broken_first_file_is_listed_and_exits_with_1(tmp_path, small, command):
    files = (
        write_lines(tmp_path / "a.jsonl", ["{"] * 9),
        write_lines(tmp_path / "b.jsonl", [chat("a", "b")]),
    )
    arguments = [command, *files, "--tokenizer", small] + ["--out", tmp_path / "s"] * (
        command == "build"
    )
    done = run(*arguments)
    assert done.exit_code == 1
    assert f"{files[0]}:1: error: the record is not JSON (invalid-json)\n  Column 2:" in done.output
    assert (f"{files[0]}:9:" in done.output) == (command == "build")
    report = json.loads(run(*arguments, "--json").stdout)
    assert ([each["line"] for each in report["findings"]], report["rejected"]) == (
        [*range(1, 10)],
        9,
    )
    assert run(*arguments, "--on-error", "skip").exit_code == 0


@pytest.mark.parametrize(
    "flags", [["--history", "x"], ["--max-length", "1"], ["--columns", "text"], ["missing.jsonl"]]
)
def test_bad_usage_exits_with_2(tmp_path, small, flags):
    path = write_lines(tmp_path / "a.jsonl", [chat("a", "b")])
    done = run("build", path, "--tokenizer", small, "--out", tmp_path / "s", *flags)
    assert (done.exit_code, done.stdout) == (2, "")


@pytest.mark.parametrize(
    "given", [['{"x": false, "y": "1,2"}'], ["x=false", "y=1,2"], ["x=False,y=1", 'y="1,2"']]
)
def test_template_args_are_json_or_pairs(tmp_path, small, given):
    path = write_lines(tmp_path / "a.jsonl", [{"q": "a", "r": "b"}])
    template = "{{ x is false }}{{ y }}{% for m in messages %}{{ m.content }}</s>{% endfor %}"
    flags = ["--columns", "prompt=q,completion=r", "--chat-template", template]
    flags += [part for entry in given for part in ("--template-args", entry)]
    run("build", path, "--tokenizer", small, "--out", tmp_path / "s", *flags)
    assert marked(tokenloom.open(tmp_path / "s")) == ["True1,2a</s>⟦b</s>⟧"]


def test_show_marks_the_labels_and_leaves_users_text_as_text(build):
    store = build([chat("a", "b"), chat("[bold]\x1b[2J :smile:", "é😀")])
    output = run("show", store.path, "--index", 1).stdout
    assert "[bold]\\x1b[2J :smile:<|im_end|>↵\n<|im_start|>assistant↵\n⟦é😀<|im_end|>⟧" in output
    shown = json.loads(run("show", store.path, "-n", 5, "--json").stdout)["examples"]
    assert ["".join(each["tokens"]) for each in shown] == [
        text.replace("⟦", "").replace("⟧", "") for text in marked(store)
    ]


def test_a_terminal_gets_a_progress_bar_and_colour(tmp_path, small):
    path = write_lines(tmp_path / "a.jsonl", [chat("a", "Z")])
    assert "━" in on_a_terminal("build", path, "--tokenizer", small, "--out", tmp_path / "s")
    assert re.search(r"48;[\d;]+mZ", on_a_terminal("show", tmp_path / "s"))


def test_info_names_the_engine_and_draws_the_lengths(build):
    store = build(documents([3, 4, 5, 17]))
    assert "fastokens" in run("info", store.path).stdout
    facts = json.loads(run("info", store.path, "--json").stdout)
    assert [(each["to"], each["examples"]) for each in facts["histogram"]] == [
        (4, 2),
        (8, 1),
        (16, 0),
        (32, 1),
    ]
    assert run("info", store.path.parent).exit_code == 1


def test_plan_foretells_what_the_loader_serves(build):
    chats, texts = build(conversations(200)), build(documents([50, 300]))
    flags = "--seq-len", 128, "--batch-size", 3, "--world-size", 2, "--steps", 11
    done = run("plan", f"{chats.path}:2", f"{texts.path}:1.5", *flags, "--json")
    plan = json.loads(done.stdout)
    with pytest.warns(tokenloom.TokenloomWarning):
        loader = tokenloom.Loader({chats: 2, texts: 1.5}, 128)
    served = [[0, 0, 0], [0, 0, 0]]
    for batch in itertools.islice(loader, 66):
        counts = 1, (batch["input_ids"] != 0).sum(), (batch["labels"] != -100).sum()
        served[batch.examples[0][0]] = list(
            map(sum, zip(served[batch.examples[0][0]], counts, strict=True))
        )
    assert [
        [each[name] for name in ("rows", "tokens", "labels")] for each in plan["sources"]
    ] == served
    assert plan["sources"][1]["overflow"]["split"] == 1
    assert [(each["code"], each["file"]) for each in plan["findings"]] == [
        ("repeated-source", str(texts.path))
    ]
    assert "1 example cut into pieces" in run("plan", chats.path, texts.path, *flags).stdout


def test_plan_takes_a_recipe_and_shows_an_overflow_that_the_loader_would_refuse(tmp_path, small):
    write_lines(tmp_path / "a.jsonl", [chat("a", "b"), chat("a" * 99, "b")])
    recipe = write_lines(
        tmp_path / "r.yaml", [f"tokenizer: {small}", "sources: [a.jsonl]", "steps: 3"]
    )
    done = run("plan", recipe, "--seq-len", 64)
    assert "All 3 steps" in done.stdout
    assert "1 example left out" in done.stdout
    assert "would do" in done.stderr


def test_batch_shows_the_files_lines_and_text_of_one_ranks_step(build, tmp_path):
    records = conversations(30)
    chats = build(write_lines(tmp_path / "a.jsonl", records))
    texts = build(write_lines(tmp_path / "b.jsonl", documents([300, 20])))
    sizes = {"seq_len": 128, "batch_size": 2, "rank": 1, "world_size": 2}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in sizes.items()]
    command = "batch", f"{chats.path}:1", f"{texts.path}:1", *flags, "--step", 9
    with pytest.warns(tokenloom.TokenloomWarning):
        *_, batch = itertools.islice(tokenloom.Loader({chats: 1, texts: 1}, **sizes), 10)
    shown = json.loads(run(*command, "--json").stdout)["examples"]
    assert [(each["file"], each["line"]) for each in shown] == [
        (each["file"], each["line"]) for each in batch.info
    ]
    assert [each["text"] for each in shown] == [
        chats.tokenizer.decode(ids) for ids, _ in segments(batch)
    ]
    reply = records[shown[0]["line"] - 1]["messages"][1]["content"]
    assert f"a.jsonl:{shown[0]['line']} " in (text := run(*command).stdout)
    assert f"⟦{reply}<|im_end|>⟧" in text


def test_help_imports_nothing_heavy():
    imported = python("-X", "importtime", "-m", "tokenloom", "--help").stderr
    assert "typer" in imported
    assert not any(name in imported for name in ("numpy", "pyarrow", "jinja2", "rich.console"))


def test_of_very_many_bad_records_the_first_few_of_each_code_are_listed(tmp_path, small):
    source = write_lines(tmp_path / "a.jsonl", [chat("a", "b"), *["{"] * 2000, chat("a")])
    flags = "--tokenizer", small, "--out", tmp_path / "out"
    done = run("build", source, *flags)
    assert (done.exit_code, len(done.stderr.splitlines()) < 30) == (1, True)
    assert "1,990 more (invalid-json). --json lists them all" in done.stderr
    assert "a.jsonl:2002: error" in done.stderr
    assert len(json.loads(run("build", source, *flags, "--json").stdout)["findings"]) == 2001
