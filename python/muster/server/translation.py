"""Rewrites a new pod that asks for GPUs in another scheduler's words, so that it asks in Muster's.

Resources are replaced, since no kubelet would admit them. KAI's annotations do no harm, and stay.
The API server calls again when another webhook has changed the pod, and then nothing is left to do.
"""

from fractions import Fraction
from typing import NamedTuple

from muster.config import Shares
from muster.objects import Object
from muster.objects.names import GPU, SHARE_COUNT, SHARE_FRACTION, SHARE_MEMORY
from muster.objects.quantities import quantity
from muster.server.delivery import (
    CONTAINER_KEY,
    MOST_CARDS,
)
from muster.server.gpu_dialects import (
    FOREIGN_RESOURCES,
    LARGEST_CARD,
    MIB,
    RESOURCES,
    Request,
    Untranslatable,
    read_request,
)
from muster.server.pods import Changes, containers_of, quoted

NOT_HONOURED_KEY = "muster.sh/not-honoured"
"""The engine makes an Event of it, because a controller shows its pods' warnings to nobody."""

_SIDES = ("requests", "limits")


class _KaiKey(NamedTuple):
    ours: str
    below: int = 0
    """For a number, the bound that it must stay under. Unless that is 1, it must be whole."""
    rule: str = ""
    unit: str = ""


_KAI_KEYS = {
    "gpu-fraction": _KaiKey(SHARE_FRACTION, 1, 'a number above 0 and below 1, such as "0.25"'),
    "gpu-memory": _KaiKey(SHARE_MEMORY, LARGEST_CARD // MIB, "a bare whole number of MiB", "Mi"),
    "gpu-fraction-num-devices": _KaiKey(
        SHARE_COUNT, MOST_CARDS + 1, f"a whole number of cards from 1 to {MOST_CARDS}"
    ),
    "gpu-fraction-container-name": _KaiKey(CONTAINER_KEY),
}

_ENFORCEMENTS = (
    ("annotations", "mps", "true", "mps"),
    ("labels", "koordinator.sh/gpu-isolation-provider", "HAMi-core", "hami"),
)
"""Keys by which a pod chooses what holds it to its share. In Muster the operator chooses."""


def translate(pod: Object, shares: Shares) -> Changes:
    """Changes `pod` as the patch does, for delivery to go on from. Raises `Untranslatable`."""
    before: dict[str, str] = pod["metadata"].get("annotations") or {}
    annotations = dict(before)
    changes = Changes([], [])
    not_honoured = _translate_resources(pod, annotations, changes)
    not_honoured += _translate_annotations(annotations)
    not_honoured += (
        f"{field.removesuffix('s')} {key} is not honoured: shares.enforcement is not {enforcement}"
        for field, key, value, enforcement in _ENFORCEMENTS
        if (pod["metadata"].get(field) or {}).get(key) == value
        and shares.enforcement != enforcement
    )

    changes.warnings.extend(note_not_honoured(annotations, not_honoured))
    if annotations != before:
        pod["metadata"]["annotations"] = annotations
        changes.patch.append({"op": "add", "path": "/metadata/annotations", "value": annotations})
    return changes


def note_not_honoured(annotations: dict[str, str], notes: list[str]) -> list[str]:
    """Adds to the annotation those that it lacks, and returns them."""
    listed = [each for each in annotations.get(NOT_HONOURED_KEY, "").split("; ") if each]
    known = set(listed)
    new = [each for each in dict.fromkeys(notes) if each not in known]
    if new:
        annotations[NOT_HONOURED_KEY] = "; ".join([*listed, *new])
    return new


def _translate_resources(pod: Object, annotations: dict[str, str], changes: Changes) -> list[str]:
    not_honoured: list[str] = []
    sharer = None
    containers = containers_of(pod)
    for path, container in containers.items():
        resources = container.get("resources") or {}
        if all(FOREIGN_RESOURCES.isdisjoint(resources.get(side) or ()) for side in _SIDES):
            continue
        name = container["name"]
        try:
            request = read_request(_amounts(resources))
        except Untranslatable as cause:
            raise Untranslatable(f"container {quoted(name)}: {cause}") from None
        not_honoured += request.not_honoured
        is_share = bool(request.memory or request.percent)
        if is_share and sharer is not None:
            raise Untranslatable(
                f"containers {quoted(sharer)} and {quoted(name)} each ask for a share of a card,"
                " and a pod can have only one share; put them in separate pods"
            )
        if is_share:
            sharer = name
            _state_share(annotations, request, name)
        whole = {GPU: str(request.cards)} if request.cards and not is_share else {}
        for side in _SIDES:
            others = (resources.get(side) or {}).items()
            resources[side] = {key: value for key, value in others if key not in RESOURCES} | whole
        changes.patch.append({"op": "add", "path": f"{path}/resources", "value": resources})
    for container in containers.values():
        limits = (container.get("resources") or {}).get("limits") or {}
        if sharer is not None and limits.get(GPU, "0") != "0":
            raise Untranslatable(
                f"container {quoted(sharer)} asks for a share of a card and"
                f" {quoted(container['name'])} for whole ones; put them in separate pods"
            )
    return not_honoured


def _amounts(resources: Object) -> dict[str, int]:
    """The API server checks these only after the mutation that removes them."""
    amounts: dict[str, int] = {}
    for side in _SIDES:
        for name, text in (resources.get(side) or {}).items():
            if name not in RESOURCES:
                continue
            amount = quantity(text)
            if amount is None or amount.denominator != 1 or amount >= 1 << 63:
                raise Untranslatable(f"{name} {quoted(text)} must be a whole number, 0 or more")
            if amounts.setdefault(name, int(amount)) != amount:
                raise Untranslatable(f"the request and the limit of {name} differ; make them equal")
    return amounts


def _state_share(annotations: dict[str, str], request: Request, container: str) -> None:
    origin = f"the resources of container {quoted(container)}"
    if request.memory:
        memory = str(request.memory) if request.memory % MIB else f"{request.memory // MIB}Mi"
        _state(annotations, SHARE_MEMORY, memory, origin)
    else:
        _state(annotations, SHARE_FRACTION, f"0.{request.percent:02}".rstrip("0"), origin)
    if request.cards > 1 or SHARE_COUNT in annotations:
        _state(annotations, SHARE_COUNT, str(request.cards), origin)
    _state(annotations, CONTAINER_KEY, container, origin)


def _translate_annotations(annotations: dict[str, str]) -> list[str]:
    given = {key: annotations[key].strip() for key in _KAI_KEYS if key in annotations}
    portions = [key for key in given if _KAI_KEYS[key].ours in (SHARE_FRACTION, SHARE_MEMORY)]
    if len(portions) > 1:
        raise Untranslatable(f"annotations {' and '.join(portions)} are both given; keep one")
    not_honoured = []
    is_share = bool(portions) or SHARE_FRACTION in annotations or SHARE_MEMORY in annotations
    for key, text in given.items():
        ours, below, rule, unit = _KAI_KEYS[key]
        origin = f"annotation {key} {quoted(text)}"
        if below:
            number = quantity(text) if text[-1:] in "0123456789." else None
            if not number or number >= below or (below > 1 and number.denominator > 1):
                raise Untranslatable(f"{origin} must be {rule}")
            text = f"{number}{unit}" if below > 1 else text
        if is_share:
            _state(annotations, ours, text, origin)
        elif ours == CONTAINER_KEY:
            not_honoured.append(f"annotation {key} is not honoured: the pod asks for no share")
        else:
            raise Untranslatable(f"{origin} needs gpu-fraction or gpu-memory")
    return not_honoured


def _state(annotations: dict[str, str], key: str, value: str, origin: str) -> None:
    """The pod may say the same already, in a copy or on a second call, but nothing else."""

    def meaning(text: str) -> Fraction | str | None:
        return text.strip() if key == CONTAINER_KEY else quantity(text)

    rival = {SHARE_FRACTION: SHARE_MEMORY, SHARE_MEMORY: SHARE_FRACTION}.get(key)
    differs = meaning(annotations.setdefault(key, value)) != meaning(value)
    if at_odds := rival if rival in annotations else key if differs else None:
        raise Untranslatable(
            f"{origin} would make {key} {quoted(value)}, but the pod also has"
            f" {at_odds} {quoted(annotations[at_odds])}; keep one request"
        )
