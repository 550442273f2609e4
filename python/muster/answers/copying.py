"""Does work in a forked copy of this process, which may spoil all that it holds.

The copy shares memory with its parent until either writes, so the parent pauses only for the fork.
Every call of an engine is made on the event loop's thread, so none is under way at that moment.
"""

import asyncio
import gc
import math
import os
import resource
import signal
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import anyio
from prometheus_client import Counter

from muster.cluster.failures import Unanswerable

CPU = Counter(
    "muster_query_cpu_seconds_total",
    "CPU time of the forked copies that answer questions, which process_cpu_seconds_total leaves"
    " out",
)

_NICENESS = 10
_OUT_OF_MEMORY = 2


class Crashed(Unanswerable):
    """The message may name anything that the engine knows, so it is not for every asker."""


class Outgrown(Unanswerable):
    """The copy wanted more memory than it may have."""


async def in_copy(work: Callable[[], bytes], seconds: float, room: int | None = None) -> bytes:
    """Raises `Unanswerable`. However this ends, the copy is gone.

    It may grow by `room` bytes, or by half of what its parent has in memory if that is more.
    """
    try:
        pid, pipe = _fork(work, seconds, room)
    except OSError as error:
        raise Unanswerable(f"cannot start a process to answer in: {error.strerror}") from error
    output = None
    try:
        with anyio.move_on_after(seconds):
            output = await _read_to_end(pipe)
    finally:
        os.close(pipe)
        if output is None:
            os.kill(pid, signal.SIGKILL)
        # Freeing a large copy takes a while. No cancellation, aiohttp's included, may skip this.
        reaping = asyncio.get_running_loop().run_in_executor(None, _reap, pid)
        with anyio.CancelScope(shield=True):
            status = await asyncio.shield(reaping)
    if output is None or status == -signal.SIGALRM:
        raise Unanswerable(f"gave up on the answer after {seconds:g} s; ask about less")
    # Rust aborts when it is refused memory.
    if room and status in (_OUT_OF_MEMORY, -signal.SIGABRT):
        raise Outgrown("the question takes more memory than it can spare; ask about less")
    if status:
        cause = output.decode(errors="replace") if status > 0 else signal.strsignal(-status)
        raise Crashed(f"the process that was answering failed: {cause}")
    return output


def _fork(work: Callable[[], bytes], seconds: float, room: int | None) -> tuple[int, int]:
    reading, writing = os.pipe()
    # Until the copy has let go of the event loop's handlers, its signals would reach the parent.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        with warnings.catch_warnings():
            # It warns of locks that other threads hold. The copy only computes, and has a deadline.
            warnings.simplefilter("ignore", DeprecationWarning)
            pid = os.fork()
        if not pid:
            _be_the_copy(work, writing, seconds, room)
    except OSError:
        os.close(reading)
        raise
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        os.close(writing)
    return pid, reading


def _be_the_copy(
    work: Callable[[], bytes], pipe: int, seconds: float, room: int | None
) -> NoReturn:
    status = 1
    try:
        try:
            _let_go(pipe, seconds)
            if room:
                _limit_memory(room)
            output, outcome = work(), 0
        except MemoryError:
            output, outcome = b"it ran out of memory", _OUT_OF_MEMORY
        except BaseException as error:  # A panic in the engine is not an Exception.
            output, outcome = f"{type(error).__name__}: {error}".encode(errors="replace"), 1
        # Left for the exit to close, so that the end of the pipe means that the status is settled.
        with open(pipe, "wb", closefd=False) as file:
            file.write(output)
        status = outcome
    finally:
        os._exit(status)


def _let_go(pipe: int, seconds: float) -> None:
    # A collection would write to every object's page, and might finalise the parent's sockets.
    gc.disable()
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    # This ends it even if the parent has been killed.
    signal.alarm(math.ceil(seconds))
    for inherited in map(int, os.listdir("/dev/fd")):  # noqa: PTH208
        if inherited != pipe:
            with suppress(OSError):
                os.close(inherited)
    nowhere = os.open(os.devnull, os.O_RDWR)
    for standard in {0, 1, 2} - {pipe}:
        os.dup2(nowhere, standard)
    os.nice(_NICENESS)


def _limit_memory(room: int) -> None:
    """When a container passes its memory limit, all its processes are killed: the parent too."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # There may be no /proc, or a lower limit already.
    with suppress(OSError, ValueError):
        pages = Path("/proc/self/statm").read_text().split()[:2]
        size, resident = (int(each) * resource.getpagesize() for each in pages)
        most = size + max(room, resident // 2)
        resource.setrlimit(resource.RLIMIT_AS, (most, most))


async def _read_to_end(pipe: int) -> bytes:
    chunks: list[bytes] = []
    while not chunks or chunks[-1]:
        await anyio.wait_readable(pipe)
        chunks.append(os.read(pipe, 1 << 20))
    return b"".join(chunks)


def _reap(pid: int) -> int:
    _, status, usage = os.wait4(pid, 0)
    CPU.inc(usage.ru_utime + usage.ru_stime)
    return os.waitstatus_to_exitcode(status)
