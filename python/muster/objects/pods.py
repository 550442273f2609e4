"""What a pod's object says about it."""

from collections.abc import Collection

from muster.objects import Object
from muster.objects.names import HOLDER, SHARE_COUNT, SHARE_DEVICES, SHARE_FRACTION, SHARE_MEMORY

_KAI_SHARE_KEYS = {
    "gpu-fraction": (SHARE_FRACTION, ""),
    "gpu-memory": (SHARE_MEMORY, "Mi"),
    "gpu-fraction-num-devices": (SHARE_COUNT, ""),
}


def title(item: Object) -> str:
    return f"{item['metadata']['namespace']}/{item['metadata']['name']}"


def labels(item: Object) -> dict[str, str]:
    return item["metadata"].get("labels") or {}


def annotations(item: Object) -> dict[str, str]:
    return item["metadata"].get("annotations") or {}


def condition(item: Object, kind: str) -> Object | None:
    conditions: list[Object] = item.get("status", {}).get("conditions") or []
    return next((each for each in conditions if each["type"] == kind), None)


def node_of(pod: Object) -> str:
    return str(pod["spec"].get("nodeName", ""))


def has_ended(pod: Object) -> bool:
    return pod["status"]["phase"] in ("Succeeded", "Failed")


def is_terminating(pod: Object) -> bool:
    return "deletionTimestamp" in pod["metadata"]


def takes_room(pod: Object) -> bool:
    """A terminating pod does, until it has ended or is gone."""
    return bool(node_of(pod)) and not has_ended(pod)


def waiting_reason(pod: Object) -> tuple[str, str] | None:
    """The reason and the message that a scheduler gave for not binding the pod."""
    scheduled = condition(pod, "PodScheduled")
    if scheduled is None or scheduled["status"] != "False":
        return None
    return scheduled.get("reason", ""), scheduled.get("message", "")


def is_about_to_start(pod: Object) -> bool:
    """It has its place, and waits only for victims to go or for a card's holder."""
    why = waiting_reason(pod)
    return why is not None and why[0] in ("WaitingForRoom", "WaitingForCard")


def is_holder(pod: Object) -> bool:
    return HOLDER in labels(pod)


def held_card(holder: Object) -> str | None:
    """The UUID that a holder's first init container reported, if it has."""
    statuses = holder["status"].get("initContainerStatuses")
    message = statuses and statuses[0]["state"].get("terminated", {}).get("message")
    return message.strip() if message else None


def share_keys(pod: Object) -> dict[str, str]:
    """What it asks of shared cards, in Muster's keys. KAI's count if it has none of those."""
    notes = annotations(pod)
    own = {key: notes[key] for key, _ in _KAI_SHARE_KEYS.values() if key in notes}
    return own or {
        key: notes[kai] + unit for kai, (key, unit) in _KAI_SHARE_KEYS.items() if kai in notes
    }


def is_sharer(pod: Object) -> bool:
    return not share_keys(pod).keys().isdisjoint((SHARE_FRACTION, SHARE_MEMORY))


def shared_cards(pod: Object) -> list[str]:
    return [card for card in annotations(pod).get(SHARE_DEVICES, "").split(",") if card]


def is_for_muster(pod: Object, taken_over: Collection[str] = ()) -> bool:
    return pod["spec"]["schedulerName"] in ("muster", *taken_over) and not is_holder(pod)
