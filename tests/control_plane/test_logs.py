import json
import os
import subprocess
import sys
from contextlib import suppress

TEXT = "\x1b[2J[bold]%s{0}\nforged line"
PROGRAM = f"""
import logging, structlog
from muster.logs import set_log_level, start_logging

start_logging()
structlog.get_logger().debug("hidden")
set_log_level("debug")
structlog.get_logger().debug("shown", text={TEXT!r})
logging.getLogger("library").error("from a library")
"""


def test_every_line_is_json_and_the_level_changes_live():
    result = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, check=True)
    ours, theirs = map(json.loads, result.stderr.splitlines())
    assert (ours["event"], ours["level"], ours["text"]) == ("shown", "debug", TEXT)
    assert (theirs["event"], theirs["level"]) == ("from a library", "error")


def test_on_a_terminal_a_users_text_cannot_steer_it():
    screen, terminal = os.openpty()
    subprocess.run([sys.executable, "-c", PROGRAM], stderr=terminal, check=True)
    shown = b""
    with suppress(OSError):
        while b"from a library" not in shown:
            shown += os.read(screen, 4096)
    os.close(terminal)
    os.close(screen)
    assert repr(TEXT).encode() in shown
    assert b"\x1b[2J" not in shown
