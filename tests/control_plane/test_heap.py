import gc
import os
import platform
import random
import ssl
import subprocess
import sys
import tracemalloc
from contextlib import suppress
from datetime import UTC, datetime

import anyio
import pytest

from bench.meters import resident_mib
from muster.controllers import heap
from muster.controllers.key_pair import KeyPair

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc can be asked")

HEAP_GROWTH = """
import ctypes, sys
from muster.controllers import heap

top = ctypes.CDLL(None).sbrk
top.restype, top.argtypes = ctypes.c_size_t, [ctypes.c_ssize_t]
if sys.argv[1] == "kept off":
    heap.keep_buffers_off_heap()
bytearray(1 << 20)  # Freeing it teaches glibc to take such blocks from the heap.
before = top(0)
buffers = [bytearray(256 << 10) for _ in range(100)]
print((top(0) - before) >> 20)
"""


def test_the_heap_does_not_grow_for_buffers():
    def mib(how):
        return int(subprocess.check_output([sys.executable, "-c", HEAP_GROWTH, how]))

    assert mib("left alone") > 20
    assert mib("kept off") == 0


def test_a_tls_read_allocates_one_record_and_loses_nothing(monkeypatch):
    monkeypatch.setattr(ssl.SSLContext, "sslobject_class", ssl.SSLObject)
    heap.keep_buffers_off_heap()
    pair = KeyPair.make(["localhost"], datetime.now(UTC))
    trusting = ssl.create_default_context(cadata=pair.certificate.decode())
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = trusting.wrap_bio(down, up, server_hostname="localhost")
    server = pair.context.wrap_bio(up, down, server_side=True)
    for side in (client, server) * 2:
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    sent = random.Random(0).randbytes(100_000)
    server.write(sent)

    tracemalloc.start()
    received = client.read(256 << 10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    while down.pending:
        received += client.read(256 << 10)
    assert peak < 100_000
    assert received == sent


@pytest.mark.anyio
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
