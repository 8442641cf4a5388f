"""The package as a stranger installs it: with the core alone, and run from another folder."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

import tokenloom
from tests.support import ROOT, SMOLLM2, python

_LOAD = """
import tokenloom
store = tokenloom.open("a.store")
assert "tl-labelled" in store[0]._repr_html_()
print(len(list(tokenloom.Loader(store, batching="pad"))))
"""
_NEEDING = {
    "torch": ["score", "a.store", "--model", "m", "--out", "r"],
    "explore": ["explore", "a.store"],
    "datasets": ["export", "a.store", "--to", "datasets", "--out", "d"],
    "s3": ["info", "s3://bucket/store"],
    "ray": ["check", "a.jsonl", "--tokenizer", SMOLLM2, "--executor", "ray"],
    "mistral": ["check", "a.jsonl", "--tokenizer", "mistral:v3"],
    "chem": ["check", "a.smi", "--tokenizer", "smiles", "--validate"],
    "audio": ["check", "b.jsonl", "--tokenizer", SMOLLM2, "--audio-tag", "<empty_output>"],
}


@pytest.mark.once
@pytest.mark.slow
def test_a_git_url_and_a_wheel_each_run_the_main_job(tmp_path):
    clone, work, programs = tmp_path / "clone", tmp_path / "work", tmp_path / "venv" / "bin"

    def run(*command, status=0, cwd=work, **more):
        environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
        done = subprocess.run(
            command, cwd=cwd, env=environment | more, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    shutil.copytree(ROOT / "src", clone / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, clone)
    for step in (
        "init",
        "add .",
        "-c user.name=test -c user.email=test@example.invalid commit -m all",
    ):
        run("git", *step.split(), cwd=clone)
    work.mkdir()
    shutil.copy(ROOT / "examples/weaving.jsonl", work / "a.jsonl")
    (work / "a.smi").write_text("CCO")
    (work / "b.jsonl").write_text('{"audio_filepath": "a.wav", "text": "a"}')
    assert python("-m", "venv", "--without-pip", programs.parent).returncode == 0
    pip = sys.executable, "-m", "pip", "--python", programs / "python"
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", clone)
    (wheel,) = work.glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    for ending in (
        "py.typed",
        "LICENSE",
        "logo.svg",
        "shell.js",
        "views/style.css",
        "tokenloom_explorer.py",
    ):
        assert any(name.endswith(ending) for name in names), ending

    for source in [f"git+file://{clone}"], ["--force-reinstall", "--no-deps", wheel]:
        run(*pip, "install", "--no-compile", *source)
        shutil.rmtree(work / "a.store", ignore_errors=True)
        run(programs / "tokenloom", "build", "a.jsonl", "--tokenizer", SMOLLM2, "--out", "a.store")
        offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}
        assert run(programs / "python", "-c", _LOAD, **offline) == "10\n"
    assert run(programs / "tokenloom", "--version") == f"tokenloom {tokenloom.__version__}\n"
    typing = {
        "_TOKENLOOM_COMPLETE": "complete_bash",
        "COMP_WORDS": "tokenloom ver",
        "COMP_CWORD": "1",
    }
    assert run(programs / "tokenloom", **typing) == "verify\n"
    for extra, command in _NEEDING.items():
        assert f'pip install ".[{extra}]"' in run(programs / "tokenloom", *command, status=2)
