"""How a build grows with its input, and what a rebuild costs."""

import os
import resource
import shutil
import statistics

import tokenloom
from bench.common import RUNS, SMOLLM2, Bench, run, watch


def scale(bench: Bench) -> None:
    out, flags = bench.work / "scale.store", ("--tokenizer", SMOLLM2)
    seconds, peaks = {}, {}
    for megabytes in (200, 2000):
        command = bench.installs["core"], "build", bench.corpus(megabytes), *flags, "--out", out
        shutil.rmtree(out, ignore_errors=True)
        peaks[megabytes] = watch(*command)[1]
        before = _processor_seconds()
        seconds[megabytes] = bench.build_once("core", bench.corpus(megabytes), out, *flags)
    cost, store = (_processor_seconds() - before) / 2, tokenloom.open(out)
    again = statistics.median(run(*command) for _ in range(RUNS))

    for name, figures, unit, most in ("Time", seconds, "s", 11), ("Memory", peaks, "MB", 1.2):
        growth = figures[2000] / figures[200]
        both = " and ".join(f"{value:,.{unit == 's':d}f} {unit}" for value in figures.values())
        bench.report(
            f"{name} to build 200 MB and 2 GB",
            both,
            "",
            f"{growth:.2f}×",
            f"≤ {most}×",
            growth <= most,
        )
    share = again / seconds[2000]
    bench.report(
        "Rebuild those 2 GB, nothing changed",
        f"{again:.1f} s",
        "",
        f"{share:.3f}×",
        "≤ 0.1×",
        share <= 0.1,
    )
    size = sum(shard.bytes for shard in store.manifest.shards) / 2e9
    made = f"{store.summary['tokens'] / 2e6:,.0f} M tokens, {len(store) / 2e6:.2f} M examples"
    print(f"A GB on {os.cpu_count()} cores gives {made}, and {size:.2f} GB of shards.")
    bench.report("Processor time for a GB of chat", f"{cost:.0f} s", "", "", "", True)
    shutil.rmtree(out)


def _processor_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime
