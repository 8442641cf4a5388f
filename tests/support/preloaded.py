"""Scripts in processes of their own, forked from one that has imported torch and transformers.

Those imports take longer than most scripts do. tokenloom is not among them, so it starts afresh.
"""

import multiprocessing
import os
import runpy
import sys
import tempfile
from pathlib import Path

from tests.support import on_loopback

_FORKING = multiprocessing.get_context("forkserver")
_FORKING.set_forkserver_preload(
    [__name__, "torch.distributed.run", "transformers.trainer", "transformers.modeling_layers"]
)


def run(script, *arguments):
    """What the script printed. It must succeed."""
    return _output_of(_as_main, [script, *arguments], dict(os.environ))


def torchrun(processes, script, *arguments):
    """The same, in ranks that torchrun forks."""
    flags, environment = on_loopback(processes)
    command = *flags, "--start-method=fork", "--run-path", script, *arguments
    return _output_of(_launch, command, environment)


def _as_main(command):
    sys.argv = command
    runpy.run_path(command[0], run_name="__main__")


def _launch(command):
    import torch
    from torch.distributed.run import main

    torch.set_num_threads(1)  # torchrun asks for this by a variable that torch has already read.
    _keep_process_groups(torch.distributed)
    main(command)


def _keep_process_groups(distributed):
    """A forked rank drops its script's objects as that returns, while gloo's threads still run.

    If DDP is then the group's last holder, torch waits for those threads with the GIL that they
    need. So the group is kept until the process is gone.
    """
    destroy, kept = distributed.destroy_process_group, []

    def keep_and_destroy(*group):
        kept.append(distributed.group.WORLD)
        destroy(*group)

    distributed.destroy_process_group = keep_and_destroy


def _output_of(function, command, environment):
    with tempfile.TemporaryDirectory() as folder:
        out, errors = Path(folder, "out"), Path(folder, "errors")
        given = function, list(map(str, command)), environment, out, errors
        process = _FORKING.Process(target=_redirected, args=given)
        process.start()
        try:
            process.join()
        finally:
            process.terminate()  # If the test timed out.
        assert process.exitcode == 0, errors.read_text("utf-8")
        return out.read_text("utf-8")


def _redirected(function, command, environment, out, errors):
    os.environ.clear()
    os.environ.update(environment)
    for stream, path in (sys.stdout, out), (sys.stderr, errors):
        with path.open("a") as file:
            os.dup2(file.fileno(), stream.fileno())
    function(command)
