"""Kills builds at random moments, and checks what each leaves. Run by `test_crashes.py`.

It forks each build from a process that has done its imports, so that the moments fall in the work.
"""

import collections
import json
import os
import random
import shutil
import signal
import sys
import time
from pathlib import Path

import tokenloom
from tests.support import tokens, write_lines
from tests.support.stores import contents, conversations

tokenizer, work = sys.argv[1], Path(sys.argv[2])
source, out, rng = work / "in", work / "out", random.Random(0)
write_lines(source / "b.jsonl", conversations(40))


def build(version, to, workers=1):
    write_lines(source / "a.jsonl", conversations(20 + 10 * version, seed=version))
    return tokenloom.build(source, tokenizer=tokenizer, out=to, shard_bytes=500, workers=workers)


def build_and_kill(version, workers, seconds):
    start = time.monotonic()
    if not (child := os.fork()):
        os.setpgid(0, 0)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        build(version, out, workers)
        os._exit(0)
    while time.monotonic() - start < seconds:
        if os.waitpid(child, os.WNOHANG)[0]:
            return time.monotonic() - start
        time.sleep(0.0005)
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    return None


references = [build(version, work / f"reference-{version}") for version in (0, 1)]
examples = [tokens(store) for store in references]
usual = {workers: build_and_kill(workers - 1, workers, 60) for workers in (1, 2)}
seen, version = collections.Counter(), 1
while seen.total() < 50:
    if from_nothing := rng.random() < 0.3:
        shutil.rmtree(out)
    workers, version = rng.choice([1, 1, 2]), 1 - version
    if build_and_kill(version, workers, rng.uniform(0, usual[workers])) is None:
        try:
            found = tokens(tokenloom.open(out))
        except tokenloom.DataError:
            assert from_nothing
            seen["none"] += 1
        else:
            tokenloom.verify(out)
            assert found == examples[version] or (
                found == examples[1 - version] and not from_nothing
            )
            seen["new" if found == examples[version] else "old"] += 1
        if workers > 1:
            time.sleep(0.3)  # For its workers to find that they are orphans.
    build(version, out)
    assert contents(out) == contents(references[version].path)
print(json.dumps(seen))
