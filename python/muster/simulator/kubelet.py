"""The books of one virtual node: what its pods take, and which cards they have."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

import orjson

from muster.objects import Object, amounts, pods
from muster.objects.names import GPU, SHARE_COUNT
from muster.simulator import SimulationError

_NANO = 10**9
"""Books are kept in whole billionths, since sums of fractions would be most of a run's time."""
_SIZING = ("containers", "initContainers", "resources", "overhead")


@dataclass
class _Card:
    uuid: str
    owner: Object | None = None
    """The pod that has it whole, which for a shared card is its holder."""
    shared: Fraction = Fraction(0)


@dataclass(frozen=True)
class _Booking:
    needs: Mapping[str, int]
    cards: list[int]
    share: Fraction | None


class Kubelet:
    """A real one would fail a pod that does not fit. Here that is the scheduler's fault."""

    def __init__(self, node: Object) -> None:
        self._node = node
        self._name = node["metadata"]["name"]
        self._bookings: dict[str, _Booking] = {}
        self.resize()
        count = self._free.get(GPU, 0) // _NANO
        self._cards = [_Card(f"GPU-{self._name}-{index}") for index in range(count)]

    def resize(self) -> None:
        """For when the node has other allocatable amounts. Its cards stay as they are."""
        self._free = Counter(_billionths(amounts.amounts(self._node["status"]["allocatable"])))
        for booking in self._bookings.values():
            self._free.subtract(booking.needs)

    def admit(self, pod: Object, since: str) -> Object:
        """Books the pod, and returns its status as it runs."""
        needs = _needs(pod)
        if short := self._short_of(needs):
            raise self._refusal(pod, f"has too little {short} left")
        share = amounts.share(pod, self._node) if pods.is_sharer(pod) else None
        cards = self._share_out(pod, share) if share else self._hand_out(pod, needs.get(GPU, 0))
        for resource, amount in needs.items():
            self._free[resource] -= amount
        self._bookings[pod["metadata"]["uid"]] = _Booking(needs, cards, share)
        if not pods.is_holder(pod):
            return _running(pod, since, "")
        card = self._cards[cards[0]]
        # A holder that ran before the simulation began has named its card, and sharers use that.
        card.uuid = pods.held_card(pod) or card.uuid
        return _running(pod, since, card.uuid)

    def release(self, pod: Object) -> None:
        booking = self._bookings.pop(pod["metadata"]["uid"])
        for resource, amount in booking.needs.items():
            self._free[resource] += amount
        for index in booking.cards:
            if booking.share:
                self._cards[index].shared -= booking.share
            else:
                self._cards[index].owner = None

    def cards_of(self, pod: Object) -> list[int]:
        """The indices, from 0, of the cards that a running pod has or shares."""
        return self._bookings[pod["metadata"]["uid"]].cards

    def has_room(self, pod: Object) -> bool:
        """Goes by amounts and cards alone, not by the pod's rules about nodes."""
        if self._short_of(_needs(pod)):
            return False
        if not pods.is_sharer(pod):
            return True
        most = 1 - amounts.share(pod, self._node)
        usable = sum(
            card.shared <= most and (card.owner is None or pods.is_holder(card.owner))
            for card in self._cards
        )
        return usable >= int(pods.annotations(pod).get(SHARE_COUNT, 1))

    def _short_of(self, needs: Mapping[str, int]) -> str | None:
        return next((name for name, need in needs.items() if need > self._free.get(name, 0)), None)

    def _hand_out(self, pod: Object, need: int) -> list[int]:
        free = [index for index, card in enumerate(self._cards) if card.owner is None]
        taken = free[: need // _NANO]
        for index in taken:
            if self._cards[index].shared:
                raise self._refusal(pod, f"gave it card {index}, whose sharers have no holder")
            self._cards[index].owner = pod
        return taken

    def _share_out(self, pod: Object, share: Fraction) -> list[int]:
        named = pods.shared_cards(pod)
        taken = [
            index
            for index, card in enumerate(self._cards)
            if card.uuid in named and card.owner and pods.is_holder(card.owner)
        ]
        if len(taken) != int(pods.annotations(pod).get(SHARE_COUNT, 1)):
            raise self._refusal(pod, f"lacks a holder for a card of {named}")
        for index in taken:
            self._cards[index].shared += share
            if self._cards[index].shared > 1:
                raise self._refusal(pod, f"has too little of card {index} left")
        return taken

    def _refusal(self, pod: Object, fault: str) -> SimulationError:
        return SimulationError(f"pod {pods.title(pod)} was put on node {self._name}, which {fault}")


def _needs(pod: Object) -> Mapping[str, int]:
    spec = pod["spec"]
    return _needs_of(orjson.dumps({field: spec[field] for field in _SIZING if field in spec}))


@lru_cache(maxsize=4096)
def _needs_of(spec: bytes) -> Mapping[str, int]:
    return _billionths(amounts.requested({"spec": orjson.loads(spec)}))


def _billionths(exact: amounts.Amounts) -> dict[str, int]:
    return {resource: int(amount * _NANO) for resource, amount in exact.items()}


def _running(pod: Object, since: str, termination_message: str) -> Object:
    def status(container: Object, state: Object) -> Object:
        resources = container.get("resources", {})
        return {
            "name": container["name"],
            "state": state,
            "resources": resources,
            "allocatedResources": resources.get("requests", {}),
        }

    spec, started = pod["spec"], {"running": {"startedAt": since}}
    ended = {"terminated": {"exitCode": 0, "message": termination_message}}
    return {
        "phase": "Running",
        "startTime": since,
        "conditions": [{"type": "PodScheduled", "status": "True", "lastTransitionTime": since}],
        "initContainerStatuses": [
            status(each, started if each.get("restartPolicy") == "Always" else ended)
            for each in spec.get("initContainers", ())
        ],
        "containerStatuses": [status(each, started) for each in spec["containers"]],
    }
