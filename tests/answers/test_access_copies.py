"""The forked copy in which a question is answered, and the turns that askers take."""

import os
import signal
import socket
import time

import anyio
import pytest
from prometheus_client import REGISTRY

from muster.answers import turns
from muster.answers.copying import Crashed, Outgrown, in_copy
from muster.answers.turns import Busy, Turns
from muster.cluster.failures import Unanswerable

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio", {"use_uvloop": True}


async def test_a_copy_spoils_only_itself_holds_no_socket_and_is_counted():
    state = [b"x"]
    before = REGISTRY.get_sample_value("muster_query_cpu_seconds_total")
    assert await in_copy(lambda: state.pop() * 3_000_000, 60) == b"x" * 3_000_000
    assert state == [b"x"]
    assert REGISTRY.get_sample_value("muster_query_cpu_seconds_total") > before

    with socket.socket() as inherited, pytest.raises(Crashed, match="Bad file descriptor"):
        await in_copy(lambda: bytes(inherited.getsockname()[1]), 60)


async def test_a_panic_or_a_signal_ends_only_the_copy():
    def panic():
        raise BaseException("broken invariant")

    with pytest.raises(Crashed, match="broken invariant"):
        await in_copy(panic, 60)
    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGUSR1) as heard:
        with pytest.raises(Crashed, match="Terminated"):
            await in_copy(lambda: signal.raise_signal(signal.SIGTERM), 60)
        signal.raise_signal(signal.SIGUSR1)
        assert await anext(heard) == signal.SIGUSR1


async def test_a_copy_cannot_take_the_memory_that_its_parent_needs():
    assert await in_copy(lambda: bytes(1 << 20), 60, room=16 << 20)
    with pytest.raises(Outgrown, match="ask about less"):
        await in_copy(lambda: bytes(4 << 30)[:1], 60, room=16 << 20)


async def test_a_copy_is_gone_after_its_deadline_or_a_cancellation(monkeypatch):
    pids, fork = [], os.fork
    monkeypatch.setattr(os, "fork", lambda: pids.append(fork()) or pids[-1])
    with pytest.raises(Unanswerable, match="gave up"):
        await in_copy(lambda: time.sleep(600), 0.02)
    with anyio.move_on_after(0.02):
        await in_copy(lambda: time.sleep(600), 600)
    assert len(pids) == 2
    for pid in pids:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


async def test_one_users_questions_wait_for_each_other_and_keep_nobody_else_waiting(monkeypatch):
    monkeypatch.setattr(turns, "MOST_IN_ALL", turns.MOST_OF_A_USER + 1)
    line, served, done = Turns(), [], anyio.Event()

    async def ask(user):
        async with line.of(user):
            served.append(user)
            await done.wait()

    async with anyio.create_task_group() as tasks:
        for user in ["eager"] * turns.MOST_OF_A_USER + ["other"]:
            tasks.start_soon(ask, user)
        await anyio.wait_all_tasks_blocked()
        assert served == ["eager", "other"]
        with pytest.raises(Busy, match="of yours"):
            await ask("eager")
        with pytest.raises(Busy, match="waiting"):
            await ask("third")
        done.set()
    await ask("third")
    assert served.count("eager") == turns.MOST_OF_A_USER
