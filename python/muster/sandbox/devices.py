"""What ResourceSlices and ResourceClaims say: which devices there are, and who has them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from muster.objects import Object, Objects
from muster.objects.amounts import Amounts, amounts, in_words, total
from muster.sandbox import admission


class DeviceId(NamedTuple):
    driver: str
    pool: str
    name: str

    def __str__(self) -> str:
        return "/".join(self)


@dataclass(frozen=True)
class Device:
    fields: Object
    slice_spec: Object

    def reaches(self, node: Object) -> bool:
        reach = self.fields if self.slice_spec.get("perDeviceNodeSelection") else self.slice_spec
        if "nodeSelector" in reach:
            return admission.selects(reach["nodeSelector"], node)
        return bool(reach.get("allNodes") or reach["nodeName"] == node["metadata"]["name"])

    def attribute(self, name: str) -> object:
        """Its value, or None. A name without a domain is in the driver's."""
        own = f"{self.slice_spec['driver']}/"
        for key, typed in self.fields.get("attributes", {}).items():
            if key.removeprefix(own) == name.removeprefix(own):
                return next(iter(typed.values()))
        return None

    @property
    def capacity(self) -> Amounts:
        return _values(self.fields.get("capacity", {}))

    @property
    def is_shareable(self) -> bool:
        return bool(self.fields.get("allowMultipleAllocations"))


Inventory: TypeAlias = Mapping[DeviceId, Device]


def inventory(slices: Iterable[Object]) -> Inventory:
    """The devices in the latest generation of each pool."""
    pools: defaultdict[tuple[str, str], Objects] = defaultdict(list)
    for spec in (each["spec"] for each in slices):
        pools[spec["driver"], spec["pool"]["name"]].append(spec)
    return {
        DeviceId(*pool, fields["name"]): Device(fields, spec)
        for pool, specs in pools.items()
        for spec in specs
        if spec["pool"]["generation"] == max(each["pool"]["generation"] for each in specs)
        for fields in spec.get("devices", ())
    }


def results(claim: Object) -> Objects:
    allocation = claim.get("status", {}).get("allocation", {})
    return list(allocation.get("devices", {}).get("results", ()))


def holdings(claim: Object) -> Objects:
    """The results that take something from others, as those with admin access do not."""
    return [result for result in results(claim) if not result.get("adminAccess")]


def id_of(result: Object) -> DeviceId:
    return DeviceId(result["driver"], result["pool"], result["device"])


def users(claim: Object) -> list[str]:
    """The UIDs of those that it is reserved for."""
    return [each["uid"] for each in claim.get("status", {}).get("reservedFor", ())]


def claim_names(pod: Object) -> list[str]:
    """For a claim that is yet to be made from its template, a name that no claim can have."""
    statuses = pod.get("status", {}).get("resourceClaimStatuses", ())
    made = {each["name"]: each.get("resourceClaimName") for each in statuses}
    names = (
        each.get("resourceClaimName") or made.get(each["name"], f"<{each['name']}>")
        for each in pod["spec"].get("resourceClaims", ())
    )
    return list(filter(None, names))


def unusable(
    pod: Object, node: Object, find: Callable[[str], Object | None], devices: Inventory
) -> Iterator[str]:
    """Why the pod cannot have its claims on this node. `find` gives a claim by its name."""
    for name in claim_names(pod):
        claim = find(name)
        if claim is None or "allocation" not in claim.get("status", {}):
            yield f"claim {name} is not allocated"
            continue
        if pod["metadata"]["uid"] not in users(claim):
            yield f"claim {name} is not reserved for it"
        reach = claim["status"]["allocation"].get("nodeSelector")
        if reach and not admission.selects(reach, node):
            yield f"claim {name} is allocated for other nodes"
        for key in map(id_of, results(claim)):
            if key in devices and not devices[key].reaches(node):
                yield f"device {key} is out of the node's reach"


def overdrawn(claims: Iterable[Object], devices: Inventory) -> Iterator[str]:
    """Each device that is given twice, and each capacity or counter of which too much is."""
    given: defaultdict[DeviceId, Objects] = defaultdict(list)
    for claim in claims:
        for result in holdings(claim):
            given[id_of(result)].append(result)
    for key, uses in given.items():
        device = devices.get(key)
        shares = {use["shareID"] for use in uses if "shareID" in use}
        if len(uses) > 1 and (len(shares) < len(uses) or (device and not device.is_shareable)):
            yield f"device {key} is given {len(uses)} times"
        if device:
            used = total(amounts(use.get("consumedCapacity")) for use in uses)
            yield from _excesses(f"device {key}", used, device.capacity)
    yield from _overdrawn_counters(given, devices)


def _overdrawn_counters(in_use: Iterable[DeviceId], devices: Inventory) -> Iterator[str]:
    room = {
        DeviceId(key.driver, key.pool, each["name"]): each["counters"]
        for key, device in devices.items()
        for each in device.slice_spec.get("sharedCounters", ())
    }
    drawn: defaultdict[DeviceId, list[Amounts]] = defaultdict(list)
    for key in filter(devices.__contains__, in_use):
        for each in devices[key].fields.get("consumesCounters", ()):
            drawn[key._replace(name=each["counterSet"])].append(_values(each["counters"]))
    for key, parts in drawn.items():
        yield from _excesses(f"counter set {key}", total(parts), _values(room[key]))


def _excesses(what: str, used: Amounts, room: Amounts) -> Iterator[str]:
    for name, most in room.items():
        if used.get(name, 0) > most:
            yield f"{what} is overdrawn: {name} is at {in_words(used[name])} of {in_words(most)}"


def _values(fields: Object) -> Amounts:
    return amounts({name: each["value"] for name, each in fields.items()})
