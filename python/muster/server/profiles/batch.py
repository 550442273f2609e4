"""Rewrites a pod to ask for batch resources in place of CPU and memory.

A pod's overhead stays as it is: the API server refuses one that differs from its RuntimeClass's.
"""

from collections.abc import Iterator
from fractions import Fraction
from math import ceil
from typing import NamedTuple

from muster.config import qos
from muster.objects import Object
from muster.objects.quantities import quantity
from muster.server.pods import containers_of, lasting_containers


class _Resource(NamedTuple):
    plain: str
    batch: str
    scale: int
    """How many of the batch resource make one of the plain."""


_RESOURCES = (_Resource("cpu", qos.BATCH_CPU, 1000), _Resource("memory", qos.BATCH_MEMORY, 1))
_SIDES = ("requests", "limits")


def has_huge_pages(pod: Object) -> bool:
    """The API server refuses those without CPU or memory beside them."""
    return any(
        name.startswith("hugepages-")
        for owner in (pod["spec"], *containers_of(pod).values())
        for side in _SIDES
        for name in _amounts(owner, side)
    )


def make_batch(pod: Object) -> list[str]:
    """Changes `pod`, and returns what of it is not honoured."""
    not_honoured = []
    for resource in _RESOURCES:
        for container in containers_of(pod).values():
            _rename(container, resource)
        not_honoured += _hand_down(pod, resource)
    if not any((pod["spec"].get("resources") or {}).values()):
        pod["spec"].pop("resources", None)
    _keep_references(pod)
    return not_honoured


def _rename(container: Object, resource: _Resource) -> None:
    for side in _SIDES:
        amounts = _amounts(container, side)
        if (amount := _take(amounts, resource)) is not None:
            # Before a second call, a LimitRange gives its defaults again to what seems to lack any.
            amounts.setdefault(resource.batch, _written(amount, resource))


def _hand_down(pod: Object, resource: _Resource) -> list[str]:
    """Only containers can ask for batch resources, so they get what the pod asks as a whole."""
    request, limit = (_take(_amounts(pod["spec"], side), resource) for side in _SIDES)
    lasting = lasting_containers(pod)
    if limit is not None:
        for container in containers_of(pod).values():
            if _amount(container, "limits", resource) is None:
                _set(container, "limits", resource, limit)
                # A limit without a request would be taken for both.
                _set(container, "requests", resource, _amount(container, "requests", resource) or 0)
    rest = (request or 0) - sum(_amount(each, "requests", resource) or 0 for each in lasting)
    for container in lasting:
        own, most = (_amount(container, side, resource) for side in _SIDES)
        more = rest if most is None else min(rest, most - (own or 0))
        if more > 0:
            _set(container, "requests", resource, (own or 0) + more)
            rest -= more
    if (
        limit is not None
        and sum(_amount(each, "limits", resource) or 0 for each in lasting) > limit
    ):
        return [
            f"spec.resources.limits.{resource.plain} is not honoured for the pod as a whole: "
            "in a batch pod it limits each container by itself"
        ]
    return []


def _keep_references(pod: Object) -> None:
    """The downward API knows no batch resources, and would tell of no request or the whole node."""
    containers = {each.get("name"): each for each in containers_of(pod).values()}
    for container in containers.values():
        for entry in container.get("env") or ():
            reference = (entry.get("valueFrom") or {}).get("resourceFieldRef") or {}
            target = containers.get(reference.get("containerName") or container.get("name"))
            if (value := _value(reference, target)) is not None:
                del entry["valueFrom"]
                entry["value"] = value
    for item in _downward_files(pod):
        reference = item.get("resourceFieldRef") or {}
        if (value := _value(reference, containers.get(reference.get("containerName")))) is not None:
            # A file can have no literal content.
            key = f"muster.sh/downward-{value}"
            metadata = pod["metadata"]
            metadata["annotations"] = metadata.get("annotations") or {}
            metadata["annotations"][key] = value
            del item["resourceFieldRef"]
            item["fieldRef"] = {"apiVersion": "v1", "fieldPath": f"metadata.annotations['{key}']"}


def _downward_files(pod: Object) -> Iterator[Object]:
    for volume in pod["spec"].get("volumes") or ():
        for source in (volume, *((volume.get("projected") or {}).get("sources") or ())):
            yield from (source.get("downwardAPI") or {}).get("items") or ()


def _value(reference: Object, container: Object | None) -> str | None:
    """As the kubelet would have given it. None where it will give the same as before."""
    side, _, name = reference.get("resource", "").partition(".")
    resource = next((each for each in _RESOURCES if each.plain == name), None)
    if not (container and resource and side in _SIDES):
        return None
    amount = _amount(container, side, resource)
    divisor = quantity(str(reference.get("divisor", 1))) or 1
    return str(ceil(Fraction(amount, resource.scale) / divisor)) if amount else None


def _amounts(owner: Object, side: str) -> Object:
    return (owner.get("resources") or {}).get(side) or {}


def _take(amounts: Object, resource: _Resource) -> int | None:
    """What is no amount stays, for the API server to refuse."""
    if (amount := quantity(str(amounts.get(resource.plain)))) is None:
        return None
    del amounts[resource.plain]
    return ceil(amount * resource.scale)


def _amount(container: Object, side: str, resource: _Resource) -> int | None:
    amount = quantity(str(_amounts(container, side).get(resource.batch)))
    return None if amount is None else ceil(amount)


def _set(container: Object, side: str, resource: _Resource, amount: int) -> None:
    amounts = _amounts(container, side) | {resource.batch: _written(amount, resource)}
    container["resources"] = (container.get("resources") or {}) | {side: amounts}


def _written(amount: int, resource: _Resource) -> str:
    mebibytes, rest = divmod(amount, 1 << 20)
    return f"{mebibytes}Mi" if resource.plain == "memory" and not rest else str(amount)
