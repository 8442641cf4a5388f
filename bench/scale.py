"""How a build grows with its input, and what a rebuild costs."""

import os
import shutil
import statistics

import tokenloom
from bench.common import RUNS, SMOLLM2, Bench, output_of, run, watch

# The command, and then the processor time of its own process and of its workers.
_COUNTING = """
import atexit, os
from tokenloom.cli import main
atexit.register(lambda: print(sum(os.times()[:2]), sum(os.times()[2:4])))
main()
"""


def scale(bench: Bench) -> None:
    out, flags = bench.work / "scale.store", ("--tokenizer", SMOLLM2)
    seconds, peaks = {}, {}
    for megabytes in (200, 2000):
        command = bench.installs["core"], "build", bench.corpus(megabytes), *flags, "--out", out
        shutil.rmtree(out, ignore_errors=True)
        peaks[megabytes] = watch(*command)[1]
        seconds[megabytes] = bench.build_once("core", bench.corpus(megabytes), out, *flags)
    shutil.rmtree(out)
    counted = output_of(command[0].with_name("python"), "-c", _COUNTING, *command[1:])
    driver, workers = map(float, counted.split()[-2:])
    store = tokenloom.open(out)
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
    bench.report(
        "Processor time for a GB of chat", f"{(driver + workers) / 2:.0f} s", "", "", "", True
    )
    bench.at_most("… the driver's share of it", 100 * driver / (driver + workers), "%", 5)
    shutil.rmtree(out)
