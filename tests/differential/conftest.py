from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def _bench_is_importable(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
