"""Quantities and pod requests as exact fractions, worked out as the kubelet does."""

import math
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from functools import lru_cache
from typing import TypeAlias

from muster.objects import Object, pods, quantities
from muster.objects.names import GPU_MEMORY_MIB, SHARE_FRACTION, SHARE_MEMORY

Amounts: TypeAlias = dict[str, Fraction]


@lru_cache(maxsize=4096)
def quantity(text: str | float) -> Fraction:
    """For one that the API server has taken. Raises ValueError."""
    if (amount := quantities.quantity(str(text))) is None:
        raise ValueError(f"{text!r} is not a quantity")
    return amount


def in_words(amount: Fraction) -> str:
    return str(amount) if amount.denominator == 1 else f"{float(amount):.6f}".rstrip("0")


def amounts(written: Mapping[str, str | float] | None) -> Amounts:
    return {name: quantity(text) for name, text in (written or {}).items()}


def total(parts: Iterable[Amounts]) -> Amounts:
    result: Amounts = {}
    for part in parts:
        for name, amount in part.items():
            result[name] = result.get(name, 0) + amount
    return result


def requested(pod: Object) -> Amounts:
    """What the pod's spec asks of a node, its own slot among the node's pods included."""
    return _requests(pod, {})


def allocated(pod: Object) -> Amounts:
    """What the node has granted. It differs from `requested` while a resize is outstanding."""
    status = pod.get("status", {})
    granted = {
        each["name"]: each["allocatedResources"]
        for each in status.get("containerStatuses", []) + status.get("initContainerStatuses", [])
        if "allocatedResources" in each
    }
    return _requests(pod, granted)


def share(pod: Object, node: Object) -> Fraction:
    """The part that a sharer takes of each of its cards on this node."""
    notes = pods.share_keys(pod)
    if SHARE_FRACTION in notes:
        return quantity(notes[SHARE_FRACTION])
    return quantity(notes[SHARE_MEMORY]) / quantity(f"{pods.labels(node)[GPU_MEMORY_MIB]}Mi")


def peak(spec: Object, of: Callable[[Object], Amounts]) -> Amounts:
    """The most that a pod's containers need at any one time, given what each needs."""
    # An init container runs beside the sidecars declared before it, and beside nothing else.
    sidecars: Amounts = {}
    stages = []
    for container in spec.get("initContainers", ()):
        stages.append(total([sidecars, of(container)]))
        if container.get("restartPolicy") == "Always":
            sidecars = stages[-1]
    stages.append(total([sidecars, *map(of, spec["containers"])]))
    return {name: max(stage.get(name, Fraction()) for stage in stages) for name in total(stages)}


def _requests(pod: Object, granted: Mapping[str, Mapping[str, str]]) -> Amounts:
    def of(container: Object) -> Amounts:
        return amounts(
            granted.get(container["name"], container.get("resources", {}).get("requests"))
        )

    spec = pod["spec"]
    most = peak(spec, of) | amounts(spec.get("resources", {}).get("requests"))
    whole = total([most, amounts(spec.get("overhead")), {"pods": Fraction(1)}])
    return {name: _round_up(name, amount) for name, amount in whole.items() if amount}


def _round_up(resource: str, amount: Fraction) -> Fraction:
    units = 1000 if resource == "cpu" else 1
    return Fraction(math.ceil(amount * units), units)
