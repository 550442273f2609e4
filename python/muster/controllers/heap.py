"""Keeps the resident size near to what is in use. With another libc than glibc, it does less.

Every TLS connection has a buffer of 256 KiB, and a read takes another for a moment. Left to itself,
glibc soon takes these from its heap. Small, lasting objects then settle in the gaps that they
leave, and the heap grows to make room for the next buffer.

A closed connection is part of a cycle, and Python, which counts objects and not bytes, may leave
dozens of them for many minutes. Once they are freed, glibc by itself gives back only the top of its
heap, and the gaps below stay resident.
"""

import ctypes
import gc
import ssl
from typing import Any

import anyio

TRIM_SECONDS = 30

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
"""From malloc.h."""
_TLS_BUFFER = 256 << 10
_TLS_RECORD = 16 << 10
_SPARE_TOP = 8 << 20
"""Once the other threshold is set, this one stays at 128 KiB, and every burst moves the top."""


class _RecordAtATime(ssl.SSLObject):
    """A read gives one record at most, but first allocates all that was asked for."""

    def read(self, len: int = 1024, buffer: Any = None) -> bytes:
        return super().read(min(len, _TLS_RECORD), buffer)


def keep_buffers_off_heap() -> None:
    """The heap no longer grows for a large block, which gets pages of its own.

    Those cost system calls, so reads are kept too small for them.
    """
    ssl.SSLContext.sslobject_class = _RecordAtATime
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, _TLS_BUFFER)
        mallopt(_M_TRIM_THRESHOLD, _SPARE_TOP)


async def keep_heap_trim() -> None:
    """For ever. Call `gc.freeze` first, or each collection walks through every library."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    while True:
        await anyio.sleep(TRIM_SECONDS)
        gc.collect()
        if trim:
            trim(ctypes.c_size_t(0))
