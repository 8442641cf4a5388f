"""Helpers for the tests. Nothing here computes an expected value with the code under test."""

import itertools
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2 = "openai-community/gpt2"


def real_data(name):
    path = Path(os.environ.get("TOKENLOOM_DATA", ROOT.parent / "shared" / "data")) / name
    if not path.exists():
        pytest.skip(f"{name} is not in the folder of real data; set TOKENLOOM_DATA")
    return path


def system(content):
    return {"role": "system", "content": content}


def user(content):
    return {"role": "user", "content": content}


def assistant(content="", **more):
    return {"role": "assistant", "content": content, **more}


def result(content, **more):
    return {"role": "tool", "content": content, **more}


def call(name, id=None, **arguments):
    made = {"type": "function", "function": {"name": name, "arguments": arguments}}
    return {"id": id, **made} if id else made


def tool(name, *required):
    properties = {key: {"type": "string", "description": f"The {key}."} for key in required}
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    function = {"name": name, "description": f"Does {name}.", "parameters": parameters}
    return {"type": "function", "function": function}


def chat(*messages, **more):
    """A record. Bare strings are the user's and the assistant's in turn."""
    speakers = itertools.cycle((user, assistant))
    return {"messages": [next(speakers)(m) if isinstance(m, str) else m for m in messages], **more}


def write_lines(path, rows):
    lines = (row if isinstance(row, str) else json.dumps(row, ensure_ascii=False) for row in rows)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(line + "\n" for line in lines), "utf-8")
    return path


def codes(findings):
    return [finding.code for finding in findings]


def tokens(store):
    """Every example's ids and labels, as lists."""
    return [(each["input_ids"].tolist(), each["labels"].tolist()) for each in store]


def marked(store):
    """Every example's text, with what is labelled between ⟦ and ⟧."""
    texts = []
    for ids, labels in tokens(store):
        runs = itertools.groupby(zip(ids, labels, strict=True), lambda token: token[1] != -100)
        parts = ((on, store.tokenizer.decode([number for number, _ in run])) for on, run in runs)
        texts.append("".join(f"⟦{text}⟧" if on else text for on, text in parts))
    return texts


def python(*arguments, **options):
    """Run this interpreter, and return the finished process."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=600, **options)


def on_loopback(processes):
    """The flags and the environment with which torchrun's ranks meet on 127.0.0.1."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = "--master-addr=127.0.0.1", f"--master-port={port}", f"--nproc-per-node={processes}"
    return flags, os.environ | {"GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1]}


def torchrun(processes, *arguments, **options):
    """As `python`, in several processes."""
    flags, environment = on_loopback(processes)
    return python("-m", "torch.distributed.run", *flags, *arguments, env=environment, **options)
