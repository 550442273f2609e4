import socket
import subprocess
import sys
from contextlib import suppress

import pytest

from muster import _native
from muster.sandbox.polling import wait_for
from muster.sandbox.ports import free_ports


def muster(*arguments, python=()):
    command = [sys.executable, *python, "-m", "muster", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_version():
    assert muster("--version").stdout == f"muster {_native.__version__}\n"


def test_help_does_not_load_the_kubernetes_client():
    result = muster("run", "--help", python=["-X", "importtime"])
    assert result.returncode == 0
    assert "muster.cli.run" in result.stderr
    assert "kubernetes_asyncio" not in result.stderr


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--kubeconfig", "/absent/kubeconfig"], "kubeconfig /absent/kubeconfig: no such file"),
        (["--context", "other"], 'context "other" not found; it has: test'),
        (["--config", "/absent/config.yaml"], "/absent/config.yaml: No such file"),
        (["--listen", "8080"], "write HOST:PORT"),
        (["--webhook-listen", "9443"], "--webhook-listen '9443': write HOST:PORT"),
        (["--webhook-cert-dir", "."], "needs --webhook-listen"),
        (["--webhook-listen", "127.0.0.1:0", "--webhook-cert-dir", "/absent"], "no such folder"),
        (["--namespace", "a/b"], "--namespace 'a/b'"),
        (["--pool", "Team_A"], "--pool 'Team_A': use up to 32"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(write_kubeconfig, arguments, said):
    kubeconfig = write_kubeconfig({"server": "https://127.0.0.1:1"}, {})
    result = muster("run", "--kubeconfig", kubeconfig, *arguments)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 2
    assert said in line


def test_a_bad_settings_file_gets_status_2(tmp_path):
    (tmp_path / "config.yaml").write_text("gangs: {brokenTimeot: 5s}")
    result = muster(
        "run", "--kubeconfig", tmp_path / "unused", "--config", tmp_path / "config.yaml"
    )
    assert result.returncode == 2
    assert 'gangs.brokenTimeot: unknown key; did you mean "brokenTimeout"?' in result.stderr


def test_the_scheduler_loads_no_cryptography_before_it_starts():
    program = "import sys, muster.cli.scheduler; sys.exit('cryptography' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], timeout=120).returncode == 0


@pytest.mark.parametrize("option", ["--listen", "--webhook-listen", "--query-listen"])
def test_a_port_in_use_gets_one_line_and_status_1(proxied, option):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        result = muster("run", "--kubeconfig", proxied, option, address)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert f"cannot listen on {address}" in line
    assert line.endswith(f"with {option}")


@pytest.mark.parametrize("method", ["step", "sync", "query"])
def test_a_panic_in_the_engine_stops_the_process(plane, api, proxied, method):
    program = f"""
from muster import _native, cli

class Panicking:
    def __init__(self, *arguments, real=_native.Engine):
        self.real = real(*arguments)

    def __getattr__(self, name):
        if name == {method!r}:
            raise BaseException("broken invariant")
        return getattr(self.real, name)

_native.Engine = Panicking
cli.main()
"""
    (port,) = free_ports(1)
    arguments = ["run", "--kubeconfig", proxied, "--listen", f"127.0.0.1:{port}"]

    def scraped_and_ended():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), 30) as connection:
            connection.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
            connection.settimeout(1)
            connection.recv(1)
        return process.returncode is not None

    with plane.processes.start("muster", [sys.executable, "-c", program, *arguments]) as process:
        wait_for(scraped_and_ended, "the process to end")
    assert process.returncode == 1
    assert '"stopped by a fault in Muster"' in process.log()
    assert "broken invariant" in process.log()
