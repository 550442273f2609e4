"""Runs simulations side by side in processes, under one progress bar."""

import ctypes
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from typing import TypeAlias, TypeVar

from rich.console import Console
from rich.progress import Progress

from muster.simulator import SimulationError

T = TypeVar("T")
Simulation: TypeAlias = Callable[[Callable[[], None]], T]
"""It can be pickled, and calls its argument for each unit of work that it has done."""

_POLL_SECONDS = 0.1


class _Board:
    """What the processes share. Each count has one writer, so there is no lock."""

    def __init__(self, size: int) -> None:
        self.counts = multiprocessing.RawArray(ctypes.c_int64, size)
        self.is_called_off = multiprocessing.RawValue(ctypes.c_bool, False)
        self.parent = os.getpid()


_board: _Board


def run_all(simulations: Sequence[Simulation[T]], units: int, processes: int | None) -> list[T]:
    """Their results, in order. `units` is their work in all. By default each core has a process."""
    processes = min(processes or os.cpu_count() or 1, len(simulations))
    shown = sys.stderr.isatty()
    with Progress(console=Console(stderr=True), transient=True, disable=not shown) as progress:
        bar = progress.add_task("Simulating", total=units)
        if processes == 1:
            advance = partial(progress.advance, bar) if shown else lambda: None
            return [simulation(advance) for simulation in simulations]
        return _in_processes(simulations, processes, lambda n: progress.update(bar, completed=n))


def _in_processes(
    simulations: Sequence[Simulation[T]], processes: int, show: Callable[[int], None]
) -> list[T]:
    board = _Board(len(simulations))
    # Not forked: the progress bar has a thread.
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _join, (board,))
    try:
        futures = [pool.submit(_run, index, each) for index, each in enumerate(simulations)]
        pending = set(futures)
        while pending:
            ended, pending = wait(pending, _POLL_SECONDS, FIRST_EXCEPTION)
            for future in ended:
                future.result()
            show(sum(board.counts))
        return [future.result() for future in futures]
    except BrokenProcessPool as error:
        raise SimulationError("a process died; if memory is short, lower --processes") from error
    finally:
        board.is_called_off.value = True
        pool.shutdown(cancel_futures=True)


def _join(board: _Board) -> None:
    global _board
    _board = board
    # Ctrl-C reaches every process. The parent answers it, and calls the rest off.
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _run(index: int, simulation: Simulation[T]) -> T:
    def advance() -> None:
        if os.getppid() != _board.parent:
            os._exit(1)
        if _board.is_called_off.value:
            raise SimulationError("called off")
        _board.counts[index] += 1

    return simulation(advance)
