"""The dashboard's server and command, without a browser."""

import json
import subprocess
import sys

import anyio
import pytest
import urllib3
from typer.testing import CliRunner

from muster.answers import Target
from muster.answers.opening import open_oracle
from muster.cli import app
from muster.dashboard import feed
from tests.views.campus import Campus


@pytest.fixture(scope="module")
def campus(tmp_path_factory):
    return Campus().save(tmp_path_factory.mktemp("campus") / "snapshot")


def test_the_command_serves_only_reads_to_whoever_has_its_address(campus):
    command = [sys.executable, "-m", "muster", "dashboard", "--snapshot", campus]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = urllib3.util.parse_url(process.stdout.readline().strip())
            with urllib3.HTTPConnectionPool(url.host, url.port, retries=False) as pool:
                page = pool.request("GET", url.path)
                first = pool.request("GET", f"{url.path}overview").json()
                again = pool.request("GET", f"{url.path}overview?have={first['version']}").json()
                refusals = [
                    pool.request("GET", "/overview"),
                    pool.request("GET", "/%C3%A9/overview"),
                    pool.request("GET", f"{url.path}../feed.py"),
                    pool.request("GET", url.path, headers={"Host": "localhost.example.com"}),
                    pool.request("POST", f"{url.path}overview"),
                ]
            taken = ["dashboard", "--snapshot", str(campus), "--listen", url.netloc]
            second = CliRunner().invoke(app, taken, catch_exceptions=False)
        finally:
            process.kill()
    assert url.host == "127.0.0.1"
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert first["overview"]["nodes"]["gpus"]["capacity"] == 44
    assert "overview" not in again
    assert [each.status for each in refusals] == [404, 404, 404, 403, 405]
    assert (second.exit_code, "choose another address" in second.stderr) == (1, True)


@pytest.mark.parametrize("address", ["0.0.0.0:8000", ":8000", "[::]:8000", "example.com:8000"])
def test_it_refuses_to_listen_beyond_loopback(address, tmp_path):
    arguments = ["dashboard", "--listen", address, "--snapshot", str(tmp_path / "none")]
    result = CliRunner().invoke(app, arguments)
    assert (result.exit_code, "loopback only" in result.stderr) == (2, True)


def test_tabs_share_one_question_and_a_slow_answer_lengthens_the_pause(campus, monkeypatch):
    clock, questions = [100.0], []
    monkeypatch.setattr(feed, "monotonic", lambda: clock[0])

    async def scene():
        async with open_oracle(Target(snapshot=campus)) as oracle:

            class Slow:
                async def ask(self, question):
                    questions.append(question)
                    clock[0] += 3
                    return await oracle.ask(question)

            shared = feed.Feed(Slow(), "default")
            async with anyio.create_task_group() as tabs:
                for _ in range(5):
                    tabs.start_soon(shared.read, None)
            clock[0] += 10
            return json.loads(await shared.read(None))

    reply = anyio.run(scene)
    assert (len(questions), reply["age"], reply["pause"]) == (1, 10, 5)
