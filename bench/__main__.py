"""Run the benchmarks, and print a table. `make bench` calls this."""

import argparse
import sys
import tempfile
import warnings
from pathlib import Path

import tokenloom
from bench import (
    chat,
    explorer,
    loader,
    molecules,
    preference,
    scale,
    scoring,
    speech,
    text,
    training,
)
from bench.common import Bench

SUITES = {
    "chat": chat.chat,
    "tools": chat.tools,
    "text": text.text,
    "scale": scale.scale,
    "loader": loader.loader,
    "training": training.training,
    "preference": preference.preference,
    "score": scoring.score,
    "speech": speech.speech,
    "molecules": molecules.molecules,
    "explorer": explorer.explorer,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; all by default")
parser.add_argument("--shared", type=Path, required=True, help="holds chat-corpus and data/")
parser.add_argument("--core", type=Path, required=True, help="the core install's command")
arguments = parser.parse_args()
if not (arguments.shared / "chat-corpus").exists():
    parser.error(f"{arguments.shared} has no chat-corpus. See docs/benchmarks.md.")

warnings.simplefilter("ignore", tokenloom.TokenloomWarning)
installs = {
    "core": arguments.core,
    "with transformers": Path(sys.executable).with_name("tokenloom"),
}
with tempfile.TemporaryDirectory() as work:
    bench = Bench(arguments.shared, Path(work), installs)
    for name in arguments.suites or SUITES:
        SUITES[name](bench)
print(bench.table())
