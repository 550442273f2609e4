"""The sockets under an aiohttp session: probed while they live, and all closed when it ends."""

import socket
import weakref
from contextlib import suppress

import aiohttp
import anyio

_PROBING = (("TCP_KEEPIDLE", 10), ("TCP_KEEPINTVL", 3), ("TCP_KEEPCNT", 3))
_HANG_UP_SECONDS = 1


class Sockets:
    def __init__(self) -> None:
        self._made: weakref.WeakSet[socket.socket] = weakref.WeakSet()

    def make(self, address: aiohttp.AddrInfoType) -> socket.socket:
        """One that fails about 20 s after its peer vanishes. A quiet watch would never notice."""
        family, kind, protocol, _, _ = address
        made = socket.socket(family, kind, protocol)
        made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in _PROBING:
            if hasattr(socket, option):
                made.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)
        self._made.add(made)
        return made

    async def hang_up(self) -> None:
        """End every connection, and wait until the event loop has closed its socket.

        When a request is abandoned, aiohttp starts TLS's goodbye and forgets the connection.
        If the server's reply comes just as the loop is closing, closing the loop fails.
        """
        with anyio.move_on_after(_HANG_UP_SECONDS, shield=True):
            while still_open := [each for each in self._made if each.fileno() != -1]:
                for each in still_open:
                    with suppress(OSError):
                        each.shutdown(socket.SHUT_RDWR)
                await anyio.sleep(0.001)
