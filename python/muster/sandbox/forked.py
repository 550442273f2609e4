"""Runs the `muster` command in a fork of a process that has imported it already.

The imports take a second of CPU, and the end-to-end tests start Muster well over a hundred times.
"""

import importlib
import multiprocessing
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

_COMMAND = "muster.cli"
_LOADED_ON_RUNNING = (
    "muster.controllers.key_pair",
    "muster.cli.scheduler",
    "anyio._backends._asyncio",
    "uvloop",
)
_FORKS = multiprocessing.get_context("forkserver")


class Forked:
    """Stands in for a `subprocess.Popen` of the command."""

    def __init__(
        self, arguments: Sequence[str | Path], log: Path, group: int, environment: Mapping[str, str]
    ) -> None:
        _FORKS.set_forkserver_preload([__name__, _COMMAND, *_LOADED_ON_RUNNING])
        log.touch()
        self._child = _FORKS.Process(target=_run, args=(arguments, log, group, environment))
        self._child.start()
        assert self._child.pid
        self.pid = self._child.pid

    def poll(self) -> int | None:
        return self._child.exitcode

    def wait(self, timeout: float | None = None) -> int:
        self._child.join(timeout)
        if self._child.exitcode is None:
            raise subprocess.TimeoutExpired("muster", timeout or 0)
        return self._child.exitcode

    def send_signal(self, sig: int) -> None:
        if self.poll() is None:
            os.kill(self.pid, sig)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)


def _run(
    arguments: Sequence[str | Path], log: Path, group: int, environment: Mapping[str, str]
) -> None:
    os.setpgid(0, group)
    os.environ.clear()
    os.environ.update(environment)
    with log.open("ab") as output:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(output.fileno(), stream.fileno())
    sys.argv = ["muster", *map(str, arguments)]
    importlib.import_module(_COMMAND).main()
