"""The stock templates that the installed `trl` package ships, and what each makes of five cases.

`python -m tests.support.stock_templates` prints the table in docs/reference/templates.md.
"""

import re
import tempfile
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import tokenloom
from tests.support import assistant, call, chat, result, system, tool, user, vocabularies

TOOLS = [tool("get_weather", "city"), tool("get_time", "zone")]
CASES = {
    "plain": chat("Ask-1", "Say-1", "Ask-2", "Say-2", "Ask-3", "Say-3"),
    "system": chat(system("Ask-rules"), "Ask-1", "Say-1", "Ask-2", "Say-2"),
    "reasoning": chat(
        user("Ask-1"),
        assistant("Say-1", reasoning_content="Muse-1"),
        user("Ask-2"),
        assistant("Say-2", reasoning_content="Muse-2"),
    ),
    "one call": chat(
        user("Ask-1"),
        assistant(tool_calls=[call("get_weather", "abcdefgh1", city="Say-1")]),
        result("Ask-result"),
        assistant("Say-2"),
        user("Ask-2"),
        assistant("Say-3"),
        tools=TOOLS,
    ),
    "parallel calls": chat(
        user("Ask-1"),
        assistant(
            tool_calls=[
                call("get_weather", "abcdefgh1", city="Say-1"),
                call("get_time", "abcdefgh2", zone="Say-2"),
            ]
        ),
        result("Ask-result-1"),
        result("Ask-result-2"),
        assistant("Say-3"),
        tools=TOOLS,
    ),
}
# Thinking and call tags are ordinary tokens in the real vocabularies, so they are left as text.
_MARKER = re.compile(
    r"<\|[\w▁]+\|?>|<\w+\|>|<｜[\w▁]+｜>|\[/?[A-Z_]{4,}\]|<(?:start|end)_of_\w+>|</?(?:user|assistant)>"
)


def stock_templates():
    spec = find_spec("trl")
    paths = sorted(Path(spec.origin).parent.glob("chat_templates/*.jinja")) if spec else []
    return {path.stem: path.read_text("utf-8") for path in paths if "_training" not in path.stem}


def tokenizer_for(source, folder):
    markers = _MARKER.findall(source)
    if "'<|' + " in source:  # It spells its markers from the role's name.
        markers += ["<|system|>", "<|user|>", "<|assistant|>"]
    return vocabularies.save(folder, vocabularies.definition(markers), source)


def outcome(store):
    """A cell of the table: the number of examples, and the codes of any findings."""
    found = {finding.code for finding in store.findings} - {"history-rewritten"}
    if store.report["rejected"]:
        return "refused: " + next(f.code for f in store.findings if f.level == "error")
    return ", ".join([str(len(store)), *sorted(found)])


def table():
    alike = {}
    for name, source in stock_templates().items():
        with tempfile.TemporaryDirectory() as folder:
            tokenizer, cells, stops = tokenizer_for(source, Path(folder) / "tokenizer"), [], {}
            for record in CASES.values():
                out = Path(folder) / "store"
                store = tokenloom.build([record], tokenizer=tokenizer, out=out, on_error="skip")
                cells.append(outcome(store))
                for example in store:
                    for label, after in pairwise([*example["labels"], -100]):
                        if label != -100 and after == -100:
                            stops[store.tokenizer.decode([label]).replace("|", "\\|")] = None
        alike.setdefault((" ".join(f"`{stop}`" for stop in stops), *cells), []).append(name)
    rows = [["Templates", "Stop tokens", *map(str.capitalize, CASES)], ["---"] * (len(CASES) + 2)]
    rows += [[", ".join(names), *cells] for cells, names in alike.items()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


if __name__ == "__main__":
    print(table())
