"""No TLS connection outlives its client or server. One that did could fail the loop's closing."""

import ssl
import sys
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import anyio
import pytest
from aiohttp import web

from muster.cluster.client import connect
from muster.cluster.credentials import CredentialSource
from muster.controllers.key_pair import KeyPair
from muster.server.listening import listen

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.skipif(sys.platform != "linux", reason="open sockets are read from /proc"),
]


def open_sockets():
    found = set()
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):
            found.add(str(descriptor.readlink()))
    return {name for name in found if name.startswith("socket:")}


async def test_an_abandoned_watch_is_closed_with_its_client(plane):
    source = CredentialSource(plane.kubeconfig_for())
    before = open_sockets()
    async with connect(source) as client, client.stream("/api/v1/nodes?watch=1", 60):
        assert len(open_sockets() - before) == 1
    assert not open_sockets() - before


async def test_a_caller_that_never_hangs_up_is_closed_with_the_server(tmp_path):
    pair = KeyPair.make(["muster"], datetime.now(UTC))
    (tmp_path / "pair.pem").write_bytes(pair.certificate + pair.key)
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(tmp_path / "pair.pem")
    calling = ssl.create_default_context(cadata=pair.certificate.decode())

    before = open_sockets()
    async with listen(web.Application(), ("127.0.0.1", 0), "--listen", serving) as port:
        caller = await anyio.connect_tcp(
            "127.0.0.1",
            port,
            ssl_context=calling,
            tls_hostname="muster",
            tls_standard_compatible=False,
        )
        await caller.send(b"GET / HTTP/1.1\r\nHost: muster\r\n\r\n")
        assert b"404" in await caller.receive()
    async with caller:
        assert len(open_sockets() - before) == 1, "only the caller's own end is left"
