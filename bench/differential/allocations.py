"""Checks that what a scheduler wrote into a placed probe's claims is what they asked for."""

from collections.abc import Iterator
from fractions import Fraction

from bench.differential import device_selectors
from muster.objects import Object, Objects
from muster.objects.amounts import Amounts, amounts, quantity
from muster.sandbox import admission, devices
from muster.sandbox.devices import Device

_FINALIZER = "resource.kubernetes.io/delete-protection"


class Judge:
    def __init__(self, objects: Objects, node: Object, nodes: Objects) -> None:
        """`objects` are the probe's, as they were before it was placed on `node`."""

        def of(kind: str) -> dict[str, Object]:
            return {each["metadata"]["name"]: each for each in objects if each["kind"] == kind}

        self._node, self._nodes = node, nodes
        self._claims, self._classes = of("ResourceClaim"), of("DeviceClass")
        self._rules = [rule["spec"] for rule in of("DeviceTaintRule").values()]
        self._devices = devices.inventory(of("ResourceSlice").values())

    def faults(self, pod: Object, written: dict[str, Object]) -> Iterator[str]:
        """`written` has the pod's claims by name, as they are now."""
        yield from devices.unusable(pod, self._node, written.get, self._devices)
        yield from devices.overdrawn((self._claims | written).values(), self._devices)
        for name, claim in written.items():
            before = self._claims[name]
            if "status" not in before:
                yield from (f"claim {name}: {fault}" for fault in self._in_claim(claim))
            elif devices.results(claim) != devices.results(before):
                yield f"claim {name} was allocated anew"
            elif not set(devices.users(before)) <= set(devices.users(claim)):
                yield f"claim {name} has lost a user"

    def _in_claim(self, claim: Object) -> Iterator[str]:
        results, wishes = devices.results(claim), claim["spec"]["devices"]
        if unknown := [key for key in map(devices.id_of, results) if key not in self._devices]:
            yield f"there is no device {unknown[0]}"
            return
        if _FINALIZER not in claim["metadata"].get("finalizers", ()):
            yield "it has no finalizer"
        chosen: dict[str, Object] = {}
        for request in wishes["requests"]:
            met = {name: of for name, of in _choices(request) if _given_to([name], results)}
            if len(met) != 1:
                yield f"request {request['name']} is met in {len(met)} ways"
            chosen |= met
        for name, wish in chosen.items():
            found = self._in_request(wish, _given_to([name], results))
            yield from (f"request {name}: {fault}" for fault in found)
        for constraint in wishes.get("constraints", ()):
            yield from self._in_constraint(constraint, results)
        if results:
            yield from self._in_reach(claim)
            yield from self._in_config(claim, chosen)

    def _in_request(self, wish: Object, results: Objects) -> Iterator[str]:
        suitable = {
            key
            for key, device in self._devices.items()
            if device.reaches(self._node) and self._selects(wish, device)
        }
        wanted = len(suitable) if wish.get("allocationMode") == "All" else wish.get("count", 1)
        if not len(results) == len(set(map(devices.id_of, results))) == wanted:
            yield f"it has not got {wanted} different devices"
        asked = amounts(wish.get("capacity", {}).get("requests"))
        for result in results:
            device = self._devices[key := devices.id_of(result)]
            if key not in suitable:
                yield f"{key} is not selected"
            if not all(admission.tolerates(wish, taint) for taint in self._taints(key)):
                yield f"{key} has a taint that is not tolerated"
            if bool(result.get("adminAccess")) != bool(wish.get("adminAccess")):
                yield f"{key} is given with the wrong access"
            if any(device.capacity.get(name, 0) < amount for name, amount in asked.items()):
                yield f"{key} is too small"
            recorded = "shareID" in result, amounts(result.get("consumedCapacity"))
            if recorded != (device.is_shareable, _consumption(device, asked)):
                yield f"the share of {key} is recorded wrongly"

    def _in_constraint(self, constraint: Object, results: Objects) -> Iterator[str]:
        name = constraint.get("matchAttribute") or constraint["distinctAttribute"]
        bound = _given_to(constraint.get("requests", []), results)
        values = [self._devices[devices.id_of(result)].attribute(name) for result in bound]
        different = min(1, len(values)) if "matchAttribute" in constraint else len(values)
        if None in values or len(set(values)) != different:
            yield f"the constraint on {name} is broken by {values}"

    def _in_reach(self, claim: Object) -> Iterator[str]:
        """A later pod that shares the claim goes by this selector alone."""
        selector = claim["status"]["allocation"].get("nodeSelector")
        given = [self._devices[devices.id_of(result)] for result in devices.results(claim)]
        for node in self._nodes:
            admitted = selector is None or admission.selects(selector, node)
            if admitted != all(device.reaches(node) for device in given):
                yield f"its nodeSelector is wrong about {node['metadata']['name']}"

    def _in_config(self, claim: Object, chosen: dict[str, Object]) -> Iterator[str]:
        copied = claim["status"]["allocation"]["devices"].get("config", ())
        own = claim["spec"]["devices"].get("config", ())
        for name, wish in chosen.items():
            of_class = self._classes[wish["deviceClassName"]]["spec"].get("config", ())
            wanted = [
                *(("FromClass", each["opaque"]) for each in of_class),
                *(("FromClaim", each["opaque"]) for each in own if _is_about(each, name)),
            ]
            if wanted != [(c["source"], c["opaque"]) for c in copied if _is_about(c, name)]:
                yield f"request {name} has the wrong configuration"

    def _selects(self, chooser: Object, device: Device) -> bool:
        """`chooser` is a request, or the selector of a taint rule."""
        of_class = self._classes.get(chooser.get("deviceClassName", ""), {}).get("spec", {})
        selectors = (*of_class.get("selectors", ()), *chooser.get("selectors", ()))
        return all(device_selectors.holds(each["cel"]["expression"], device) for each in selectors)

    def _taints(self, key: devices.DeviceId) -> Iterator[Object]:
        yield from self._devices[key].fields.get("taints", ())
        for rule in self._rules:
            chooser, address = (
                rule["deviceSelector"],
                zip(("driver", "pool", "device"), key, strict=True),
            )
            is_named = all(chooser.get(field, value) == value for field, value in address)
            if is_named and self._selects(chooser, self._devices[key]):
                yield rule["taint"]


def _choices(request: Object) -> list[tuple[str, Object]]:
    """The ways to meet a request, by the name that a result then has."""
    if "exactly" in request:
        return [(request["name"], request["exactly"])]
    return [(f"{request['name']}/{each['name']}", each) for each in request["firstAvailable"]]


def _is_about(entry: Object, request: str) -> bool:
    named = entry.get("requests")
    return not named or request in named or request.partition("/")[0] in named


def _given_to(requests: list[str], results: Objects) -> Objects:
    return [each for each in results if _is_about({"requests": requests}, each["request"])]


def _consumption(device: Device, asked: Amounts) -> dict[str, Fraction | None]:
    """None for an amount that the device's policy does not allow."""

    def of(name: str, capacity: Object) -> Fraction | None:
        policy = capacity.get("requestPolicy", {})
        if name not in asked:
            return quantity(policy.get("default", capacity["value"]))
        if "validValues" in policy:
            enough = (each for each in map(quantity, policy["validValues"]) if each >= asked[name])
            return min(enough, default=None)
        bounds = amounts(policy.get("validRange"))
        amount = max(asked[name], bounds.get("min", Fraction()))
        if "step" in bounds:
            amount += (bounds["min"] - amount) % bounds["step"]
        return amount if amount <= bounds.get("max", amount) else None

    shared = device.fields.get("capacity", {}) if device.is_shareable else {}
    return {name: of(name, capacity) for name, capacity in shared.items()}
