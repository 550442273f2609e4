"""Puts manifests on the API server in the state that they describe, and takes them off again."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from bench.differential.cluster import Cluster
from bench.differential.probes import Probe
from muster.objects import Object, Objects
from muster.sandbox.api import Api
from muster.sandbox.reset import DEVICE_KINDS, remove_all, remove_workloads

_THREADS = 8
_PROTECTED_KINDS = ("PersistentVolume", "PersistentVolumeClaim")
"""Admission gives them a finalizer, which no controller is here to remove."""
_SWEPT_KINDS = ("ResourceClaim", *DEVICE_KINDS)
"""There are many, and none but a probe's, so they go by the collection."""


@contextmanager
def standing(api: Api, cluster: Cluster, probes: list[Probe]) -> Iterator[None]:
    """The cluster, and all that the probes need before their pods exist."""
    unowned = [item for probe in probes for item in probe.objects if item not in probe.owned]
    with (
        _present(api, cluster.namespaces),
        _present(api, [*cluster.nodes, *cluster.storage, *unowned]),
    ):
        try:
            _for_each(partial(_create, api), cluster.pods)
            yield
        finally:
            remove_workloads(api)


@contextmanager
def ready(api: Api, probes: list[Probe]) -> Iterator[Callable[[Probe], None]]:
    """Gives the function that submits a probe. Enter this before the scheduler starts.

    A scheduler lists everything before it decides, but later its watches may overtake each other.
    So a pod that owns a claim is made now, with its claim, and waits behind a scheduling gate.
    """
    claims = []
    for probe in (each for each in probes if each.owned):
        gated = probe.pod["spec"] | {"schedulingGates": [{"name": "example.com/not-yet"}]}
        uid = api.create(probe.pod | {"spec": gated})["metadata"]["uid"]
        for item in probe.owned:
            owners = [{"uid": uid, **each} for each in item["metadata"]["ownerReferences"]]
            claims.append(item | {"metadata": item["metadata"] | {"ownerReferences": owners}})

    def submit(probe: Probe) -> None:
        if probe.owned:
            opened = {"spec": {"schedulingGates": None}}
            api.patch("Pod", probe.name, opened, probe.pod["metadata"]["namespace"])
        else:
            api.create(probe.pod)

    with _present(api, claims):
        yield submit
    for namespace in {probe.pod["metadata"]["namespace"] for probe in probes}:
        unbound = f"{api.path('Pod', namespace=namespace)}?fieldSelector=spec.nodeName%3D"
        api.request("DELETE", unbound)


@contextmanager
def _present(api: Api, objects: Objects) -> Iterator[None]:
    _for_each(partial(_create, api), objects)
    try:
        yield
    finally:
        remove_all(api, *{item["kind"] for item in objects}.intersection(_SWEPT_KINDS))
        _for_each(partial(_remove, api), (o for o in objects if o["kind"] not in _SWEPT_KINDS))


def _for_each(action: Callable[[Object], None], objects: Iterable[Object]) -> None:
    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(action, objects))


def _create(api: Api, item: Object) -> None:
    kind, name, namespace = _address(item)
    # Creation drops a deletionTimestamp, and any status but a node's.
    api.create(item)
    if "status" in item and kind != "Node":
        api.patch(kind, name, {"status": item["status"]}, namespace, "status")
    if "deletionTimestamp" in item["metadata"]:
        api.delete(kind, name, namespace)


def _remove(api: Api, item: Object) -> None:
    kind, name, namespace = _address(item)
    if kind in _PROTECTED_KINDS:
        api.patch(kind, name, {"metadata": {"finalizers": None}}, namespace)
    if "deletionTimestamp" not in item["metadata"]:
        api.delete(kind, name, namespace)
    if kind == "Namespace":
        emptied: Object = api.get(kind, name) | {"spec": {"finalizers": []}}
        api.request("PUT", f"{api.path(kind, name)}/finalize", emptied)


def _address(item: Object) -> tuple[str, str, str]:
    return item["kind"], item["metadata"]["name"], item["metadata"].get("namespace", "")
