import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from muster.cli import app

ROOT = Path(__file__).parents[2]


@pytest.fixture
def examples():
    return ROOT / "examples" / "simulator"


@pytest.fixture
def traces():
    folder = ROOT.parent / "shared" / "traces"
    if not folder.exists():
        pytest.skip(f"the public traces are not at {folder}")
    return folder


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        file = tmp_path / name
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    return save


@pytest.fixture
def simulate():
    """Runs `muster simulate` here, and checks its exit status."""

    def simulate(*arguments, status=0):
        words = ["simulate", *map(str, arguments)]
        result = CliRunner().invoke(app, words, catch_exceptions=False, env={"COLUMNS": "200"})
        assert result.exit_code == status, result.output
        return result

    return simulate


@pytest.fixture
def replay(simulate, save):
    """The JSON report for the text of a job file."""

    def replay(jobs, *options):
        file = save("jobs.csv", jobs)
        result = simulate("replay", file, "-o", "json", "--processes", 1, *options)
        assert result.stderr == ""
        report = json.loads(result.stdout)
        assert [run["engineWarnings"] for run in report["runs"]] == [{}] * len(report["runs"])
        return report

    return replay
