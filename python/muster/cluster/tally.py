"""Counts requests to the API server, whichever part of Muster sends them."""

import functools

from prometheus_client import Counter

REQUESTS = Counter(
    "muster_api_requests_total",
    "Requests to the API server, watches aside. Code 0 means that no answer came",
    ["purpose", "code"],
)


def count_request(purpose: str, status: int) -> None:
    _series(purpose, status).inc()


@functools.cache
def _series(purpose: str, status: int) -> Counter:
    return REQUESTS.labels(purpose, str(status))
