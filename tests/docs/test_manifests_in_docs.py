"""All the YAML that a reader may copy is taken by what the reader would give it to."""

import re

import pytest
import yaml
from manual import PAGES, ROOT, blocks, name_of

from muster.config import parse_settings
from muster.sandbox.api import ApiError
from muster.sandbox.control_plane import CHART

YAML = "application/yaml"
BLOCKS = [each for page in PAGES for each in blocks(page) if each.language in ("yaml", "yml")]
EXAMPLES = [file for file in sorted((ROOT / "examples").rglob("*")) if file.is_file()]
# These need other projects' kinds, or are no manifests.
RUN_ELSEWHERE = [
    file
    for file in EXAMPLES
    if file.parent.name in ("workloads", "dialects") or file.suffix != ".yaml"
]


def apply(plane, manifests):
    """The server gets the YAML as it is written, so that it also refuses a repeated key."""
    made = []
    for text in re.split("(?m)^---$", manifests):
        manifest = yaml.safe_load(text)
        kind, metadata = "{apiVersion}/{kind}".format(**manifest), manifest["metadata"]
        path = plane.api.path(kind, namespace=metadata.get("namespace", "default"))
        plane.api.request("POST", f"{path}?fieldValidation=Strict", text.encode(), YAML)
        made.append(f"{path}/{metadata['name']}")
    for path in reversed(made):
        plane.api.request("DELETE", path, {"propagationPolicy": "Background"})


def test_a_misspelt_field_would_be_noticed(plane):
    with pytest.raises(ApiError, match=r"unknown field .*gaurantee"):
        apply(plane, (ROOT / "examples/queues.yaml").read_text().replace("guarantee", "gaurantee"))


@pytest.mark.parametrize("block", BLOCKS, ids=lambda block: block.where)
def test_a_block_is_values_or_settings_or_whole_manifests(plane, block):
    match block.text.partition("\n")[0]:
        case "# values.yaml":
            plane.helm("template", "muster", CHART, "--values=-", stdin=block.text)
            parse_settings(yaml.safe_dump(yaml.safe_load(block.text).get("config", {})))
        case "# config.yaml":
            parse_settings(block.text)
        case _:
            apply(plane, block.text)


@pytest.mark.parametrize("file", [it for it in EXAMPLES if it not in RUN_ELSEWHERE], ids=name_of)
def test_the_api_server_takes_the_example_with_every_field(plane, file):
    apply(plane, file.read_text())


def test_every_other_example_is_named_by_the_tests_that_run_it():
    files = [*ROOT.glob("tests/e2e/*.py"), *ROOT.glob("tests/simulator/*.py")]
    tests = "".join(file.read_text() for file in files)
    names = [file.name.removesuffix(".yaml") for file in RUN_ELSEWHERE]
    assert [name for name in names if f'"{name}"' not in tests] == []


def test_no_block_escapes_by_its_language():
    assert BLOCKS
    found = [each for page in PAGES for each in blocks(page) if each not in BLOCKS]
    known = ("sh", "console", "text", "json")
    assert [it.where for it in found if it.language not in known or "apiVersion:" in it.text] == []
