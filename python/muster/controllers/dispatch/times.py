"""Moments as Kubernetes writes them."""

from datetime import UTC, datetime


def text(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def read(written: str) -> float | None:
    try:
        return max(datetime.strptime(written, "%Y-%m-%dT%H:%M:%S%z").timestamp(), 0)
    except ValueError:
        return None
