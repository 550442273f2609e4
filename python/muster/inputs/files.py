"""Opens a file or standard input, packed with gzip or not, and reads no more than a limit."""

import gzip
import io
import json
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from muster.inputs import InputError
from muster.inputs.limits import Limit

STANDARD_INPUT = Path("-")

_GZIP = b"\x1f\x8b"
_CHUNK = 1 << 20


def origin_of(file: Path) -> str:
    return "standard input" if file == STANDARD_INPUT else str(file)


def read_text(file: Path, limit: Limit) -> str:
    return decoded(read_bytes(file, limit), origin_of(file))


def read_pieces(file: Path, limit: Limit) -> Iterator[str]:
    """With line breaks made alike. As one text, a single emoji would quadruple its size."""
    content = read_bytes(file, limit)
    source = io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content))
    try:
        yield from iter(lambda: source.read(_CHUNK), "")
    except UnicodeError:
        decoded(content, origin_of(file))  # It names the line.
        raise


def read_bytes(file: Path, limit: Limit) -> bytes:
    with opened(file, limit) as source:
        return b"".join(_chunks(source))


def decoded(content: bytes, origin: object) -> str:
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{origin}, line {line}: not UTF-8 text; save it as UTF-8") from None


def check_size(file: Path, limit: Limit) -> None:
    """Ahead of a slow reading, since gzip does not say how much it holds. A pipe is left unread."""
    if os.path.isfile(file):  # noqa: PTH113 (pathlib raises for a name that is too long)
        limit.check(file.stat().st_size, file)
        with opened(file, limit) as source:
            for _ in _chunks(source):
                pass


@contextmanager
def opened(file: Path, limit: Limit) -> Iterator["io.BufferedReader[Any]"]:
    """Unpacked by its content, whatever its name. Failures of reading become `InputError`."""
    origin = origin_of(file)
    try:
        with ExitStack() as stack:
            raw = (
                sys.stdin.buffer if file == STANDARD_INPUT else stack.enter_context(file.open("rb"))
            )
            source = io.BufferedReader(_Metered(raw, limit, origin))
            if source.peek(2).startswith(_GZIP):
                unpacked = stack.enter_context(gzip.open(source))
                source = io.BufferedReader(_Metered(unpacked, limit, origin))
            yield source
    except EOFError:
        raise InputError(f"{origin}: it is cut short; copy it again") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{origin}: it is damaged ({error}); copy it again") from None
    except OSError as error:
        raise InputError(f"{origin}: {error.strerror}") from None


def _chunks(source: "io.BufferedReader[Any]") -> Iterator[bytes]:
    return iter(lambda: source.read(_CHUNK), b"")


class _Metered(io.RawIOBase):
    def __init__(self, source: Any, limit: Limit, origin: str) -> None:
        self._source, self._limit, self._origin = source, limit, origin
        self._count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._source.readinto(buffer)
        self._count += count
        self._limit.check(self._count, self._origin)
        return count
