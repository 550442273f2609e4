import gc
import os
import platform

import anyio
import pytest

from bench.meters import resident_mib
from muster.controllers import heap


@pytest.mark.anyio
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc can be asked")
async def test_old_garbage_between_lasting_things_is_given_back(until, monkeypatch):
    monkeypatch.setattr(heap, "TRIM_SECONDS", 0.01)
    blocks = [b"x" * (100_000 + index % 2) for index in range(800)]
    cycle = blocks[::2]
    cycle.append(cycle)
    gc.collect()  # which makes it old
    del blocks[::2], cycle
    before = resident_mib(os.getpid())
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(heap.keep_heap_trim)
        await until(lambda: resident_mib(os.getpid()) < before - 25)
        tasks.cancel_scope.cancel()
