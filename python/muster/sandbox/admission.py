"""The checks that a kubelet makes before it runs a pod, whatever the scheduler thought."""

from collections.abc import Collection, Iterator

from muster.objects import Object, pods
from muster.objects.amounts import Amounts, amounts, requested, total
from muster.sandbox import numa

UNPREPARED = "FailedPrepareDynamicResources"
"""A real kubelet says this in an Event, and leaves the pod pending for good."""

_EVERY_ADDRESS = "0.0.0.0"
_REFUSALS = (
    *("NodeAffinity", "NodePorts", "TaintToleration"),
    *(numa.MISALIGNED, numa.NOT_ALLOCATED, UNPREPARED),
)


def refusal(
    pod: Object, node: Object, neighbours: Collection[Object], used: Collection[Amounts]
) -> str | None:
    """The `status.reason` with which a kubelet would fail the pod, or None if it would run it."""
    if lacking := shortage(requested(pod), node, used):
        return f"OutOf{lacking}"
    if not matches_node(pod, node):
        return "NodeAffinity"
    if any(_ports_clash(pod, other) for other in neighbours):
        return "NodePorts"
    if not _tolerates_no_execute(pod, node):
        return "TaintToleration"
    return None


def is_refusal(reason: str) -> bool:
    return reason.startswith("OutOf") or reason in _REFUSALS


def shortage(request: Amounts, node: Object, used: Collection[Amounts]) -> str | None:
    """A resource that the request names and the node has too little of."""
    room, after = amounts(node["status"].get("allocatable")), total([*used, request])
    return next((name for name in request if after[name] > room.get(name, 0)), None)


def matches_node(pod: Object, node: Object) -> bool:
    if not pod["spec"].get("nodeSelector", {}).items() <= pods.labels(node).items():
        return False
    affinity = pod["spec"].get("affinity", {}).get("nodeAffinity", {})
    required = affinity.get("requiredDuringSchedulingIgnoredDuringExecution")
    return required is None or selects(required, node)


def selects(node_selector: Object, node: Object) -> bool:
    labels = pods.labels(node)

    def matches(term: Object) -> bool:
        results = [
            *(_holds(rule, labels.get(rule["key"])) for rule in term.get("matchExpressions", ())),
            *(_holds(rule, node["metadata"]["name"]) for rule in term.get("matchFields", ())),
        ]
        return bool(results) and all(results)

    return any(map(matches, node_selector["nodeSelectorTerms"]))


def tolerates(spec: Object, taint: Object) -> bool:
    """`spec` is a pod's, or a request for devices."""
    return any(
        each.get("effect", "") in ("", taint["effect"])
        and each.get("key", "") in ("", taint["key"])
        and (each.get("operator") == "Exists" or each.get("value", "") == taint.get("value", ""))
        for each in spec.get("tolerations", ())
    )


def _holds(rule: Object, value: str | None) -> bool:
    match rule["operator"]:
        case "In":
            return value in rule["values"]
        case "NotIn":
            return value not in rule["values"]
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
    try:
        difference = int(value or "") - int(rule["values"][0])
    except ValueError:
        return False
    return difference > 0 if rule["operator"] == "Gt" else difference < 0


def _ports_clash(one: Object, other: Object) -> bool:
    return any(
        port == other_port
        and (address == other_address or _EVERY_ADDRESS in (address, other_address))
        for address, port in _host_ports(one)
        for other_address, other_port in _host_ports(other)
    )


def _host_ports(pod: Object) -> Iterator[tuple[str, str]]:
    spec = pod["spec"]
    sidecars = [c for c in spec.get("initContainers", ()) if c.get("restartPolicy") == "Always"]
    for container in spec["containers"] + sidecars:
        for port in container.get("ports", ()):
            if port.get("hostPort"):
                address = port.get("hostIP") or _EVERY_ADDRESS
                yield address, f"{port['hostPort']}/{port.get('protocol', 'TCP')}"


def _tolerates_no_execute(pod: Object, node: Object) -> bool:
    return all(
        tolerates(pod["spec"], taint)
        for taint in node["spec"].get("taints", ())
        if taint["effect"] == "NoExecute"
    )
