"""Empties a control plane, which is much quicker than starting another."""

from functools import partial

from muster.sandbox.api import Api, ApiError
from muster.sandbox.polling import wait_for

# Owners come before what they own.
_WORKLOAD_KINDS = (
    *("CronJob", "Job", "Deployment", "ReplicaSet", "StatefulSet", "ControllerRevision"),
    *("Pod", "PodGroup", "Queue", "Reservation", "NodeUsage", "PodDisruptionBudget"),
    *("ResourceClaimTemplate", "ResourceClaim"),
    *("GangRecord", "EvictionRecord", "UsageRecord", "UsageDay", "Event"),
)
DEVICE_KINDS = ("ResourceSlice", "DeviceClass", "DeviceTaintRule")


def remove_workloads(api: Api) -> None:
    """Remove all that users submit and schedulers write. Stop the scheduler first."""
    remove_all(api, *_WORKLOAD_KINDS)


def remove_nodes(api: Api) -> None:
    """With their devices."""
    remove_all(api, "Node", "NodeUsage", *DEVICE_KINDS)


def remove_all(api: Api, *kinds: str) -> None:
    """Remove every object of these kinds, whatever its finalizers."""
    for kind in kinds:
        wait_for(partial(_sweep, api, kind), f"every {kind} to go", 300)


def _sweep(api: Api, kind: str) -> bool:
    # The chart's own objects stay.
    if not (left := api.list(kind, labelSelector="app.kubernetes.io/managed-by!=Helm")):
        return True
    for item in left:
        meta = item["metadata"]
        if meta.get("finalizers"):
            try:
                patch = {"metadata": {"finalizers": None}}
                api.patch(kind, meta["name"], patch, meta.get("namespace", ""))
            except ApiError as error:
                if error.status != 404:
                    raise
    for namespace in {item["metadata"].get("namespace", "") for item in left}:
        api.delete_all(kind, namespace)
    return False
