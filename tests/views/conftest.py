import json

import pytest
from typer.testing import CliRunner

from muster.cli import app
from tests.views.campus import Campus


@pytest.fixture(scope="session")
def campus(tmp_path_factory):
    return Campus().save(tmp_path_factory.mktemp("campus") / "snapshot")


@pytest.fixture(autouse=True)
def _plain_surroundings(monkeypatch):
    monkeypatch.setattr("locale.getencoding", lambda: "UTF-8")
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def muster(campus):
    """Runs a command on the campus. With `columns`, on a terminal that has no colours."""

    def muster(*arguments, status=0, columns=None, on=("--snapshot", campus)):
        terminal = {"TTY_COMPATIBLE": "1", "TERM": "xterm", "NO_COLOR": "1"} if columns else {}
        env = terminal | {"COLUMNS": str(columns or 40)}
        words = list(map(str, (*arguments, *on)))
        result = CliRunner().invoke(app, words, catch_exceptions=False, env=env)
        assert result.exit_code == status, result.output
        if status:
            return result.stderr
        return json.loads(result.stdout) if "json" in arguments else result.stdout

    return muster
