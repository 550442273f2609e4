"""Gives memory that is no longer used back to the system.

Every TLS connection has a buffer of 256 KiB. A closed one is part of a cycle, and Python, which
counts objects and not bytes, may leave dozens of them for many minutes. Once they are freed, glibc
by itself gives back only the top of its heap, and the gaps below stay resident.
"""

import ctypes
import gc

import anyio

TRIM_SECONDS = 30


async def keep_heap_trim() -> None:
    """For ever. Call `gc.freeze` first, or each collection walks through every library."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    while True:
        await anyio.sleep(TRIM_SECONDS)
        gc.collect()
        if trim:
            trim(ctypes.c_size_t(0))
