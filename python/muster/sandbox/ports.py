"""Ports that stay free until the server that is to have one starts, or starts again."""

import atexit
import random
import socket
from collections import deque

from muster.sandbox import SandboxError

_PORTS = range(20000, 32768)
"""Below those that the system gives to outgoing connections."""
_MOST_TRIES = 1000
_MOST_CLAIMS = 200

_claims: deque[socket.socket] = deque()
"""The UDP ports of the same numbers, which tell other sandboxes that these are taken."""


def free_ports(count: int) -> list[int]:
    return [_claim() for _ in range(count)]


def _claim() -> int:
    for port in random.SystemRandom().sample(_PORTS, _MOST_TRIES):
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(("127.0.0.1", port))
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            claim.close()
            continue
        _claims.append(claim)
        _release(_MOST_CLAIMS)
        return port
    raise SandboxError(f"found no free port from {_PORTS[0]} to {_PORTS[-1]}")


@atexit.register
def _release(kept: int = 0) -> None:
    while len(_claims) > kept:
        _claims.popleft().close()
