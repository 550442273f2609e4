"""Pacing of writes, against a client that answers from a script."""

import json

import anyio
import pytest
from world import JOB

from muster.cluster.response import NOT_SENT, Response
from muster.controllers.dispatch import outbox as pacing
from muster.controllers.dispatch.jobs import Key
from muster.controllers.dispatch.writes import Write

pytestmark = pytest.mark.anyio

KEY = Key(JOB, "team", "j")
OFFER = Write("offer", "POST", "/jobs", "", {})
STATUS = Write("status", "PATCH", "/jobs/j/status", "", {}, "1")
WITHDRAW = Write("withdraw", "PATCH", "/jobs/j", "", {}, "1")


def answer(status, version="2"):
    body = {"message": "why", "metadata": {"resourceVersion": version}}
    return Response(status, json.dumps(body).encode())


class Cluster:
    server = "https://127.0.0.1"

    def __init__(self, planned, answers):
        self.planned, self.answers, self.sent, self.is_leading = planned, answers, [], True
        self.outbox = pacing.Outbox(
            self, lambda: self.is_leading, lambda key: self.planned, lambda *_: None, lambda _: None
        )

    async def send(self, method, path, body, content_type, may_send):
        if not may_send():
            return NOT_SENT
        self.sent.append(path)
        return self.answers.pop(0)

    async def look(self, times=3):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self.outbox.run)
            for _ in range(times):
                self.outbox.stir(KEY)
                await anyio.wait_all_tasks_blocked()
            tasks.cancel_scope.cancel()
        return self.sent


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    class Clock:
        now = 0.0

        def monotonic(self):
            return self.now

        time = monotonic

    monkeypatch.setattr(pacing, "time", Clock())
    return pacing.time


@pytest.mark.parametrize("status", [200, 409, 0, 500])
async def test_a_write_that_may_have_changed_the_job_holds_back_the_next(status):
    cluster = Cluster([STATUS, WITHDRAW], [answer(status)])
    assert await cluster.look() == [STATUS.path]


@pytest.mark.parametrize("first", [answer(422), answer(200, version="1")])
async def test_a_write_that_is_refused_or_changes_nothing_is_passed_over(first):
    cluster = Cluster([STATUS, WITHDRAW], [first, answer(200)])
    assert await cluster.look(times=1) == [STATUS.path, WITHDRAW.path]


async def test_a_status_that_the_server_drops_is_not_sent_again(clock):
    cluster = Cluster([STATUS], [answer(200, version="1")])
    await cluster.look()
    clock.now += 3600
    assert await cluster.look() == [STATUS.path]


async def test_a_kind_without_the_subresource_gets_its_status_on_the_object():
    assert await Cluster([STATUS], [answer(404), answer(200)]).look() == [STATUS.path, "/jobs/j"]


async def test_a_refusal_is_tried_ever_more_seldom_and_forgotten_when_it_no_longer_matters(clock):
    cluster = Cluster([OFFER], [answer(409)] * 3)
    tries = []
    for clock.now in (0, 1, 2, 3):
        tries.append(len(await cluster.look()))
    assert tries == [1, 2, 2, 3]
    assert "a namesake" in cluster.outbox.complaint(KEY)
    assert cluster.outbox.failing_since(KEY) == {"offer": 0}
    cluster.planned = []
    await cluster.look()
    assert cluster.outbox.complaint(KEY) is None


async def test_nothing_is_sent_without_the_lease():
    cluster = Cluster([OFFER], [])
    cluster.is_leading = False
    assert await cluster.look() == []
