"""The rule that tells a pod's QoS class, and where it stands in the order of eviction."""

from collections.abc import Iterator
from enum import StrEnum
from typing import Any

LABEL = "muster.sh/qos"

BATCH_CPU = "kubernetes.io/batch-cpu"
"""In whole millicores."""
BATCH_MEMORY = "kubernetes.io/batch-memory"
"""In bytes."""

KOORDINATOR_QOS = "koordinator.sh/qosClass"
KOORDINATOR_BAND = "koordinator.sh/priority-class"
KOORDINATOR_PRIORITY = "koordinator.sh/priority"


class Qos(StrEnum):
    """The values of the label."""

    LATENCY_SENSITIVE = "LatencySensitive"
    EXCLUSIVE = "Exclusive"
    BEST_EFFORT = "BestEffort"


KOORDINATOR_CLASSES = {
    "LSE": Qos.EXCLUSIVE,
    "LSR": Qos.EXCLUSIVE,
    "LS": Qos.LATENCY_SENSITIVE,
    "BE": Qos.BEST_EFFORT,
}
KOORDINATOR_BANDS = {
    "koord-free": range(3000, 4000),
    "koord-batch": range(5000, 6000),
    "koord-mid": range(7000, 8000),
    "koord-prod": range(9000, 10000),
}
BATCH_BANDS = ("koord-free", "koord-batch")


def qos_of(pod: dict[str, Any], koordinator: bool) -> Qos | None:
    """None is an ordinary pod: a service that asked for nothing more.

    Batch resources outrank any label, since what they are taken from can be taken back.
    """
    if asks_for_batch(pod):
        return Qos.BEST_EFFORT
    labels = _labels(pod)
    if labels.get(LABEL) in list(Qos):
        return Qos(labels[LABEL])
    if not koordinator:
        return None
    if KOORDINATOR_QOS in labels:
        return KOORDINATOR_CLASSES.get(labels[KOORDINATOR_QOS])
    return Qos.BEST_EFFORT if band_of(pod) in BATCH_BANDS else None


def asks_for_batch(pod: dict[str, Any]) -> bool:
    return any(BATCH_CPU in amounts or BATCH_MEMORY in amounts for amounts in _amounts(pod))


def band_of(pod: dict[str, Any]) -> str | None:
    """Koordinator's priority band. Its label outranks the pod's priority."""
    if (named := _labels(pod).get(KOORDINATOR_BAND)) in KOORDINATOR_BANDS:
        return named
    return next((name for name, band in KOORDINATOR_BANDS.items() if _priority(pod) in band), None)


def standing_of(pod: dict[str, Any], koordinator: bool) -> tuple[int, int]:
    """The lowest is evicted first: its priority, then Koordinator's sub-priority.

    A pod that a label puts in another band counts as the middle of that band.
    """
    priority = _priority(pod)
    if not koordinator:
        return priority, 0
    if (name := band_of(pod)) and priority not in (band := KOORDINATOR_BANDS[name]):
        priority = band[len(band) // 2]
    try:
        return priority, int(_labels(pod).get(KOORDINATOR_PRIORITY, "0"))
    except ValueError:
        return priority, 0


def _labels(pod: dict[str, Any]) -> dict[str, str]:
    return (pod.get("metadata") or {}).get("labels") or {}


def _priority(pod: dict[str, Any]) -> int:
    return (pod.get("spec") or {}).get("priority") or 0


def _amounts(pod: dict[str, Any]) -> Iterator[dict[str, Any]]:
    spec = pod.get("spec") or {}
    for container in [*(spec.get("initContainers") or []), *(spec.get("containers") or [])]:
        resources = container.get("resources") or {}
        yield resources.get("requests") or {}
        yield resources.get("limits") or {}
