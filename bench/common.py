"""What the benchmarks share: input files, timing, and the table of results."""

import contextlib
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from bench.corpus import write_conversations
from bench.public_data import find
from bench.vocabularies import write_tokenizer

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
RUNS = 3


@dataclass
class Bench:
    """`data` has the public files. `installs` are `tokenloom` commands."""

    data: Path
    work: Path
    installs: dict[str, Path]
    rows: list[str] = field(default_factory=list)

    def corpus(self, megabytes: int) -> Path:
        if not (path := self.work / f"chat-{megabytes}.jsonl").exists():
            write_conversations(path, megabytes)
        return path

    def tokenizer(self, name: str) -> Path:
        if not (folder := self.work / name).exists():
            write_tokenizer(name, folder)
        return folder

    def public(self, name: str) -> Path:
        return find(self.data, name)

    def build_once(self, install: str, source: Path, out: Path, *flags: object) -> float:
        """The seconds of the whole command, from an empty folder. The peers have two processes."""
        shutil.rmtree(out, ignore_errors=True)
        os.sync()  # Or the disk would still be busy with the input, or with the last run.
        return run(self.installs[install], "build", source, "--out", out, "--workers", 2, *flags)

    def report(self, name: str, ours: str, peer: str, result: str, target: str, met: bool) -> None:
        verdict = target if met else f"{target}: **missed**"
        self.rows.append(f"| {name} | {ours} | {peer} | {result} | {verdict} |")
        print(self.rows[-1], file=sys.stderr, flush=True)

    def ratio(self, name: str, ours: float, peer: float, unit: str, target: float | None) -> None:
        figures = (f"{value:,.{1 if value >= 10 else 2}f} {unit}" for value in (ours, peer))
        times = f"{ours / peer:.{1 if ours > 2 * peer else 2}f}×"
        self.report(
            name, *figures, times, f"{target:g}×" if target else "", ours / peer >= (target or 0)
        )

    def at_most(self, name: str, ours: float, unit: str, target: float, peer: str = "") -> None:
        self.report(
            name,
            f"{ours:,.{0 if ours >= 100 else 2}f}{unit}",
            peer,
            "",
            f"≤ {target:g}{unit}",
            ours <= target,
        )

    def table(self) -> str:
        heading = ["| Measure | tokenloom | Peer | Ratio | Target |", "|---|---|---|---|---|"]
        return "\n".join(heading + self.rows)


def watch(*command: object) -> tuple[str, float]:
    """A command's output, and the most MB of private memory that it and its workers held."""
    peak = 0
    with psutil.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                held = [each.memory_info() for each in (process, *process.children(recursive=True))]
                peak = max(peak, sum(each.rss - getattr(each, "shared", 0) for each in held))
            time.sleep(0.005)
        output = process.stdout.read()
    if process.returncode:
        sys.exit(f"{command} failed.")
    return output, peak / 1e6


def output_of(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr}")
    return done.stdout


def run(*command: object) -> float:
    """The seconds that a command takes."""
    start = time.perf_counter()
    output_of(*command)
    return time.perf_counter() - start
