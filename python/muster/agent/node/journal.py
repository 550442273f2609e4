"""Every change to a cgroup goes through here, and how to undo it is stored before it is made.

The kubelet, the runtime and systemd write some of the same files. What one of them wrote last is
what a file goes back to.
"""

import errno
from collections.abc import Collection, Iterable
from pathlib import Path

import structlog
from pydantic import TypeAdapter

from muster.agent import metrics
from muster.agent.node import files
from muster.agent.node.cgroup import V1, V2, Writes
from muster.agent.node.store import Store

log = structlog.get_logger()

FILE = "journal.json"
_FORM = TypeAdapter(dict[str, Writes])
_EXACT = (V1.quota, V2.quota)
"""These are written most, and read back as they were written."""
_GONE = (errno.ENOENT, errno.ENODEV)
_BARRED = (errno.EROFS, errno.EACCES, errno.EPERM)


class Journal:
    def __init__(self, store: Store, root: Path) -> None:
        self._store = store
        self._root = f"{root}/"
        self._undo = _rooted(store.load(FILE, _FORM) or {}, "", self._root)
        """For each file that is held, the writes that put it back."""
        self._is_saved = True
        self._written: dict[str, tuple[str, str]] = {}
        """What this agent last wrote, and what the file then read. The kernel rounds some."""
        self._refused: dict[str, OSError] = {}
        self._cannot_save: str | None = None

    @property
    def obstacle(self) -> str | None:
        """What keeps it from writing at all. One pod's refused value is no such thing."""
        barred = (
            f"{path}: {error.strerror}"
            for path, error in self._refused.items()
            if error.errno in _BARRED and not path.endswith("cpuset.cpus")
        )
        return self._cannot_save or next(barred, None)

    def hold(self, wanted: Writes, spared: Collection[str] = (), check: bool = True) -> None:
        """Put back every file that is neither wanted nor spared, and write the wanted.

        With `check`, those that were written before are read, and refused ones tried again.
        """
        self._release([path for path in self._undo if path not in wanted and path not in spared])
        self.write(wanted, check)

    def write(self, wanted: Writes, check: bool = False) -> None:
        due = {path: text for path, text in wanted.items() if self._is_due(path, text, check)}
        if not self._save():
            return
        for path, text in due.items():
            try:
                files.write(path, text)
                self._written[path] = text, text if path.endswith(_EXACT) else files.read(path)
                self._refused.pop(path, None)
                metrics.WRITTEN.inc()
            except OSError as error:
                self._note_refusal(path, text, error)

    def restore(self) -> int:
        """Returns how many files could not be put back. They stay in the journal."""
        self.hold({})
        return len(self._undo)

    def _is_due(self, path: str, text: str, check: bool) -> bool:
        last, left = self._written.get(path, (None, None))
        if not check and (text == last or path in self._refused):
            return False
        try:
            found = files.read(path)
            if path not in self._undo or left not in (None, found):
                self._undo[path], self._is_saved = _undoing(path, found), False
                self._written.pop(path, None)
        except OSError:
            return False
        return (text, found) != (last, left)

    def _release(self, paths: Iterable[str]) -> None:
        for path in paths:
            try:
                _, left = self._written.get(path, (None, None))
                if left in (None, files.read(path)):
                    for each, text in self._undo[path].items():
                        _put_back(each, text)
            except OSError as error:
                if error.errno not in _GONE:
                    self._note_refusal(path, self._undo[path].get(path, ""), error)
                    continue
            del self._undo[path]
            self._written.pop(path, None)
            self._refused.pop(path, None)
            self._is_saved = False

    def _save(self) -> bool:
        if not self._is_saved:
            try:
                self._store.save(FILE, _FORM, _rooted(self._undo, self._root, ""))
                self._is_saved, self._cannot_save = True, None
            except OSError as error:
                self._cannot_save = f"its journal cannot be saved: {error}"
        return self._is_saved

    def _note_refusal(self, path: str, text: str, error: OSError) -> None:
        if error.errno in _GONE:
            return
        metrics.REFUSED.inc()
        if path not in self._refused:
            log.warning("the kernel refused a write", file=path, text=text, cause=error.strerror)
        self._refused[path] = error


def _rooted(undo: dict[str, Writes], old: str, new: str) -> dict[str, Writes]:
    """The stored paths start below the root, which can be mounted anywhere, and never leave it."""
    return {
        new + path.removeprefix(old): {new + key.removeprefix(old): writes[key] for key in writes}
        for path, writes in undo.items()
        if not any(".." in each.removeprefix(old) or "\0" in each for each in (path, *writes))
    }


def _undoing(path: str, found: str) -> Writes:
    """Leaving the idle class resets the weight to the kernel's default, not to what it was."""
    folder, _, name = path.rpartition("/")
    weights = [f"{folder}/{each.weight}" for each in (V1, V2) if (name, found) == ("cpu.idle", "0")]
    return {path: found} | {each: files.read(each) for each in weights if files.exists(each)}


def _put_back(path: str, text: str) -> None:
    try:
        files.write(path, text)
    except OSError as error:
        if text or error.errno != errno.ENOSPC:
            raise
        # Most kernels do not let a cpuset with processes be emptied again.
        files.write(path, files.read(f"{Path(path).parents[1]}/cpuset.cpus.effective"))
