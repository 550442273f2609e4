"""Files that a command writes. They are judged before the run, which may be long."""

import os
from collections.abc import Iterable
from pathlib import Path

from muster.inputs import InputError


def check_output(option: str, file: Path, inputs: Iterable[Path | None]) -> None:
    """Leaves the file as it is, so that a run that fails spoils no earlier result."""
    try:
        if not file.exists():
            target = file.resolve()
            target.touch(exist_ok=False)
            target.unlink()
        elif any(each and each.exists() and file.samefile(each) for each in inputs):
            raise InputError(f"{option} {file}: that is an input; choose another name")
        elif file.is_dir():
            raise InputError(f"{option} {file}: that is a folder; name a file in it")
        elif not os.access(file, os.W_OK):
            raise InputError(f"{option} {file}: cannot be written: Permission denied")
    except OSError as error:
        raise InputError(f"{option} {file}: cannot be written: {error.strerror}") from error
