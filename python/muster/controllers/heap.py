"""Gives freed memory back to the system.

By itself glibc gives back only the top of its heap. Every TLS connection has a buffer of 256 KiB,
and every page of a list one of megabytes. They come and go between small things that last, and the
gaps that they leave would stay resident.
"""

import ctypes

import anyio

TRIM_SECONDS = 10


async def keep_heap_trim() -> None:
    """For ever, except with another C library, where it returns at once."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        while True:
            await anyio.sleep(TRIM_SECONDS)
            trim(ctypes.c_size_t(0))
