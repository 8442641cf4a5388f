"""The manual against the code."""

import dataclasses
import re
import shlex
import shutil

import pytest
import typer
from typer.testing import CliRunner

import tokenloom
from tests.support import ROOT, molecules, python, write_lines
from tests.support.stores import conversations, tagger, tiny_model
from tokenloom.cli import app
from tokenloom.core import registry
from tokenloom.explorer import queries
from tokenloom.options import Options

DOCS = ROOT / "docs"


@pytest.mark.slow
def test_the_examples_of_extending_work_as_an_installed_plugin(tmp_path, small, monkeypatch):
    blocks = re.findall(
        r"```python\n(.*?)```", (DOCS / "guides/extending.md").read_text("utf-8"), re.S
    )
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
    manual = "".join(page.read_text("utf-8") for page in DOCS.rglob("*.md"))
    flags = [f"`--{entry.name.replace('_', '-')}" for entry in dataclasses.fields(Options)]
    source = "".join(path.read_text("utf-8") for path in (ROOT / "src").rglob("*.py"))
    raised = r'(?:BadRecord|Filtered|Remark|(?:add|tally|Finding)\(\s*"\w+",)\(?\s*"([a-z0-9-]+)"'
    found = {f"`{code}`" for code in re.findall(raised, source)}
    assert len(found) > 30
    assert [name for name in [*flags, *found] if name not in manual] == []


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *DOCS.rglob("*.md")]:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page.name, target)


# These need a cluster, a bucket or a person, so they are only parsed. Other tests run their like.
_ONLY_PARSED = re.compile(r"--executor|s3://|explore \S+$")
_NOT_RUN = re.compile(r"s3://|Trainer|Accelerated|DataModule|WordEncoder|SequenceClass|MaskedLM")
_FIRST = "README building chat text input loader recipes tagging scoring explorer cloze pairs"
_BLOCK = re.compile(r"```(sh|python)\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.S)
PAGES = {
    page.stem: page
    for folder in (ROOT, DOCS, DOCS / "reference", DOCS / "guides")
    for page in sorted(folder.glob("*.md"))
}


def blocks_of(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text("utf-8"), re.S)


def write_inputs(folder):
    shutil.copytree(ROOT / "examples", folder / "examples")
    write_lines(folder / "chats.jsonl", conversations(300))
    write_lines(folder / "mixed.jsonl", [row | {"category": "math"} for row in conversations(3)])
    write_lines(folder / "gsm8k_test.jsonl", [{"question": "What is 2 + 2?", "answer": "4"}])
    write_lines(folder / "web/a.txt", [f"Page {number}." for number in range(200)])
    for name in "train", "dev":
        write_lines(folder / f"{name}.conll", ["Oslo B-LOC", "and O", "Acme B-ORG"])
    write_lines(folder / "doccano.jsonl", [{"text": "In Oslo", "label": [[3, 7, "LOC"]]}])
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


@pytest.fixture
def shallow_models(monkeypatch):
    """The real weights of two layers. All of them would take a CPU minutes."""
    loading = pytest.importorskip("transformers").AutoModelForCausalLM
    load, shallow = loading.from_pretrained, {"num_hidden_layers": 2, "dtype": "float32"}
    monkeypatch.setattr(
        loading, "from_pretrained", lambda name, **more: load(name, **more | shallow)
    )


def run_commands(block):
    """Gives what they print."""
    said = ""
    for line in re.findall(r"^(?:torchrun.* )?tokenloom (.*)", block.replace("\\\n", ""), re.M):
        command, *flags = shlex.split(line, comments=True)
        if _ONLY_PARSED.search(" ".join([command, *flags])):
            typer.main.get_command(app).commands[command].make_context(command, flags)
            continue
        done = CliRunner().invoke(app, [command, *flags])
        assert done.exit_code == line.endswith("# fails"), (line, done.output)
        said += done.output
    return said


def docstring_examples():
    for path in sorted((ROOT / "src").rglob("*.py")):
        for lines in re.findall(r"Examples:\n((?: +[>.]{3} .*\n)+)", path.read_text("utf-8")):
            yield re.sub(r"(?m)^ +[>.]{3} ", "", lines)


@pytest.mark.filterwarnings("ignore::tokenloom.TokenloomWarning")
@pytest.mark.slow
@pytest.mark.usefixtures("shallow_models")
def test_every_command_and_program_in_the_manual_runs(tmp_path, monkeypatch):
    write_inputs(tmp_path)
    monkeypatch.chdir(tmp_path)
    names, said = {}, ""
    for page in dict.fromkeys([*_FIRST.split(), *sorted(PAGES.keys() - {"extending"})]):
        for language, block, _ in _BLOCK.findall(PAGES[page].read_text("utf-8")):
            if language == "sh":
                said += run_commands(block)
                continue
            # The pages' rows would take a real model minutes on a CPU.
            exec(block.replace("seq_len=2048", "seq_len=128"), names)
            names["model"] = tiny_model(vocab_size=49_152)
    assert said.count("Built ") >= 15


@pytest.mark.filterwarnings("ignore::tokenloom.TokenloomWarning")
@pytest.mark.slow
def test_the_examples_in_docstrings_run(tmp_path, monkeypatch, small):
    write_inputs(tmp_path)
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "chats.jsonl", conversations(6))
    write_lines(
        tmp_path / "recipe.yaml",
        [{"tokenizer": str(small), "sources": ["chats.jsonl"], "loader": {"seq_len": 256}}],
    )
    tokenloom.build("molecules.csv", tokenizer="smiles", out="molecules.store")
    tokenloom.build("examples/preferences.jsonl", tokenizer=small, out="pairs.store")
    store, model = tokenloom.build("chats.jsonl", tokenizer=small, out="chats.store"), tiny_model()
    loader = tokenloom.Loader(store, 256)
    given = vars(tokenloom.objectives) | vars(tokenloom.molecules) | {"tokenloom": tokenloom}
    given |= {"name": small, "store": store, "model": model, "loader": loader}
    given |= {"batch": loader.batch_at(0), "checkpoint": {"data": loader.state_dict()}}
    given |= {"run": tokenloom.score(store, model, "chats.run"), "queries": queries}
    write_lines(tmp_path / "dev.conll", ["Oslo B-LOC", "and O", "Acme B-ORG", "met O"])
    tags = tokenloom.build("dev.conll", tokenizer=small, out="dev.store")
    ner_run = tokenloom.score(tags, tagger(tags.label_names), "dev.run", hidden_states=True)
    given |= {"ner_run": ner_run, "later_run": given["run"]}
    examples = list(docstring_examples())
    assert len(examples) > 40
    for example in examples:
        code = compile(example, example, "exec")
        if not _NOT_RUN.search(example):
            exec(code, dict(given))
            registry.outside_dialects.clear()


@pytest.mark.slow
@pytest.mark.usefixtures("shallow_models")
@pytest.mark.parametrize("name", ["chat", "agents", "dpo", "cleaning"])
def test_a_tutorial_runs_and_prints_what_it_shows(tmp_path, monkeypatch, name):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    page, names, shown_lines = (DOCS / f"tutorials/{name}.md").read_text("utf-8"), {}, 0
    for language, block, shown in _BLOCK.findall(page):
        if language == "python":
            exec(re.sub(r"range\(\d\)", "range(1)", block), names)
            continue
        said = without_times(run_commands(block))
        if not re.match("tokenloom (select|convert)", block):  # Those follow the model's losses.
            lines = [line.strip() for line in without_times(shown).replace("…", "").splitlines()]
            assert [line for line in lines if line not in said] == []
            shown_lines += len(lines)
    assert shown_lines > 2


def without_times(text):
    return re.sub(r"in [\d.]+ s", "", text)
