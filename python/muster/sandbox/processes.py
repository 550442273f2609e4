"""Child processes that cannot outlive their parent."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

from muster.sandbox import SandboxError
from muster.sandbox.binaries import cache_folder
from muster.sandbox.forked import Forked
from muster.sandbox.polling import wait_for

T = TypeVar("T")

# Leads the children's process group. Its standard input closes however the parent ends, SIGKILL
# included. The group then dies, all but a copy that has left it to remove the folder afterwards.
_WARDEN = """
import os, shutil, signal, sys, time
sys.stdin.read()
group = os.getpgrp()
if os.fork():
    signal.pause()
os.setsid()
os.killpg(group, signal.SIGKILL)
for _ in range(50):
    shutil.rmtree(sys.argv[1], ignore_errors=True)
    if not os.path.exists(sys.argv[1]):
        break
    time.sleep(0.1)
"""


class Process:
    """A child whose output goes to a file. As a context manager, it is killed on leaving."""

    def __init__(
        self, name: str, launch: Callable[[], subprocess.Popen[bytes] | Forked], log: Path
    ) -> None:
        self.name = name
        self._launch = launch
        self._child = launch()
        self._log = log

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def returncode(self) -> int | None:
        return self._child.poll()

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def check(self) -> None:
        """Raise, quoting the log, if the process has ended."""
        if self.returncode is not None:
            tail = "\n".join(self.log().splitlines()[-15:])
            raise SandboxError(f"{self.name} ended with status {self.returncode}:\n{tail}")

    def wait_for(self, probe: Callable[[], T | None], what: str, timeout: float = 60) -> T:
        """Poll for something that this process brings about, and give up at once if it ends."""

        def probe_while_alive() -> T | None:
            self.check()
            return probe()

        return wait_for(probe_while_alive, what, timeout)

    def stop(self, timeout: float = 30, by: signal.Signals = signal.SIGTERM) -> int:
        """Ask it to end and return the exit status, which is -9 if it had to be killed."""
        self._child.send_signal(by)
        try:
            return self._child.wait(timeout)
        except subprocess.TimeoutExpired:
            return self.kill()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Meanwhile it answers nothing and closes no connection, like a machine that is cut off."""
        self._child.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._child.send_signal(signal.SIGCONT)

    def kill(self) -> int:
        self._child.kill()
        return self._child.wait()

    def restart(self) -> None:
        """Kill it if it still runs, and run the same command again. The log goes on."""
        self.kill()
        self._child = self._launch()


class ProcessGroup:
    """Children and a private scratch folder, all gone after `close` or the parent's death.

    The group is not the terminal's, so Ctrl-C reaches only the parent, which ends them in order.
    """

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="muster-sandbox-"))
        self._children: list[Process] = []
        self._warden = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _WARDEN, self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,  # so that `close` waits for the copy too
            stderr=subprocess.DEVNULL,
            process_group=0,
        )

    @property
    def id(self) -> int:
        return self._warden.pid

    def start(self, name: str, command: Sequence[str | Path]) -> Process:
        log = self._next_log(name)

        def launch() -> subprocess.Popen[bytes]:
            with log.open("ab") as output:
                return subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=subprocess.STDOUT,
                    process_group=self.id,
                    env=_with_bytecode(loopback_environment()),
                )

        self._children.append(Process(name, launch, log))
        return self._children[-1]

    def fork_muster(self, arguments: Sequence[str | Path]) -> Process:
        log = self._next_log("muster")
        launch = partial(Forked, arguments, log, self.id, loopback_environment())
        self._children.append(Process("muster", launch, log))
        return self._children[-1]

    def close(self) -> None:
        # Nothing here is worth a graceful stop, and the API server's can take a minute.
        for child in reversed(self._children):
            child.kill()
        self._warden.communicate()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _next_log(self, name: str) -> Path:
        return self.folder / f"{len(self._children)}-{name}.log"


def loopback_environment() -> dict[str, str]:
    """The environment, less whatever could point a child at a proxy or at a real cluster."""
    return {
        name: value
        for name, value in os.environ.items()
        if not name.upper().endswith("_PROXY") and not name.startswith(("KUBE", "HELM_", "ETCD"))
    }


def _with_bytecode(environment: dict[str, str]) -> dict[str, str]:
    """Where bytecode may not be written beside the sources, keep it in the cache folder.

    Compiling every import on each start takes seconds, which an installed Muster never spends.
    """
    if environment.pop("PYTHONDONTWRITEBYTECODE", None):
        environment["PYTHONPYCACHEPREFIX"] = str(cache_folder() / "bytecode")
    return environment
