import threading
import time
from contextlib import asynccontextmanager

import anyio
import pytest

from muster.cluster import sender as sending
from muster.cluster.client import JSON
from muster.cluster.response import NO_ANSWER
from muster.cluster.sender import Sender
from muster.objects.manifests import pod
from muster.sandbox.faulty_proxy import answer, held_until, lose_reply

pytestmark = pytest.mark.anyio


def request(number, method, name):
    return number, "test", method, f"/api/v1/namespaces/default/pods/{name}", JSON, b""


@pytest.fixture
def running(api, client, until):
    """Yields a sender, and a function that waits for some replies and gives them by id."""
    api.create(pod("a"))

    @asynccontextmanager
    async def running(may_send=lambda: True):
        announced = []

        async def replies(count):
            await until(lambda: len(announced) >= count)
            announced.clear()
            return {number: (status, body) for number, status, body in sender.take_replies()}

        async with anyio.create_task_group() as tasks:
            sender = Sender(client, tasks, may_send, lambda: announced.append(True))
            yield sender, replies
            tasks.cancel_scope.cancel()

    return running


async def test_bodies_come_back_for_reads_and_failures_only(api, running):
    api.create(pod("b"))
    async with running() as (sender, replies):
        sender.submit(
            [request(1, "GET", "a"), request(2, "DELETE", "b"), request(3, "DELETE", "c")]
        )
        got = await replies(3)
    assert [got[number][0] for number in (1, 2, 3)] == [200, 200, 404]
    assert b'"name":"a"' in got[1][1]
    assert got[2][1] == b""
    assert b"not found" in got[3][1]


async def test_requests_in_flight_take_up_room(running, proxy, until):
    proxy.on("pods/a", held_until(released := threading.Event()))
    async with running() as (sender, replies):
        sender.submit([request(number, "GET", "a") for number in range(5)])
        await until(lambda: len(proxy.seen("pods/a")) == 5)
        assert (sender.room(8), sender.room(2)) == (3, 0)
        released.set()
        await replies(5)
        assert sender.room(8) == 8


async def test_a_429_pauses_all_sending_and_is_sent_again(running, proxy, until):
    proxy.on("pods/a", answer(429, headers={"Retry-After": "2"}), times=1)
    async with running() as (sender, replies):
        sender.submit([request(1, "GET", "a")])
        await until(lambda: sender.room(8) == 0)
        sender.submit([request(2, "GET", "b")])
        got = await replies(2)
    assert (got[1][0], got[2][0]) == (200, 404)
    refused, *later = proxy.seen("pods/")
    assert len(later) == 2
    assert min(seen.at for seen in later) >= refused.at + 2


async def test_an_endless_429_goes_back_to_the_engine(running, proxy, monkeypatch):
    monkeypatch.setattr(sending, "MOST_THROTTLED_TRIES", 2)
    proxy.on("pods/a", answer(429, headers={"Retry-After": "soon"}))
    async with running() as (sender, replies):
        sender.submit([request(1, "GET", "a")])
        assert (await replies(1))[1][0] == 429
    assert len(proxy.seen("pods/a")) == 2


@pytest.mark.parametrize(("refusals", "status"), [(1, 200), (9, 401)])
async def test_a_401_is_sent_again_once(running, proxy, refusals, status):
    proxy.on("pods/a", answer(401), times=refusals)
    async with running() as (sender, replies):
        sender.submit([request(1, "DELETE", "a")])
        assert (await replies(1))[1][0] == status
    assert len(proxy.seen("pods/a")) == 2


@pytest.mark.parametrize("method", ["DELETE", "PUT", "POST", "PATCH"])
async def test_a_write_whose_reply_is_lost_is_not_repeated(running, proxy, method):
    proxy.on("pods/a", lose_reply, times=1)
    async with running() as (sender, replies):
        sender.submit([request(1, method, "a")])
        assert (await replies(1))[1][0] == NO_ANSWER
    assert len(proxy.seen("pods/a")) == 1


@pytest.mark.parametrize("method", ["DELETE", "PUT"])
async def test_aiohttp_does_not_repeat_one_either(client, proxy, method):
    await client.request("GET", "/version")
    proxy.on("pods/a", lose_reply, times=1)
    assert (await client.request(method, request(1, method, "a")[3])).status == NO_ANSWER
    assert len(proxy.seen("pods/a")) == 1


async def test_a_throttled_request_is_dropped_if_the_lease_runs_out_meanwhile(api, running, proxy):
    proxy.on("pods/a", answer(429), times=1)
    async with running(may_send=lambda: not proxy.seen("pods/a")) as (sender, replies):
        sender.submit([request(1, "DELETE", "a")])
        assert (await replies(1))[1][0] == NO_ANSWER
    assert api.find("Pod", "a")


async def test_draining_waits_for_what_was_sent_and_sends_no_more(api, running, proxy, until):
    proxy.on("pods/a", held_until(released := threading.Event()))
    async with running() as (sender, _):
        sender.submit([request(1, "DELETE", "a")])
        await until(lambda: proxy.seen("pods/a"))
        sender.submit([request(2, "DELETE", "b")])
        with anyio.CancelScope(deadline=anyio.current_time() + 0.1) as early:
            await sender.drain(margin=600)
        released.set()
        await sender.drain(margin=600)
    assert early.cancelled_caught
    assert not api.find("Pod", "a")
    assert not proxy.seen("pods/b")


@pytest.mark.parametrize("fault", [lose_reply, answer(504)])
async def test_draining_leaves_a_write_of_unknown_outcome_time_to_land(running, proxy, fault):
    proxy.on("pods/a", fault)
    async with running() as (sender, replies):
        sender.submit([request(1, "DELETE", "a")])
        await replies(1)
        await sender.drain(margin=0.3)
    assert time.monotonic() >= proxy.seen("pods/a")[0].at + 0.25


async def test_a_503_pauses_all_sending_but_is_not_sent_again(running, proxy):
    proxy.on("pods/a", answer(503, headers={"Retry-After": "1"}))
    async with running() as (sender, replies):
        sender.submit([request(1, "DELETE", "a")])
        assert (await replies(1))[1][0] == 503
        sender.submit([request(2, "GET", "b")])
        await replies(1)
    refused, later = proxy.seen("pods/")
    assert later.at >= refused.at + 1
