"""Damaged input may be refused, and must never end in any other error.

Each case is a sound input with a few seeded changes. `FUZZ_ROUNDS=5000` looks further.
"""

import contextlib
import copy
import gzip
import io
import json
import lzma
import os
import random
import re
import shutil
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from pyarrow import feather

import tokenloom
from tests.support import ROOT, assistant, call, chat, result, tool, user, write_lines
from tokenloom.reading.patterns import expand

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 30))
pytestmark = pytest.mark.filterwarnings("ignore::tokenloom.TokenloomWarning")

SCRAPS = [
    *(bytes([byte]) for byte in b"\t\n\r \"'[]{}(),;#%\\\0\xff\xe9-.:09"),
    *(
        b"\xef\xbb\xbf",
        b"\xe2\x80\xa8",
        b"\xc2\xb2",
        b"\xc2\x85",
        b"\\ud800",
        b"B-",
        b"..",
        b"_OP_",
    ),
]
VALUES = [
    None,
    "",
    " ",
    "a\0",
    "\n",
    "[",
    "²",
    -1,
    0,
    2**70,
    1.5,
    float("inf"),
    True,
    [],
    {},
    [[]],
    [None],
    [{}],
    {"a": 1},
]


def table_file(write):
    write(pa.Table.from_pylist([chat("a", "b"), chat("c", "d")]), file := io.BytesIO())
    return file.getvalue()


def workbook():
    """Stored, and without its times, so that the same bytes are changed on every run."""
    (book := openpyxl.Workbook()).active.append(["text"])
    book.active.append(["a"])
    book.save(saved := io.BytesIO())
    with zipfile.ZipFile(saved) as parts, zipfile.ZipFile(file := io.BytesIO(), "w") as plain:
        for name in sorted(parts.namelist()):
            plain.writestr(
                zipfile.ZipInfo(name),
                re.sub(rb"20[-\dT:]{17}Z", b"2020-01-01T00:00:00Z", parts.read(name)),
            )
    return file.getvalue()


FILES = {
    "a.conll": b"# sent_id = 1\n1\tOslo\tB-LOC\t-\n2\tis\tO\t-\n\n1\t#a\tB-X\t-\n",
    "b.conll": b"-DOCSTART- -X- O\n\nOslo NNP B-LOC\nis VBZ O\n",
    "a.smi": b"smiles n\nClc1cc[nH]c1 1\nC%12CC%12.[Na+] 2,5\n",
    "a.csv": b'title\nsmiles,n\n"C[C@H](N)O",1.5\nBrC#N,NA\n',
    "b.csv": b'prompt;completion\r\n"a\r\nb";"c ""d"""\r\ne;f\r\n',
    "a.tsv": b'prompt\tcompletion\na\t"b\nc\td"\n',
    "a.txt": "text\tid\r\nå\t1\r\n".encode("utf-16"),
    "a.jsonl.gz": gzip.compress(b'{"text": "a"}\n', mtime=0),
    "a.jsonl.xz": lzma.compress(b'{"text": "a"}\n'),
    "a.parquet": table_file(pq.write_table),
    "a.arrow": table_file(lambda table, file: feather.write_feather(table, file, "uncompressed")),
    "a.xlsx": workbook(),
    "a.json": b'[\n {"text": "a\\u00e9"},\n {"text": "b"}\n]',
}
ROWS = [
    chat(
        user("a"),
        assistant(tool_calls=[call("f", "1", x=1)], weight=1),
        result("r", tool_call_id="1"),
        assistant([{"type": "text", "text": "b"}], reasoning="c"),
        tools=[tool("f", "x")],
        only_last=False,
    ),
    {
        "conversations": [
            {"from": "human", "value": "a"},
            {"from": "function_call", "value": '{"name": "f"}'},
        ],
        "mask": "User",
        "system": "s",
    },
    {"instruction": "a", "input": "b", "output": "c", "history": [["d", "e"]]},
    {"prompt": [user("a")], "chosen": [assistant("b")], "rejected": "c", "kto_tag": None},
    {"tokens": ["a", "b"], "ner_tags": ["B-X", "I-X"], "id": 1},
    {"question": "a _", "options": ["b", "c"], "answer": "b"},
    {"source_text": "a", "target_text": "b"},
    {
        "conversations": [
            {"from": "User", "type": "audio", "value": "a.wav", "offset": 0, "duration": 1}
        ]
    },
    {"smiles": "CCO", "n": 1},
]
RECIPES = [
    {
        "tokenizer": "T",
        "sources": [{"path": "a.jsonl", "weight": 1, "tags": {}, "max_length": 99}],
        "build": {"columns": {"id": "n"}},
        "loader": {"seq_len": 64, "seed": 1, "shuffle": True},
        "validation": 0.1,
    },
    {
        "model_id_or_path": "T",
        "data": {"instruct_data": "a.jsonl:1", "instruct": {"shuffle": True}},
        "seq_len": 64,
    },
    {
        "tokenizer": "T",
        "loader": {"seq_len": 64},
        "input_cfg": [
            {
                "type": "group",
                "weight": 1,
                "tags": {},
                "input_cfg": [{"type": "nemo_sft_jsonl", "paths": "a.jsonl", "shard_seed": 1}],
            }
        ],
    },
]


def with_other_bytes(data, rng):
    for _ in range(rng.randint(1, 4)):
        at = rng.randint(0, len(data))
        scrap = rng.choice([b"", rng.choice(SCRAPS), data[rng.randint(0, at) : at]])
        data = data[:at] + scrap + data[at + rng.choice([0, 0, 1, 3]) :]
    return data


def with_a_flipped_bit(data, rng):
    at = rng.randrange(len(data))
    return data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :]


def with_other_values(value, rng):
    places, waiting = [], [value := copy.deepcopy(value)]
    for holder in waiting:
        keys = list(holder) if isinstance(holder, dict) else range(len(holder))
        places += [(holder, key) for key in keys]
        waiting += [holder[key] for key in keys if isinstance(holder[key], dict | list)]
    for holder, key in rng.sample(places, rng.randint(1, 2)):
        holder[key] = copy.deepcopy(rng.choice(VALUES))
    return value


def survives(change, sound, attempt):
    """The sound input must work, so that the changed ones get far."""
    attempt(sound)
    for seed in range(ROUNDS):
        changed = change(sound, random.Random(seed))
        try:
            with contextlib.suppress(tokenloom.TokenloomError):
                attempt(changed)
        except Exception as error:
            pytest.fail(f"{changed!r} gave {error!r}")


def adds_up(source, small, molecules):
    options = {"tokenizer": "smiles", "context": "n"} if molecules else {"tokenizer": small}
    counts = tokenloom.check(source, reply="chosen", audio_tag="<s>", **options).summary
    assert counts["records"] - counts["rejected"] - counts["filtered"] == counts["examples"]


@pytest.mark.once
@pytest.mark.parametrize("name", FILES)
@pytest.mark.slow
def test_files(tmp_path, small, name):
    def attempt(data):
        (tmp_path / name).write_bytes(data)
        adds_up(tmp_path / name, small, b"smiles" in FILES[name])

    survives(with_other_bytes, FILES[name], attempt)
    survives(with_a_flipped_bit, FILES[name], attempt)


@pytest.mark.parametrize(
    "row",
    [row if "audio" in str(row) else pytest.param(row, marks=pytest.mark.once) for row in ROWS],
)
@pytest.mark.slow
def test_dialects(small, row):
    if "audio" in str(row):
        pytest.importorskip("soundfile")
    survives(
        with_other_values, row, lambda changed: adds_up([row, changed], small, "smiles" in row)
    )


@pytest.mark.parametrize(
    "row",
    [
        {
            "prompt": chat("a")["messages"],
            "chosen": "b",
            "rejected": chat("c", "d")["messages"],
            "margin": 1,
        },
        {"chosen": "Human: a\n\nAssistant: b", "rejected": "Human: a\n\nAssistant: c"},
        {"instruction": "a", "chosen": "b", "rejected": {"from": "gpt", "value": "c"}},
        chat("a", "b", rejected_response="c"),
        chat("a", "b", label=False),
        {
            "input": chat("a"),
            "preferred_output": chat("b", "c")["messages"][1:],
            "non_preferred_output": "d",
        },
        {
            "input_ids": [5, 6],
            "labels": [-100, 6],
            "weights": [0, 2],
            "attention_mask": [1, 1],
            "position_ids": [0, 1],
        },
        {
            "prompt_ids": [5],
            "completion_ids": [6, 7],
            "env_mask": [1, 0],
            "advantages": 2,
            "logprobs": [-1, 0],
        },
    ],
)
@pytest.mark.slow
@pytest.mark.once
def test_preferences_and_ids(small, tmp_path, row):
    def attempt(changed):
        store = tokenloom.build(
            [row, changed], tokenizer=small, out=tmp_path / "a", on_error="skip"
        )
        assert 2 - store.summary["rejected"] == len(store.group_offsets) - 1

    survives(with_other_values, row, attempt)


def test_patterns():
    survives(
        with_other_bytes,
        b"a_{00..12}_OP_x,y_CL_[1..3]",
        lambda text: expand(text.decode("latin-1")),
    )


@pytest.mark.once
@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("change", [with_other_values, with_other_bytes])
@pytest.mark.slow
def test_recipes(tmp_path, small, recipe, change, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    shutil.copytree(small, tmp_path / "T")
    write_lines(tmp_path / "a.jsonl", [chat("a", "b")] * 3)

    def attempt(content):
        (tmp_path / "r.yaml").write_bytes(
            content if isinstance(content, bytes) else yaml.dump(content).encode()
        )
        next(iter(tokenloom.from_recipe(tmp_path / "r.yaml")))

    survives(change, recipe if change is with_other_values else yaml.dump(recipe).encode(), attempt)


@pytest.mark.parametrize("kind", ["store", "run"])
def test_manifests(tmp_path, kind):
    folder = shutil.copytree(ROOT / "tests/released/v1" / kind, tmp_path / kind)

    def attempt(content):
        (folder / "manifest.json").write_text(json.dumps(content))
        if kind == "run":
            return tokenloom.open_run(folder).report
        store = tokenloom.open(folder)
        return (
            list(store),
            store.report,
            store.tokenizer,
            list(tokenloom.Loader(store, 512)),
            tokenloom.verify(store),
        )

    survives(with_other_values, json.loads((folder / "manifest.json").read_text()), attempt)
