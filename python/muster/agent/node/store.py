"""The agent's folder on the node. It outlives the agent, and only one agent has it at a time.

In a rolling update the new agent starts first and waits. The old one can tell that it does, and so
leaves the node's protection in place as it stops.
"""

import fcntl
import os
from pathlib import Path
from typing import TypeVar

import structlog
from pydantic import TypeAdapter, ValidationError

from muster.inputs import InputError, limits
from muster.inputs.files import read_bytes

log = structlog.get_logger()

T = TypeVar("T")


class Store:
    def __init__(self, folder: Path) -> None:
        """Raises OSError."""
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.is_in_line = False
        self._folder = folder
        self._owner, self._successor = (
            os.open(folder / name, os.O_RDWR | os.O_CREAT, 0o600)
            for name in ("owner.lock", "successor.lock")
        )

    def close(self) -> None:
        os.close(self._owner)
        os.close(self._successor)

    def claim(self) -> bool:
        """Whether this agent has the folder now."""
        if is_ours := _lock(self._owner, fcntl.LOCK_EX):
            self.stop_waiting()
        return is_ours

    def wait_in_line(self) -> None:
        self.is_in_line = _lock(self._successor, fcntl.LOCK_SH)

    def stop_waiting(self) -> None:
        fcntl.flock(self._successor, fcntl.LOCK_UN)
        self.is_in_line = False

    def has_successor(self) -> bool:
        is_nobody_waiting = _lock(self._successor, fcntl.LOCK_EX)
        self.stop_waiting()
        return not is_nobody_waiting

    def load(self, name: str, form: TypeAdapter[T]) -> T | None:
        file = self._folder / name
        if not os.path.lexists(file):
            return None
        try:
            return form.validate_json(read_bytes(file, limits.SMALL_FILE))
        except InputError as error:
            cause = str(error)
        except ValidationError as error:
            cause = error.errors()[0]["msg"]
        log.warning(
            "cannot read what the last agent kept; going without", file=str(file), cause=cause
        )
        return None

    def save(self, name: str, form: TypeAdapter[T], value: T) -> None:
        """Raises OSError. There is no fsync, since cgroups do not outlast the kernel either."""
        draft = self._folder / f"{name}.part"
        draft.write_bytes(form.dump_json(value, by_alias=True))
        draft.replace(self._folder / name)

    def remove(self, name: str) -> None:
        (self._folder / name).unlink(missing_ok=True)


def _lock(descriptor: int, how: int) -> bool:
    try:
        fcntl.flock(descriptor, how | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
