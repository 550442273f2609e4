"""Builders for dynamic resource allocation: slices, classes, claims and taint rules."""

from collections.abc import Mapping, Sequence
from typing import Any

from muster.objects import Object, Objects
from muster.objects.manifests import Quantity

DRIVER = "gpu.nvidia.com"
"""Also the name of the class that has all its devices."""
ADMIN_ACCESS = "resource.kubernetes.io/admin-access"
"""Only a namespace in which this label is "true" may have claims with `adminAccess`."""

_MOST_DEVICES_A_SLICE = 128
_VALUE_FIELDS = {bool: "bool", int: "int", str: "string"}


def device(
    name: str,
    attributes: Mapping[str, bool | int | str | Object] | None = None,
    *,
    capacity: Mapping[str, Quantity | Object] | None = None,
    consumes: Mapping[str, Mapping[str, Quantity]] | None = None,
    **fields: Any,
) -> Object:
    """`consumes` is by counter set. A value that is a dictionary is taken as it is."""
    typed = {
        key: value if isinstance(value, dict) else {_VALUE_FIELDS[type(value)]: value}
        for key, value in (attributes or {}).items()
    }
    drawn = [{"counterSet": key, "counters": _values(of)} for key, of in (consumes or {}).items()]
    given = _given(attributes=typed, capacity=_values(capacity or {}), consumesCounters=drawn)
    return {"name": name, **given, **fields}


def pool(
    name: str,
    *slices: Objects,
    driver: str = DRIVER,
    generation: int = 1,
    counters: Mapping[str, Mapping[str, Quantity]] | None = None,
    **reach: Any,
) -> Objects:
    """A ResourceSlice for each list of devices. By default they are on the node of that name."""
    sets = [{"name": key, "counters": _values(of)} for key, of in (counters or {}).items()]
    spec = {
        "driver": driver,
        "pool": {"name": name, "generation": generation, "resourceSliceCount": len(slices)},
        **_given(sharedCounters=sets),
        **(reach or {"nodeName": name}),
    }
    return [
        _manifest("ResourceSlice", f"{name}-{generation}-{index}.{driver}", spec | {"devices": of})
        for index, of in enumerate(slices)
    ]


def gpu_pool(node: str, count: int, **each: Any) -> Objects:
    """So many like devices on a node, named `gpu-0`, `gpu-1` and so on."""
    gpus = [device(f"gpu-{index}", {"index": index}, **each) for index in range(count)]
    starts = range(0, count, _MOST_DEVICES_A_SLICE)
    return pool(node, *(gpus[start : start + _MOST_DEVICES_A_SLICE] for start in starts))


def device_class(
    name: str = DRIVER, driver: str = DRIVER, where: Sequence[str] = (), **spec: Any
) -> Object:
    chosen = selectors([f'device.driver == "{driver}"', *where])
    return _manifest("DeviceClass", name, {"selectors": chosen, **spec})


def selectors(expressions: Sequence[str]) -> Objects:
    return [{"cel": {"expression": each}} for each in expressions]


def request(
    name: str = "gpu",
    count: int | None = None,
    *,
    of: str = DRIVER,
    where: Sequence[str] = (),
    capacity: Mapping[str, Quantity] | None = None,
    **fields: Any,
) -> Object:
    """For devices of the class `of` that meet the CEL expressions in `where`."""
    amounts = {key: str(amount) for key, amount in (capacity or {}).items()}
    given = _given(count=count, selectors=selectors(where), capacity=_given(requests=amounts))
    return {"name": name, "exactly": {"deviceClassName": of, **given, **fields}}


def first_available(name: str, *requests: Object) -> Object:
    choices = [{"name": each["name"], **each["exactly"]} for each in requests]
    return {"name": name, "firstAvailable": choices}


def claim(name: str, *requests: Object, namespace: str = "default", **fields: Any) -> Object:
    """With no request given, for one GPU. Other keywords go beside the requests."""
    spec = {"devices": {"requests": list(requests or [request()]), **fields}}
    return _manifest("ResourceClaim", name, spec, namespace=namespace)


def claim_template(name: str, *requests: Object, **fields: Any) -> Object:
    model = claim(name, *requests, **fields)
    return model | {"kind": "ResourceClaimTemplate", "spec": {"spec": model["spec"]}}


def allocated(unmet: Object, results: Objects, users: Objects, **allocation: Any) -> Object:
    """The claim with the status that a scheduler gives it. Of a user, name and UID are read."""
    reserved = [
        {"resource": "pods", "name": meta["name"], "uid": meta["uid"]}
        for meta in (user["metadata"] for user in users)
    ]
    given = {"devices": {"results": results}, **allocation}
    return unmet | {"status": {"allocation": given, "reservedFor": reserved}}


def only_on(node: str) -> Object:
    """The `nodeSelector` of an allocation of one node's own devices."""
    field = {"key": "metadata.name", "operator": "In", "values": [node]}
    return {"nodeSelectorTerms": [{"matchFields": [field]}]}


def taint_rule(name: str, taint: Object, **selector: Any) -> Object:
    rule = _manifest("DeviceTaintRule", name, {"deviceSelector": selector, "taint": taint})
    return rule | {"apiVersion": "resource.k8s.io/v1alpha3"}


def _manifest(kind: str, name: str, spec: Object, **metadata: str) -> Object:
    metadata = {"name": name, **metadata}
    return {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec}


def _values(amounts: Mapping[str, Quantity | Object]) -> Object:
    return {
        key: each if isinstance(each, dict) else {"value": str(each)}
        for key, each in amounts.items()
    }


def _given(**fields: object) -> Object:
    return {key: value for key, value in fields.items() if value}
