"""What a load balancer or a broken server may put on the wire, played from a script."""

import asyncio
import ssl
from contextlib import asynccontextmanager, closing, suppress

import anyio
import pytest

from muster.cluster import connections
from muster.cluster.connections import Connections
from muster.cluster.credentials import Credentials
from muster.cluster.response import NO_ANSWER, NOT_SENT, Response

pytestmark = pytest.mark.anyio

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
HANG_UP = object()


class Script:
    """Answers each request with the next list of pieces, and later ones with `OK`."""

    def __init__(self, answers):
        self._answers = iter(answers)
        self.heads = []
        self.opened = self.closed = 0

    async def play(self, reader, writer):
        self.opened += 1
        with suppress(asyncio.IncompleteReadError, ConnectionError), closing(writer):
            while True:
                self.heads.append(await reader.readuntil(b"\r\n\r\n"))
                for piece in next(self._answers, [OK]):
                    if piece is HANG_UP:
                        raise ConnectionError
                    writer.write(piece)
                    await asyncio.sleep(0.001)
        self.closed += 1

    async def send(self, path="/path", may_send=lambda: True):
        return await self.connections.send("GET", path, b"", "text/plain", may_send)


@pytest.fixture
def scripted(until):
    @asynccontextmanager
    async def scripted(*answers):
        script = Script(answers)
        async with await asyncio.start_server(script.play, "127.0.0.1", 0) as server:
            script.host = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
            credentials = Credentials(f"http://{script.host}/prefix", TLS)
            with closing(Connections(credentials, {"Authorization": "old"})) as script.connections:
                yield script
            await until(lambda: script.opened == script.closed)

    return scripted


@pytest.mark.parametrize(
    "pieces",
    [
        [bytes([byte]) for byte in OK],
        [
            b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\no\r\n",
            b"1\r\nk\r\n0\r\n\r\n",
        ],
        [b"HTTP/1.1 100 Continue\r\n\r\n", OK],
    ],
    ids=["byte by byte", "chunked", "after an interim answer"],
)
async def test_an_answer_is_read_whole_and_its_connection_used_again(scripted, pieces):
    async with scripted(pieces) as script:
        assert [await script.send(), await script.send()] == [Response(200, b"ok")] * 2
    assert script.opened == 1
    assert script.heads[0].startswith(f"GET /prefix/path HTTP/1.1\r\nHost: {script.host}".encode())


@pytest.mark.parametrize(
    ("pieces", "status"),
    [
        ([HANG_UP], NO_ANSWER),
        ([OK[:-1], HANG_UP], NO_ANSWER),
        ([b"SSH-2.0\r\n"], NO_ANSWER),
        ([OK, HANG_UP], 200),
        ([OK.replace(b"\r\n", b"\r\nConnection: close\r\n", 1)], 200),
        ([OK, b"HTTP/1.1 408 Timeout\r\nContent-Length: 0\r\n\r\n"], 200),
    ],
    ids=["closed", "cut short", "not HTTP", "closed when idle", "told to close", "answer unasked"],
)
async def test_a_spoilt_connection_does_not_harm_the_next_request(scripted, until, pieces, status):
    async with scripted(pieces) as script:
        assert (await script.send()).status == status
        await until(lambda: script.closed)
        await anyio.sleep(0.05)
        assert await script.send() == Response(200, b"ok")
    assert len(script.heads) == 2


async def test_silence_runs_into_the_time_limit(scripted, monkeypatch):
    monkeypatch.setattr(connections, "ANSWER_SECONDS", 0.05)
    async with scripted([]) as script:
        assert "timed out" in (await script.send()).message


async def test_a_cancelled_request_hangs_up(scripted, until):
    async with scripted([]) as script:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(script.send)
            await until(lambda: script.heads)
            tasks.cancel_scope.cancel()
        await until(lambda: script.closed)
        assert (await script.send()).ok


async def test_a_connection_left_idle_too_long_is_replaced(scripted, monkeypatch):
    monkeypatch.setattr(connections, "IDLE_SECONDS", 0)
    async with scripted() as script:
        assert [(await script.send()).ok for _ in range(2)] == [True, True]
    assert script.opened == 2


async def test_a_new_token_keeps_the_connection_and_a_new_certificate_does_not(scripted):
    async with scripted() as script:
        await script.send()
        for tls, opened in ((TLS, 1), (ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), 2)):
            script.connections.use(
                Credentials(f"http://{script.host}", tls), {"Authorization": "new"}
            )
            await script.send()
            assert b"Authorization: new\r\n" in script.heads[-1]
            assert script.opened == opened


async def test_nothing_is_written_without_leave_or_with_a_broken_path(scripted):
    async with scripted() as script:
        assert await script.send(may_send=lambda: False) == NOT_SENT
        assert (await script.send("/a b\r\n")).status == 400
        await script.send()
    assert len(script.heads) == 1
