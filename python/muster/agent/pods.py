"""What the agent needs to know of a pod. It is small, since it is also kept on the node."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated

from pydantic import Field

from muster.agent.policy.amounts import Amounts
from muster.config.qos import BATCH_CPU, BATCH_MEMORY, Qos, qos_of, standing_of
from muster.objects import Object
from muster.objects.quantities import quantity

UNLIMITED = 1 << 62
"""No limit, and also any amount as large."""

_ORDINARY = ("cpu", "memory")
_BATCH = (BATCH_CPU, BATCH_MEMORY)
_MIRROR = "kubernetes.io/config.mirror"


@dataclass(frozen=True, slots=True)
class Container:
    id: str
    """Empty until it has started."""
    request: Amounts
    limit: Amounts
    """The one that the kubelet applies."""
    batch_limit: Amounts


@dataclass(frozen=True, slots=True)
class Pod:
    namespace: str
    name: str
    uid: str
    kubelet_uid: Annotated[str, Field(pattern=r"^[^\x00/]*$")]
    """What its cgroup is named for. A static pod has another than its mirror in the API."""
    qos: Qos | None
    standing: tuple[int, int]
    request: Amounts
    """Batch resources included, as in `limit`."""
    limit: Amounts
    containers: tuple[Container, ...]
    static_cpus: int
    """The CPUs that a kubelet with the static CPU manager gives it alone."""
    started: float | None
    """When its newest container did."""
    grace_period: int
    is_terminating: bool

    @property
    def is_batch(self) -> bool:
        return self.qos is Qos.BEST_EFFORT

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


def read_pod(pod: Object, koordinator: bool) -> Pod | None:
    """None if it has ended."""
    metadata, spec, status = pod["metadata"], pod["spec"], pod.get("status") or {}
    if status.get("phase") in ("Succeeded", "Failed"):
        return None
    statuses = [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]
    ids = {each["name"]: each.get("containerID", "").rpartition("/")[2] for each in statuses}
    containers = tuple(
        Container(
            ids.get(each["name"], ""),
            _asked(each, "requests"),
            _stated(each, "limits", _ORDINARY, UNLIMITED),
            _stated(each, "limits", _BATCH, UNLIMITED),
        )
        for each in [*spec.get("initContainers", ()), *spec["containers"]]
    )
    # Anyone can write that annotation, so it gives no class to the cgroup that it names.
    mirrored = (metadata.get("annotations") or {}).get(_MIRROR, "")
    is_static = re.fullmatch("[0-9a-f]{32}", mirrored)
    whole = [each.request.cpu // 1000 for each in containers if each.request.cpu % 1000 == 0]
    return Pod(
        namespace=metadata["namespace"],
        name=metadata["name"],
        uid=metadata["uid"],
        kubelet_uid=mirrored if is_static else metadata["uid"],
        qos=None if is_static else qos_of(pod, koordinator),
        standing=standing_of(pod, koordinator),
        request=_of_pod(spec, "requests"),
        limit=_of_pod(spec, "limits"),
        containers=containers,
        static_cpus=sum(whole) if status.get("qosClass") == "Guaranteed" else 0,
        started=_started(status, statuses),
        grace_period=max(spec.get("terminationGracePeriodSeconds", 30), 0),
        is_terminating="deletionTimestamp" in metadata,
    )


def read_amounts(
    quantities: Object, names: tuple[str, str] = _ORDINARY, absent: int = 0
) -> Amounts:
    def read(name: str) -> int:
        if name not in quantities:
            return absent
        # The API server refuses a negative one, so what cannot be read is too large.
        if (amount := quantity(str(quantities[name]))) is None:
            return UNLIMITED
        return min(math.ceil(amount * (1000 if name == "cpu" else 1)), UNLIMITED) or absent

    return Amounts(*map(read, names))


def _stated(holder: Object, kind: str, names: tuple[str, str], absent: int) -> Amounts:
    return read_amounts((holder.get("resources") or {}).get(kind) or {}, names, absent)


def _asked(container: Object, kind: str) -> Amounts:
    """Ordinary and batch amounts as one. Requests add up, and the lower limit holds."""
    absent = UNLIMITED if kind == "limits" else 0
    both = zip(
        *(_stated(container, kind, names, absent) for names in (_ORDINARY, _BATCH)), strict=True
    )
    return Amounts(*(min(pair) if absent else sum(pair) for pair in both))


def _of_pod(spec: Object, kind: str) -> Amounts:
    own = _stated(spec, kind, _ORDINARY, 0)
    overhead = spec.get("overhead") or {}
    extras = zip(read_amounts(overhead), read_amounts(overhead, _BATCH), strict=True)
    peaks = (
        _peak(spec, lambda each: _asked(each, kind).cpu),
        _peak(spec, lambda each: _asked(each, kind).memory),
    )
    return Amounts(
        *(
            min((stated or peak) + sum(extra), UNLIMITED)
            for stated, peak, extra in zip(own, peaks, extras, strict=True)
        )
    )


def _peak(spec: Object, of: Callable[[Object], int]) -> int:
    """An init container runs beside the sidecars declared before it, and beside nothing else."""
    sidecars = peak = 0
    for container in spec.get("initContainers", ()):
        peak = max(peak, sidecars + of(container))
        if container.get("restartPolicy") == "Always":
            sidecars += of(container)
    return max(peak, sidecars + sum(map(of, spec["containers"])))


def _started(status: Object, containers: list[Object]) -> float | None:
    if status.get("phase") != "Running":
        return None
    moments = [each.get("state", {}).get("running", {}).get("startedAt") for each in containers]
    known = filter(None, [status.get("startTime"), *moments])
    return max((datetime.fromisoformat(each).timestamp() for each in known), default=None)
