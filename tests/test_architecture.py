"""Shared code finds a task's parts in its spec, and never asks which task it is."""

import ast
import re

import pytest

from tests.support import ROOT
from tokenloom.core import registry

SOURCE = ROOT / "src" / "tokenloom"
SHARED = "core reading records store display building loader training scoring curation explorer"
# These are plain English too, so they count only as a whole string or in an import.
EVERYDAY = {"text", "chat", "pairs", "tokens"}
ALLOWED = {
    "store/format_1.py": set(registry.built_in()),
    "explorer/queries/__init__.py": {"tagging"},  # Released names, whose code is the task's.
    "loader/packing.py": {"pairs"},  # Of rows: a salt on which released orders depend.
    "reading/rows.py": {"text"},  # A key, for the first of spaCy's pairs.
    "records/fields.py": {"text"},  # What a message calls a string.
    "core/kept.py": {"text"},  # A kind of column.
    "building/keeping.py": {"text"},  # Likewise.
}


def tasks_named_in(source):
    names, nodes = set(registry.built_in()), list(ast.walk(ast.parse(source)))
    exact = {node.value for node in nodes if isinstance(node, ast.Constant)}
    # "tokens" also names a count and a table, so that string counts only beside a task.
    exact -= set() if re.search(r"task\W+(in\W+)?tokens", source) else {"tokens"}
    exact |= set(re.findall(r"tokenloom\.(?:tasks\.)?(\w+)", source))
    source = re.sub(r"AutoModelFor\w+", "", source)
    return (names & exact) | {
        name for name in names - EVERYDAY if name.rstrip("s") in source.lower()
    }


@pytest.mark.once
@pytest.mark.parametrize("package", SHARED.split())
def test_shared_code_names_no_task(package):
    files = {str(path.relative_to(SOURCE)): path for path in (SOURCE / package).rglob("*.py")}
    found = {
        name: tasks_named_in(path.read_text("utf-8")) - ALLOWED.get(name, set())
        for name, path in files.items()
    }
    assert len(found) > 2
    assert {name: tasks for name, tasks in found.items() if tasks} == {}


@pytest.mark.parametrize(
    ("source", "task"),
    [
        ("if store.task == 'text': pass", "text"),
        ("if store.task in ('tokens',): pass", "tokens"),
        ("from tokenloom.tasks.pairs import records", "pairs"),
        ("x = 1  # Only for a molecule.", "molecules"),
        ("scorer = ClozeScorer()", "cloze"),
    ],
)
def test_the_search_finds_a_task_however_it_is_named(source, task):
    assert tasks_named_in(source) == {task}
