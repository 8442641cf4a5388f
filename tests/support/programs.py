"""Finding system programs, and waiting for servers."""

import contextlib
import os
import shutil
import socket
import time

import pytest

from tests.support import ROOT


def program(*names):
    """The path of a system program. Without it a test skips, or in CI fails."""
    path = os.pathsep.join([os.environ["PATH"], str(ROOT / ".programs" / "bin")])
    if not (found := next(filter(None, (shutil.which(name, path=path) for name in names)), None)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not installed")
    return found


def free_ports(count):
    """They are held together, or the system might give one twice."""
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


def wait_for_port(port, process, seconds=90):
    deadline = time.monotonic() + seconds
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
            return
        time.sleep(0.05)
    raise AssertionError(f"{process.args} did not listen on port {port}")
