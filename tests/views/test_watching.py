"""`--watch`. The answers are the engine's, and the outages between them are staged."""

import json
import os
import pty
import signal
import subprocess
import sys

import anyio
import pytest

from muster.cluster.failures import Unanswerable
from muster.views import jobs, watching


class Enough(Exception):
    pass


@pytest.fixture
def follow(muster, monkeypatch, capsys):
    monkeypatch.setattr(watching, "PERIOD_SECONDS", 0)
    first, changed = muster("jobs", "-o", "json"), muster("jobs", "--waiting", "-o", "json")
    later = first | {"time": "2031-01-01T00:00:00Z"}
    outage = Unanswerable("no [route]")

    def follow(render, course=(first, later, outage, outage, later, changed)):
        turns = iter(course)

        async def ask():
            if isinstance(turn := next(turns, Enough()), Exception):
                raise turn
            return turn

        with pytest.raises(Enough):
            anyio.run(watching.watch, ask, render)
        return capsys.readouterr()

    return follow


def render(answer):
    return jobs.render(answer, "default")


def test_piped_it_prints_only_changes_and_tells_of_an_outage_once(follow):
    shown = follow(render)
    assert shown.out.count("As of") == 2
    assert shown.err.count("still trying: no [route]") == 1
    first, changed = map(json.loads, follow(None).out.splitlines())
    assert first["total"] > changed["total"]


def test_a_first_failure_ends_it(follow):
    with pytest.raises(Unanswerable):
        follow(render, [Unanswerable("no route")])


def test_on_a_terminal_it_redraws_what_fits_until_ctrl_c(campus):
    screen, line = pty.openpty()
    command = [sys.executable, "-m", "muster", "nodes", "--watch", "--snapshot", campus]
    env = os.environ | {"TERM": "xterm", "LINES": "9", "COLUMNS": "80", "LC_ALL": "C"}
    # A shell's background job ignores SIGINT, and its children would too.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stdout=line, stderr=subprocess.PIPE, env=env) as process:
        signal.signal(signal.SIGINT, inherited)
        os.close(line)
        shown = b""
        while b"GPUs:" not in shown:
            shown += os.read(screen, 65536)
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == (b"", 130)
    shown += os.read(screen, 65536)
    os.close(screen)
    assert b"more lines do not fit" in shown
    assert b"########" in shown
    assert shown.isascii()
    assert b"\x1b[2K" in shown, "it erases the lines that it drew"
    assert b"\x1b[?25h" in shown, "the cursor is back"
