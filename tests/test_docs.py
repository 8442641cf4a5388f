"""The manual against the code."""

import dataclasses
import functools
import re
import shlex
import shutil

import pytest
import typer
from typer.testing import CliRunner

from tests.support import ROOT, molecules, python, write_lines
from tests.support.stores import conversations, tiny_model
from tokenloom.cli import app
from tokenloom.options import Options

DOCS = ROOT / "docs"


@pytest.mark.slow
def test_the_examples_of_extending_work_as_an_installed_plugin(tmp_path, small, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / "extending.md").read_text("utf-8"), re.S)
    (tmp_path / "outside.py").write_text("\n".join(blocks))
    installed = tmp_path / "outside-1.dist-info"
    write_lines(installed / "METADATA", ["Metadata-Version: 2.1", "Name: outside", "Version: 1"])
    write_lines(installed / "entry_points.txt", ["[tokenloom.plugins]", "outside = outside"])
    monkeypatch.chdir(tmp_path)
    for row, labelled in (
        ({"ticket": "a", "resolution": "b"}, "⟦b<|im_end|>⟧"),
        ({"word": "loom"}, "loom=⟦mool</s>⟧"),
    ):
        write_lines(tmp_path / "a.jsonl", [row] * 4)
        flags = "--tokenizer", small, "--out", "s", "--workers=2", "--shard-bytes=1"
        assert python("-m", "tokenloom", "build", "a.jsonl", *flags).returncode == 0
        assert labelled in python("-m", "tokenloom", "show", "s").stdout


def test_every_option_and_finding_code_is_in_the_manual():
    manual = "".join(page.read_text("utf-8") for page in DOCS.glob("*.md"))
    flags = [f"`--{entry.name.replace('_', '-')}" for entry in dataclasses.fields(Options)]
    source = "".join(path.read_text("utf-8") for path in (ROOT / "src").rglob("*.py"))
    raised = r'(?:BadRecord|Filtered|Remark|(?:add|tally|Finding)\(\s*"\w+",)\(?\s*"([a-z0-9-]+)"'
    found = {f"`{code}`" for code in re.findall(raised, source)}
    assert len(found) > 30
    assert [name for name in [*flags, *found] if name not in manual] == []


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *DOCS.glob("*.md")]:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page.name, target)


# These need a cluster, a bucket or a person, so they are only parsed. Other tests run their like.
_ONLY_PARSED = re.compile(r"--executor|s3://|explore \S+$")
_ORDER = "../README building chat text input loader recipes tagging scoring explorer cloze pairs"


def blocks_of(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / f"{page}.md").read_text("utf-8"), re.S)


def write_inputs(folder):
    shutil.copytree(ROOT / "examples", folder / "examples")
    write_lines(folder / "chats.jsonl", conversations(300))
    write_lines(folder / "mixed.jsonl", [row | {"category": "math"} for row in conversations(3)])
    write_lines(folder / "gsm8k_test.jsonl", [{"question": "What is 2 + 2?", "answer": "4"}])
    write_lines(folder / "web/a.txt", [f"Page {number}." for number in range(200)])
    for name in "train", "dev":
        write_lines(folder / f"{name}.conll", ["Oslo B-LOC", "and O", "Acme B-ORG"])
    item = {"sentence": "Stir with a _.", "option1": "spoon", "option2": "car", "answer": "1"}
    write_lines(folder / "winogrande_dev.jsonl", [item])
    for name, line in (
        ("news.en", "Good day"),
        ("news.de", "Guten Tag"),
        ("prefix.txt", "translate:"),
    ):
        write_lines(folder / name, [line])
    molecules.table(folder / "molecules.csv")
    (folder / "recipe.yaml").write_text(blocks_of("recipes", "yaml")[0])
    (folder / "manifest.jsonl").write_text(blocks_of("speech", "json")[0])
    (folder / "rollouts.jsonl").write_text(blocks_of("tokens", "json")[0])
    (folder / "clips").mkdir()
    pytest.importorskip("soundfile").write(folder / "clips/a1.wav", [0.1] * 24_000, 8000)
    fixes = {"sources": {"dev.conll": "dev.conll"}, "corrections": []}
    write_lines(folder / "dev.store.corrections.json", [fixes])


@pytest.mark.filterwarnings("ignore::tokenloom.TokenloomWarning")
@pytest.mark.slow
def test_every_command_and_program_in_the_manual_runs(tmp_path, monkeypatch):
    loading = pytest.importorskip("transformers").AutoModelForCausalLM
    # The real weights of two layers. All of them, in bfloat16, would take a CPU minutes.
    shallow = functools.partial(loading.from_pretrained, num_hidden_layers=2, dtype="float32")
    monkeypatch.setattr(loading, "from_pretrained", lambda name, **more: shallow(name, **more))
    write_inputs(tmp_path)
    monkeypatch.chdir(tmp_path)
    first, names, ran = _ORDER.split(), {}, 0
    others = sorted({page.stem for page in DOCS.glob("*.md")} - {*first, "extending"})
    for page in first + others:
        for language, block in blocks_of(page, "(sh|python)"):
            if language == "python":
                # The pages' rows would take a real model minutes on a CPU.
                exec(block.replace("seq_len=2048", "seq_len=128"), names)
                names["model"] = tiny_model(vocab_size=49_152)
                continue
            for line in re.findall(
                r"^(?:torchrun.* )?tokenloom (.*)", block.replace("\\\n", ""), re.M
            ):
                command, *flags = shlex.split(line, comments=True)
                if _ONLY_PARSED.search(" ".join([command, *flags])):
                    typer.main.get_command(app).commands[command].make_context(command, flags)
                else:
                    done, ran = CliRunner().invoke(app, [command, *flags]), ran + 1
                    assert done.exit_code == 0, (page, line, done.output)
    assert ran > 20
