"""Builders of nodes, workloads and queues. Keywords that they do not name go into `spec`."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from muster.objects import Object
from muster.objects.names import (
    GPU,
    GPU_MEMORY_MIB,
    GPU_MODEL,
    GROUP,
    HOSTNAME,
    MAX_RUNTIME,
    MIN_MEMBER,
    PREEMPTIBLE,
    QUEUE,
    SHARE_COUNT,
    SHARE_DEVICES,
    SHARE_FRACTION,
    SHARE_MEMORY,
)

Quantity: TypeAlias = str | int | float


def node(
    name: str,
    gpus: int = 0,
    *,
    cpu: Quantity = 64,
    memory: Quantity = "512Gi",
    pods: int = 110,
    model: str | None = None,
    gpu_memory_mib: int | None = None,
    resources: Mapping[str, Quantity] | None = None,
    labels: Mapping[str, str] | None = None,
    **spec: Any,
) -> Object:
    room = _strings(
        {"cpu": cpu, "memory": memory, "pods": pods, GPU: gpus or None, **(resources or {})}
    )
    own_labels = {HOSTNAME: name, GPU_MODEL: model, GPU_MEMORY_MIB: gpu_memory_mib}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": _strings({**own_labels, **(labels or {})})},
        "spec": spec,
        "status": {
            "capacity": room,
            "allocatable": room,
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
        },
    }


def container(
    name: str = "main",
    gpus: int = 0,
    *,
    cpu: Quantity | None = None,
    memory: Quantity | None = None,
    resources: Mapping[str, Quantity] | None = None,
    **fields: Any,
) -> Object:
    # The API server wants a limit beside every request for an extended resource.
    limits = _strings({GPU: gpus or None, **(resources or {})})
    requests = _strings({"cpu": cpu, "memory": memory}) | limits
    return {
        "name": name,
        "image": "example.com/workload",
        "resources": {"requests": requests, "limits": limits},
        **fields,
    }


def pod(
    name: str,
    gpus: int = 0,
    *,
    cpu: Quantity | None = None,
    memory: Quantity | None = None,
    resources: Mapping[str, Quantity] | None = None,
    fraction: Quantity | None = None,
    gpu_memory: str | None = None,
    cards: int | None = None,
    claim: str | None = None,
    template: str | None = None,
    queue: str | None = None,
    group: str | None = None,
    min_member: int | None = None,
    preemptible: bool | None = None,
    max_runtime: str | None = None,
    namespace: str = "default",
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    **spec: Any,
) -> Object:
    """A pod for Muster. It takes `gpus` whole cards, or a share of each of `cards` cards.

    Or it takes the devices of the ResourceClaim named `claim`, or of one made from `template`.
    """
    main = container(gpus=gpus, cpu=cpu, memory=memory, resources=resources)
    if fraction is not None or gpu_memory is not None:
        source = {"fieldRef": {"fieldPath": f"metadata.annotations['{SHARE_DEVICES}']"}}
        main["env"] = [{"name": "NVIDIA_VISIBLE_DEVICES", "valueFrom": source}]
    if origin := _strings({"resourceClaimName": claim, "resourceClaimTemplateName": template}):
        main["resources"]["claims"] = [{"name": "devices"}]
        spec["resourceClaims"] = [{"name": "devices", **origin}]
    own_labels = {
        QUEUE: queue,
        GROUP: group,
        PREEMPTIBLE: None if preemptible is None else str(preemptible).lower(),
    }
    own_annotations = {
        MIN_MEMBER: min_member,
        MAX_RUNTIME: max_runtime,
        SHARE_FRACTION: fraction,
        SHARE_MEMORY: gpu_memory,
        SHARE_COUNT: cards,
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": namespace,
            "labels": _strings({**own_labels, **(labels or {})}),
            "annotations": _strings({**own_annotations, **(annotations or {})}),
        },
        "spec": {"schedulerName": "muster", "restartPolicy": "Never", "containers": [main], **spec},
    }


def pods(prefix: str, count: int, gpus: int = 0, **each: Any) -> list[Object]:
    """Like pods named `prefix-0`, `prefix-1` and so on."""
    return [pod(f"{prefix}-{index}", gpus, **each) for index in range(count)]


def gang(
    name: str, size: int, gpus: int = 0, *, minimum: int | None = None, **each: Any
) -> list[Object]:
    """The members of a gang that is described by labels alone."""
    return pods(name, size, gpus, group=name, min_member=minimum or size, **each)


def job(member: Object, count: int = 1, **spec: Any) -> Object:
    """A Job that runs so many pods like `member` at once. It has that pod's name."""
    meta = member["metadata"]
    template = {
        "metadata": {"labels": meta["labels"], "annotations": meta["annotations"]},
        "spec": member["spec"],
    }
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": meta["name"], "namespace": meta["namespace"]},
        "spec": {"completions": count, "parallelism": count, **spec, "template": template},
    }


def pod_group(name: str, namespace: str = "default", **spec: Any) -> Object:
    return {
        "apiVersion": "muster.sh/v1alpha1",
        "kind": "PodGroup",
        "metadata": {"name": name, "namespace": namespace},
        "spec": spec,
    }


def queue(
    name: str,
    *,
    guarantee: Quantity | Mapping[str, Quantity] | None = None,
    limit: Quantity | Mapping[str, Quantity] | None = None,
    **spec: Any,
) -> Object:
    """A bare quantity as `guarantee` or `limit` is a number of GPUs."""
    for field, amount in (("guarantee", guarantee), ("limit", limit)):
        if amount is not None:
            spec[field] = dict(amount) if isinstance(amount, Mapping) else {GPU: amount}
    return {
        "apiVersion": "muster.sh/v1alpha1",
        "kind": "Queue",
        "metadata": {"name": name},
        "spec": spec,
    }


def namespace(name: str, labels: Mapping[str, str] | None = None) -> Object:
    metadata = {"name": name, "labels": dict(labels or {})}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


def priority_class(name: str, value: int) -> Object:
    return {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": name},
        "value": value,
    }


def node_affinity(key: str, operator: str, *values: str) -> Object:
    """A pod's `affinity`, with one required term."""
    term = {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}
    required = {"nodeSelectorTerms": [term]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}


def _strings(values: Mapping[str, Quantity | None]) -> dict[str, str]:
    return {key: str(value) for key, value in values.items() if value is not None}
