import itertools

import anyio
import pytest
import yaml

from muster.cluster.client import connect
from muster.cluster.credentials import CredentialSource
from muster.sandbox.faulty_proxy import FaultyProxy


@pytest.fixture
def anyio_backend():
    return "asyncio", {"use_uvloop": True}


@pytest.fixture
def proxy(plane):
    with FaultyProxy(plane) as proxy:
        yield proxy


@pytest.fixture
def write_kubeconfig(tmp_path):
    numbers = itertools.count()

    def write(cluster, user):
        file = tmp_path / f"kubeconfig-{next(numbers)}"
        content = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        file.write_text(yaml.safe_dump(content))
        return file

    return write


@pytest.fixture
def proxied(proxy):
    """A kubeconfig with the chart's rights that goes through `proxy`."""
    return proxy.kubeconfig()


@pytest.fixture
async def client(proxied):
    async with connect(CredentialSource(proxied)) as client:
        yield client


@pytest.fixture
def until():
    """Wait for a condition without blocking the event loop."""

    async def until(probe):
        with anyio.fail_after(60):
            while not (found := probe()):  # noqa: ASYNC110
                await anyio.sleep(0.01)
        return found

    return until
