import pytest
import yaml

from muster.sandbox.control_plane import CHART, NAMESPACE


@pytest.fixture
def render(plane):
    """The chart's objects by kind and name, given values as YAML."""

    def render(values=""):
        arguments = ("template", "muster", CHART, "--namespace", NAMESPACE, "--values", "-")
        objects = filter(None, yaml.safe_load_all(plane.helm(*arguments, stdin=values)))
        return {(each["kind"], each["metadata"]["name"]): each for each in objects}

    return render
