import pytest

from muster.objects.manifests import namespace, priority_class
from muster.objects.names import QUEUE

pytest.register_assert_rewrite("scene")

from operators import Operators  # noqa: E402
from scene import Scene  # noqa: E402


@pytest.fixture
def cluster(plane, kubelet, start_muster):
    scene = Scene(plane, kubelet, start_muster)
    yield scene
    scene.clean_up()


@pytest.fixture
def operators(cluster):
    return Operators(cluster)


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    """Audit after each test that has passed, as a part of that test."""
    result = yield
    if scene := pyfuncitem.funcargs.get("cluster"):
        scene.expect_promises_kept()
    return result


@pytest.fixture
def other_namespace(api):
    """Kept for the whole run, because only a controller could finish deleting it."""
    if not api.find("Namespace", "other"):
        api.create(namespace("other"))
    yield "other"
    api.patch("Namespace", "other", {"metadata": {"labels": {QUEUE: None}}})


@pytest.fixture
def high(cluster):
    """Keywords that give a pod a priority above the default."""
    cluster.add(priority_class("high", 100))
    return {"priorityClassName": "high"}
