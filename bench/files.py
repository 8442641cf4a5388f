"""Many small files, beside the same records in one."""

import shutil
import statistics
from pathlib import Path

from bench.common import RUNS, SMOLLM2, Bench, watch

_FILE_BYTES = 5000
_FLAGS = "--tokenizer", SMOLLM2


def files(bench: Bench) -> None:
    out, one = bench.work / "files.store", bench.work / "one.jsonl"
    few, many = _write_files(bench, 20_000), _write_files(bench, 200_000)
    one.write_bytes(b"".join(path.read_bytes() for path in sorted(few.rglob("*.jsonl"))))
    rounds = [
        [bench.build_once("core", source, out, *_FLAGS) for source in (one, few, many)]
        for _ in range(RUNS)
    ]
    single, fewer, more = map(statistics.median, zip(*rounds, strict=True))
    for name, ours, peer, most in (
        ("Build 20,000 files of 5 kB, against their records in one", fewer, single, 2),
        ("Build 200,000, against those 20,000", more, fewer, 11),
    ):
        figures = f"{ours:.1f} s", f"{peer:.1f} s", f"{ours / peer:.2f}×"
        bench.report(name, *figures, f"≤ {most}×", ours <= most * peer)
    shutil.rmtree(out)
    peak = watch(bench.installs["core"], "build", many, "--out", out, *_FLAGS)[1]
    bench.at_most("… its memory, all processes", peak, " MB", 1000)
    for folder in (few, many, out):
        shutil.rmtree(folder)


def _write_files(bench: Bench, count: int) -> Path:
    """Each ends with the line that brings the mean size up to `_FILE_BYTES`."""
    folder = bench.work / f"files-{count}"
    with bench.corpus(2000).open("rb") as lines:
        for number in range(count):
            path = folder / f"{number // 1000:03}" / f"{number:06}.jsonl"
            path.parent.mkdir(parents=True, exist_ok=True)
            missing = (number + 1) * _FILE_BYTES - lines.tell()
            path.write_bytes(b"".join(lines.readlines(max(missing, 1))))
    return folder
