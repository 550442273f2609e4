from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
MANIFESTS = sorted(path for path in EXAMPLES.rglob("*") if path.suffix in (".yaml", ".yml"))


def test_there_are_examples():
    assert MANIFESTS


@pytest.mark.parametrize("manifest", MANIFESTS, ids=lambda path: str(path.relative_to(EXAMPLES)))
def test_the_api_server_takes_the_example_with_every_field(plane, api, manifest):
    assert "created" in plane.kubectl("apply", "--validate=strict", "--filename", manifest)
    plane.kubectl("delete", "--wait=false", "--filename", manifest)
