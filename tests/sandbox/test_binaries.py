import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from muster.sandbox import SandboxError, binaries


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def test_an_interrupted_fetch_is_done_again_and_concurrent_ones_only_once(monkeypatch):
    calls = []

    async def install(_, prefix):
        calls.append(prefix)
        (prefix / "bin").mkdir(parents=True)
        if len(calls) == 1:
            raise SandboxError("the connection broke")
        await asyncio.sleep(0.2)

    monkeypatch.setattr(binaries, "_install", install)
    with pytest.raises(SandboxError):
        binaries.fetch()
    with ThreadPoolExecutor(4) as pool:
        folders = set(pool.map(lambda _: binaries.fetch(), range(4)))
    assert len(calls) == 2
    assert folders == {calls[0] / "bin"}


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(SandboxError, match=r"muster-scheduler\[demo\]"):
        binaries.fetch()
