"""The limits on time and on requests in hand, made small so that they are soon met."""

import asyncio
from contextlib import asynccontextmanager

import anyio
import pytest
from aiohttp import web
from reviews import HOST

from muster.config import ORDINARY, Settings
from muster.server import bodies, endpoints, listening
from muster.server.listening import listen
from muster.server.webhook import Webhook

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio", {"use_uvloop": True}


@pytest.fixture
def webhook():
    return Webhook(Settings, ORDINARY, catalog=None)


@asynccontextmanager
async def serving(application, tls=None):
    """Yields what sends some text on a new connection, and returns the first line of the answer."""
    with anyio.fail_after(60):
        async with listen(application, (HOST, 0), "--listen", tls) as port:

            async def send(text):
                reader, writer = await asyncio.open_connection(HOST, port)
                try:
                    writer.write(text.encode())
                    return (await reader.readline()).decode()
                except ConnectionResetError:
                    return ""
                finally:
                    writer.close()

            yield send


def get(path):
    return f"GET {path} HTTP/1.1\r\nHost: muster\r\n\r\n"


async def test_a_body_that_does_not_arrive_gets_408(webhook, monkeypatch):
    monkeypatch.setattr(bodies, "READ_SECONDS", 0.05)
    async with serving(webhook.application) as send:
        assert " 408 " in await send("POST /user HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{")


async def test_a_handshake_that_does_not_begin_is_ended(webhook, monkeypatch):
    monkeypatch.setattr(listening, "HANDSHAKE_SECONDS", 0.05)
    async with serving(webhook.application, webhook.tls) as send:
        with anyio.fail_after(30):  # Without a limit of Muster's, the loop's own is 60 s.
            assert await send("") == ""


async def test_a_request_beyond_those_in_hand_gets_429_until_they_end(monkeypatch):
    monkeypatch.setattr(listening, "MOST_REQUESTS", 2)
    application, release = web.Application(), anyio.Event()

    async def wait(_):
        await release.wait()
        return web.Response()

    application.router.add_get("/", wait)
    async with serving(application) as send:
        answers = asyncio.as_completed([send(get("/")) for _ in range(3)])
        assert " 429 " in await next(answers)
        release.set()
        assert [" 200 " in await each for each in answers] == [True, True]
        assert " 200 " in await send(get("/"))


async def test_a_scrape_beyond_those_that_wait_gets_429_and_probes_go_on(monkeypatch):
    monkeypatch.setattr(endpoints, "REST_AFTER_SCRAPE", 10**9)
    async with serving(endpoints.pages(lambda: (True, "ready"))) as send:
        assert " 200 " in await send(get("/metrics"))
        # One has its turn and rests, so many wait behind it, and one is too many.
        count = endpoints.MOST_SCRAPES + 2
        scrapes = [asyncio.create_task(send(get("/metrics"))) for _ in range(count)]
        done, waiting = await asyncio.wait(scrapes, return_when=asyncio.FIRST_COMPLETED)
        assert " 200 " in await send(get("/healthz"))
        assert [" 429 " in each.result() for each in done] == [True]
        assert not any(each.done() for each in waiting)
        for each in waiting:
            each.cancel()
        await asyncio.wait(waiting)
