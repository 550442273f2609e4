"""One control plane for the whole run, emptied after every test that uses it."""

import os

import hypothesis
import pytest

from muster.sandbox.control_plane import NAMESPACE, ControlPlane
from muster.sandbox.kubelet import Kubelet
from muster.sandbox.reset import remove_nodes, remove_workloads
from muster.sandbox.scheduler import Muster

# Kubernetes' programs inherit these. Collecting garbage less often saves a sixth of the CPU time.
os.environ.setdefault("GOGC", "400")
os.environ.setdefault("GOMEMLIMIT", "1GiB")

hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def plane():
    """Real etcd and kube-apiserver, with the chart installed by Helm and Muster not running."""
    with ControlPlane() as plane:
        plane.install_chart()
        yield plane


@pytest.fixture
def api(plane):
    """The administrator's client. Workloads, nodes, Muster's lease and settings are reset after."""
    api = plane.api
    settings = api.get("ConfigMap", "muster", NAMESPACE)
    api.delete_all("Lease", NAMESPACE)  # The chart makes empty ones.
    yield api
    remove_workloads(api)
    remove_nodes(api)
    api.delete_all("Lease", NAMESPACE)
    del settings["metadata"]["resourceVersion"], settings["metadata"]["uid"]
    if api.find("ConfigMap", "muster", NAMESPACE):
        api.request("PUT", api.path("ConfigMap", "muster", NAMESPACE), settings)
    else:
        api.create(settings)


@pytest.fixture
def kubelet(api):
    with Kubelet(api) as kubelet:
        yield kubelet


@pytest.fixture
def start_muster(plane, api):
    """Starts `muster run` with the given arguments. A failed test shows the logs."""
    started = []

    def start(*arguments, forked=True, **options):
        started.append(Muster(plane, *arguments, forked=forked, **options))
        return started[-1]

    yield start
    for muster in started:
        muster.process.kill()
        print(f"--- muster run, pid {muster.process.pid}\n{muster.process.log()[-6000:]}")
