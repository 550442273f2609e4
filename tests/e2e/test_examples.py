from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
# These need other projects' kinds, and have tests of their own that run them.
ELSEWHERE = ("workloads", "dialects")
MANIFESTS = sorted(
    path
    for path in EXAMPLES.rglob("*")
    if path.suffix in (".yaml", ".yml") and path.relative_to(EXAMPLES).parts[0] not in ELSEWHERE
)


def test_there_are_examples():
    assert MANIFESTS


@pytest.mark.parametrize("manifest", MANIFESTS, ids=lambda path: str(path.relative_to(EXAMPLES)))
def test_the_api_server_takes_the_example_with_every_field(plane, api, manifest):
    assert "created" in plane.kubectl("apply", "--validate=strict", "--filename", manifest)
    plane.kubectl("delete", "--wait=false", "--filename", manifest)
