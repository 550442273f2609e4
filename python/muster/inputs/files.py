"""Turns a file into text."""

import json
from pathlib import Path

from muster.inputs import InputError


def read_text(file: Path) -> str:
    try:
        content = file.read_bytes()
        return content.decode(json.detect_encoding(content))
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{file}, line {line}: not UTF-8 text; save it as UTF-8") from error
