"""`--executor ray` with no cluster. A hook stops, and notes, any try to leave this machine."""

import os
import tempfile

import pytest

from tests.support import python, write_lines
from tests.support.stores import contents, conversations

pytest.importorskip("ray")
# With the other test of Ray, whose cluster this one would otherwise find and use.
pytestmark = [pytest.mark.xdist_group("s3"), pytest.mark.slow]

HOOK = """
import os, sys

def stay_here(event, arguments):
    host = None
    if event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event == "socket.getaddrinfo":
        host = arguments[0]
    if host not in (None, "", "127.0.0.1", "::1", "localhost"):
        with open({log!r}, "a") as log:
            print("tried", host, file=log)
        raise OSError("This test stays on this machine.")

sys.addaudithook(stay_here)
with open({log!r}, "a") as log:
    print("watching", *sys.orig_argv[:3], file=log)
"""
PROGRAM = """
import os, sys, tokenloom
source, tokenizer, out = sys.argv[1:]
home = os.environ.get("HOME")
tokenloom.build(source, tokenizer=tokenizer, out=out, executor="ray", shard_bytes=2000)
assert os.environ.get("HOME") == home and not sys.modules["ray"].is_initialized()
assert "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER" not in os.environ
"""


def test_it_builds_the_same_bytes_and_contacts_nothing_outside(build, small, tmp_path):
    source, log = write_lines(tmp_path / "a.jsonl", conversations(100)), tmp_path / "log"
    write_lines(tmp_path / "hook/sitecustomize.py", [HOOK.format(log=str(log))])
    kept = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(prefix="ray") as work:
        environment = kept | {"PYTHONPATH": str(tmp_path / "hook"), "RAY_TMPDIR": work}
        done = python("-c", PROGRAM, source, small, tmp_path / "out", env=environment)
    assert done.returncode == 0, done.stderr
    assert contents(tmp_path / "out") == contents(build(source, shard_bytes=2000).path)
    # The dashboard's process is the one that would ask the clouds.
    assert "dashboard" in log.read_text()
    assert [line for line in log.read_text().splitlines() if line.startswith("tried")] == []
