"""The manual against the code."""

import dataclasses
import re

from tests.support import ROOT, python, write_lines
from tokenloom.options import Options

DOCS = ROOT / "docs"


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
