"""Rules of dynamic resource allocation.

The comments say where the shape of a case keeps clear of a fault of kube-scheduler 1.34.3.
bench/README.md lists those faults.
"""

from collections.abc import Callable

from bench.differential.device_kit import SIZES, Kit
from bench.differential.device_selectors import PCIE_ROOT
from bench.differential.dice import Dice
from bench.differential.rule import Rule, Setting
from muster.objects import Object, Objects
from muster.sandbox import device_manifests as build

_TAINTS = {"example.com/faulty": ("ecc", "link"), "example.com/draining": ("", "soon")}
_EFFECTS = ("NoSchedule", "NoExecute")
_MOST_USERS = 256
_POLICIES: Objects = [
    {"default": "10Gi"},
    {"default": "8Gi", "validValues": ["8Gi", "20Gi", "32Gi"]},
    {"default": "16Gi", "validRange": {"min": "16Gi"}},
    {"default": "4Gi", "validRange": {"min": "4Gi", "step": "12Gi"}},
    {"default": "4Gi", "validRange": {"min": "4Gi", "max": "12Gi", "step": "8Gi"}},
]


def _one_slice(kit: Kit, least: int, most: int) -> Objects:
    kit.publish(gpus := kit.gpus(kit.dice.randint(least, most)))
    return gpus


def _in_use(kit: Kit) -> None:
    # It reads a slice at the index that a device has in its request, so no slice is shorter.
    first, second = kit.gpus(4), kit.gpus(4)
    kit.publish(first, second)
    left = kit.give_some_away(first + second, 0.7)
    kit.claim(kit.request(min(4, max(1, left + kit.dice.randint(0, 1)))))


def _request_selectors(kit: Kit) -> None:
    _one_slice(kit, 2, 3)
    where = [kit.selector() for _ in range(kit.dice.weighted({1: 3, 2: 1}))]
    kit.claim(kit.request(kit.dice.weighted({1: 1, 2: 2}), where=kit.at.unless_control(where)))


def _class_selectors(kit: Kit) -> None:
    _one_slice(kit, 2, 3)
    chosen = kit.device_class(kit.at.unless_control([kit.selector()]))
    kit.claim(kit.request(2, of=chosen))


def _rival_requests(kit: Kit) -> None:
    """The first request must often give up a device that only a later one can use."""
    _one_slice(kit, 3, 5)
    first = kit.request(kit.dice.randint(1, 2))
    later = [kit.request(where=[kit.selector()]) for _ in range(kit.dice.randint(1, 3))]
    later = kit.at.unless_control(later)
    if kit.dice.chance(0.5):
        kit.claim(first, *later)
    else:
        for request in (first, *later):
            kit.claim(request)


def _first_available(kit: Kit) -> None:
    dice = kit.dice
    kit.give_some_away(_one_slice(kit, 3, 4), 0.2)
    # Only as the first choice does it read allocationMode All rightly.
    greedy = {"allocationMode": "All"} if dice.chance(0.3) else {"count": dice.randint(2, 4)}
    first = kit.request(where=[kit.selector()], **greedy)
    rest = [kit.request(dice.randint(1, 2), where=[kit.selector()]) for _ in range(2)]
    after = [kit.request(where=[kit.selector()])] if dice.chance(0.3) else []
    kit.claim(build.first_available(kit.name(), first, *kit.at.unless_control(rest)), *after)


def _all(kit: Kit) -> None:
    gpus = _one_slice(kit, 3, 5)
    kit.give_some_away(gpus, 0.25)
    gpus[0] |= kit.dice.perhaps(0.15, taints=[_taint(kit.dice)])
    where = [kit.selector()] if kit.dice.chance(0.6) else []
    kit.claim(kit.request(where=where, allocationMode="All"))


def _matching(kit: Kit) -> None:
    dice = kit.dice
    left = kit.give_some_away(_one_slice(kit, 4, 6), 0.15)
    key = f"{kit.driver}/{dice.choice(('model', 'numa', 'ecc', 'firmware', 'island'))}"
    kit.claim(kit.request(max(2, left // 2 + 1)), constraints=[{"matchAttribute": key}])


def _matching_across(kit: Kit) -> None:
    """GPUs and a NIC under one PCIe root."""
    dice, driver = kit.dice, kit.driver.replace("gpu.", "nic.")
    _one_slice(kit, 3, 5)
    roots = dice.some(("pci0", "pci1", "pci2", "pci3"))
    kit.publish([build.device(root, {PCIE_ROOT: root}) for root in roots], driver=driver)
    gpus, nic = kit.request(2), kit.request(of=kit.device_class(driver=driver))
    named = [gpus["name"], nic["name"]]
    if dice.chance(0.4):
        choices = (gpus, kit.request(3))
        gpus = build.first_available(kit.name(), *choices)
        named[0] = gpus["name"] + dice.choice(["", *(f"/{each['name']}" for each in choices)])
    others = [kit.request()] if dice.chance(0.3) else []
    constraint = {"matchAttribute": PCIE_ROOT, **dice.perhaps(0.7, requests=named)}
    kit.claim(gpus, nic, *others, constraints=[constraint])


def _shareable(kit: Kit, count: int, memory: Object) -> Objects:
    """It checks the capacity of a slice's first device too, so each has a slice to itself."""
    capacity = {"memory": {"value": "40Gi", **memory}}
    gpus = kit.gpus(count, capacity=capacity, allowMultipleAllocations=True)
    kit.publish(*([gpu] for gpu in gpus))
    return gpus


def _share_out(kit: Kit, gpus: Objects, sizes: tuple[int, ...]) -> None:
    for gpu in gpus:
        for size in kit.dice.some(sizes):
            kit.give_away(gpu, shareID=kit.uid(), consumedCapacity={"memory": f"{size}Gi"})


def _distinct(kit: Kit) -> None:
    """It tells a device only from itself, so no two have the same value, and each count is 1."""
    _shareable(kit, kit.dice.randint(2, 3), {})
    requests = [kit.request(capacity={"memory": "10Gi"}) for _ in range(2)]
    kit.claim(*requests, constraints=[{"distinctAttribute": f"{kit.driver}/uuid"}])


def _consumable(kit: Kit) -> None:
    dice = kit.dice
    _share_out(kit, _shareable(kit, dice.randint(1, 2), {}), (10, 14, 20))
    for _ in range(dice.randint(1, 2)):
        size = dice.choice((6, 10, 16, 20, 26))
        kit.claim(kit.request(**dice.perhaps(0.9, capacity={"memory": f"{size}Gi"})))


def _request_policy(kit: Kit) -> None:
    dice = kit.dice
    (gpu,) = _shareable(kit, 1, {"requestPolicy": dice.choice(_POLICIES)})
    size = dice.choice((5, 9, 13, 17))
    left = size + dice.choice((0, 1, 2, 11))
    _share_out(kit, [gpu], (40 - left,))
    kit.claim(kit.request(**dice.perhaps(0.75, capacity={"memory": f"{size}Gi"})))


def _least_capacity(kit: Kit) -> None:
    """Of a device that is given whole, a request for capacity only asks that it has as much."""
    kit.publish(*([gpu] for gpu in kit.gpus(2)))
    wanted = {kit.dice.weighted({"memory": 6, "cores": 2}): kit.dice.choice((*SIZES[1:], "41Gi"))}
    kit.claim(kit.request(capacity=kit.at.unless_control(wanted)))


def _partitions(kit: Kit) -> None:
    """It keeps the counters of a partition that a taint or a constraint rules out, so none does."""
    dice, parts = kit.dice, []
    cards = {f"card-{index}": {"cores": 7, "memory": "40Gi"} for index in range(dice.randint(1, 2))}
    for card in cards:
        for cores, size in dice.sample([(1, 5), (2, 10), (3, 20), (3, 20), (4, 20), (7, 40)], 4):
            parts += kit.gpus(1, consumes={card: {"cores": cores, "memory": f"{size}Gi"}})
            parts[-1]["attributes"]["profile"] = {"string": f"{cores}g.{size}gb"}
    kit.publish(parts, counters=cards)
    kit.give_away(dice.choice(parts))
    kit.claim(kit.request(2 * len(cards) + dice.weighted({-1: 1, 0: 3, 1: 1})))


def _admin_access(kit: Kit) -> None:
    kit.give_some_away(_one_slice(kit, 2, 3), 0.6)
    every = kit.dice.chance(0.4)
    amount = {"allocationMode": "All"} if every else {"count": kit.dice.randint(2, 3)}
    kit.claim(kit.request(adminAccess=True, **amount))


def _under_admin_access(kit: Kit) -> None:
    kit.give_some_away(_one_slice(kit, 1, 3), 0.7, adminAccess=True)
    kit.claim(kit.request(kit.dice.randint(1, 2)))


def _taint(dice: Dice) -> Object:
    key = dice.choice(list(_TAINTS))
    return {"key": key, "value": dice.choice(_TAINTS[key]), "effect": dice.choice(_EFFECTS)}


def _toleration(dice: Dice, taint: Object) -> Object:
    forms = [
        {"key": taint["key"], "value": dice.choice((taint["value"], *_TAINTS[taint["key"]]))},
        {"key": taint["key"], "operator": "Exists"},
        {"operator": "Exists"},
    ]
    return dice.choice(forms) | dice.perhaps(0.3, effect=dice.choice(_EFFECTS))


def _tainted(kit: Kit) -> None:
    gpus = _one_slice(kit, 2, 3)
    for gpu in gpus:
        gpu |= kit.dice.perhaps(0.5, taints=[_taint(kit.dice)])
    kit.claim(kit.request(kit.dice.randint(1, len(gpus))))


def _tolerated(kit: Kit) -> None:
    dice = kit.dice
    taints = [_taint(dice) for _ in range(dice.randint(1, 2))]
    kit.publish(kit.gpus(1, taints=taints))
    request = kit.request(tolerations=[_toleration(dice, taint) for taint in taints])
    kit.claim(dice.choice((request, build.first_available(kit.name(), request))))


def _taint_rule(kit: Kit) -> None:
    dice = kit.dice
    gpus, taint = _one_slice(kit, 2, 3), _taint(dice)
    narrowings: Objects = [
        {},
        {"pool": dice.choice((kit.at.own, "another"))},
        {"device": dice.choice(gpus)["name"]},
        {"selectors": build.selectors([kit.selector()])},
        {"deviceClassName": kit.device_class([kit.selector()])},
    ]
    rule = build.taint_rule(kit.name(), taint, driver=kit.driver, **dice.choice(narrowings))
    kit.objects += kit.at.unless_control([rule])
    kit.claim(kit.request(2, **dice.perhaps(0.25, tolerations=[_toleration(dice, taint)])))


def _reach(kit: Kit) -> Object:
    one_term = {"nodeSelectorTerms": kit.dice.node_selector()["nodeSelectorTerms"][:1]}
    some_node = kit.dice.choice([kit.at.node, *kit.at.cluster.nodes[:3]])["metadata"]["name"]
    forms: Objects = [{"allNodes": True}, {"nodeName": some_node}, {"nodeSelector": one_term}]
    return kit.at.unless_control(kit.dice.choices(forms, (1, 2, 4))[0]) or forms[0]


def _slice_reach(kit: Kit) -> None:
    kit.publish(kit.gpus(2), **_reach(kit))
    kit.claim(kit.request(kit.dice.randint(1, 2)))


def _device_reach(kit: Kit) -> None:
    kit.publish([gpu | _reach(kit) for gpu in kit.gpus(3)], perDeviceNodeSelection=True)
    kit.claim(kit.request(kit.dice.randint(1, 2)))


def _generations(kit: Kit) -> None:
    earlier, later = kit.gpus(kit.dice.randint(1, 3)), kit.gpus(kit.dice.randint(1, 3))
    kit.publish(earlier, generation=9)
    for devices in kit.at.unless_control([later]):
        kit.publish(devices, generation=10)
    kit.claim(kit.request(2))


def _already_allocated(kit: Kit) -> None:
    """The claim is shared with other pods, and its device is where they are."""
    reach, (gpu,) = _reach(kit), kit.gpus(1)
    kit.publish([gpu], **reach)
    users = kit.dice.weighted({1: 7, _MOST_USERS - 1: 1})
    allocation = kit.allocate(kit.claim(kit.request()), gpu, users)
    if "allNodes" not in reach:
        allocation["nodeSelector"] = reach.get("nodeSelector") or build.only_on(reach["nodeName"])


def _missing_class(kit: Kit) -> None:
    _one_slice(kit, 1, 1)
    lacking = kit.request(of="missing")
    kit.claim(kit.dice.choice((lacking, build.first_available("any", kit.request(), lacking))))


def _rule(name: str, fill: Callable[[Kit], None], field: str | None = None) -> Rule:
    def draw(dice: Dice, at: Setting) -> Object:
        # A control may draw less, which must not change the rest of its pod.
        fill(kit := Kit(Dice(dice.random()), at))
        return kit.part()

    return Rule(name, draw, field)


RULES = (
    _rule("devices in use", _in_use, "status"),
    _rule("request's selectors", _request_selectors),
    _rule("class's selectors", _class_selectors),
    _rule("rival requests", _rival_requests),
    _rule("firstAvailable", _first_available),
    _rule("allocationMode All", _all, "allocationMode"),
    _rule("matchAttribute", _matching, "constraints"),
    _rule("matchAttribute: two drivers", _matching_across, "constraints"),
    _rule("distinctAttribute", _distinct, "constraints"),
    _rule("consumable capacity", _consumable, "status"),
    _rule("requestPolicy", _request_policy, "requestPolicy"),
    _rule("capacity of a whole device", _least_capacity),
    _rule("partitions", _partitions, "consumesCounters"),
    _rule("adminAccess", _admin_access, "adminAccess"),
    _rule("others' adminAccess", _under_admin_access, "adminAccess"),
    _rule("device taints", _tainted, "taints"),
    _rule("device tolerations", _tolerated, "tolerations"),
    _rule("DeviceTaintRule", _taint_rule),
    _rule("nodes of a slice", _slice_reach),
    _rule("nodes of a device", _device_reach),
    _rule("pool generations", _generations),
    _rule("allocated claim", _already_allocated),
    _rule("missing class", _missing_class, "resourceClaims"),
)
