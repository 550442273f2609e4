import socket
import subprocess
import sys

import pytest

from muster.sandbox import SandboxError, ports


def test_no_port_is_given_that_is_in_use_or_that_another_process_was_given(monkeypatch):
    (given,) = ports.free_ports(1)
    script = f"""
from muster.sandbox import ports
ports._PORTS, ports._MOST_TRIES = [{given}], 1
ports.free_ports(1)
"""
    other = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "found no free port" in other.stderr

    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setattr(ports, "_PORTS", [server.getsockname()[1]])
        monkeypatch.setattr(ports, "_MOST_TRIES", 1)
        with pytest.raises(SandboxError, match="found no free port"):
            ports.free_ports(1)
