"""Run the benchmarks, and print a table. `make bench` calls this."""

import argparse
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import tokenloom
from bench import (
    chat,
    curation,
    engines,
    explorer,
    files,
    loader,
    molecules,
    preference,
    ranks,
    scale,
    scoring,
    speech,
    text,
    training,
)
from bench.common import Bench
from bench.public_data import MissingData

SUITES = {
    **{name: [partial(engines.templated, name)] for name in engines.TARGETS},
    "mistral": [partial(engines.mistral, name) for name in ("mistral:tekken", "mistral:v3")],
    "start": [engines.three_records],
    "agents": [engines.agents],
    "chat": [chat.chat],
    "tools": [chat.tools],
    "text": [text.text],
    "files": [files.files],
    "scale": [scale.scale],
    "select": [curation.comparing, curation.growth],
    "where": [curation.filtering],
    "loader": [loader.loader],
    "ranks": [ranks.ranks],
    "training": [training.agents, training.tools],
    "preference": [preference.preparing, preference.training],
    "score": [scoring.score],
    "speech": [speech.speech],
    "molecules": [molecules.molecules],
    "explorer": [explorer.explorer],
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; all by default")
parser.add_argument("--data", type=Path, required=True, help="the folder of public files")
parser.add_argument("--core", type=Path, required=True, help="the core install's command")
arguments = parser.parse_args()
if unknown := set(arguments.suites) - SUITES.keys():
    parser.error(f"There is no suite {min(unknown)}. Choose from: {', '.join(SUITES)}.")

warnings.simplefilter("ignore", tokenloom.TokenloomWarning)
installs = {
    "core": arguments.core,
    "with transformers": Path(sys.executable).with_name("tokenloom"),
}
skipped = []
with tempfile.TemporaryDirectory() as work:
    bench = Bench(arguments.data, Path(work), installs)
    for name in arguments.suites or SUITES:
        for measure in SUITES[name]:
            try:
                measure(bench)
            except MissingData as reason:
                skipped.append(f"Some of the suite {name} was not measured: {reason}")
print(bench.table(), *skipped, sep="\n\n")
