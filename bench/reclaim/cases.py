"""A full cluster, the gang that claims part of it, and what must come of that."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from bench.binding import workloads
from bench.binding.workloads import GPUS_A_NODE
from muster.objects import Object, Objects, manifests, pods
from muster.sandbox import SandboxError


@dataclass(frozen=True)
class Case:
    name: str
    nodes_a_member: int
    """The gang has one member, which takes a whole node, for each so many nodes."""
    fits: bool


HALF = Case("half", 2, fits=True)
BLOCKED = Case("blocked", 2, fits=False)
TENTH = Case("tenth", 10, fits=True)
CASES = {each.name: each for each in (HALF, BLOCKED, TENTH)}


class Scene:
    """A case at one size. `cluster` and `running` are there from the start, and `gang` comes."""

    def __init__(self, case: Case, node_count: int, grace_seconds: int) -> None:
        self.case = case
        members = max(node_count // case.nodes_a_member, 1)
        nodes = workloads.nodes(node_count)
        names = [node["metadata"]["name"] for node in nodes]
        # One node too few can be cleared, which no sum over the cluster or a queue shows.
        pinned = set() if case.fits else set(names) - set(names[1::2][: members - 1])

        def resident(node: str, slot: int) -> Object:
            stays = slot == 0 and node in pinned
            return manifests.pod(
                f"{node}-resident-{slot}",
                1,
                cpu=1,
                memory="4Gi",
                queue="pinned" if stays else "borrower",
                preemptible=False if stays else None,
                nodeName=node,
                terminationGracePeriodSeconds=grace_seconds,
            )

        self.cluster = [
            manifests.queue("borrower"),
            manifests.queue("owner", guarantee=members * GPUS_A_NODE),
            manifests.queue("pinned", guarantee=len(pinned)),
            *nodes,
        ]
        self.running = [resident(node, slot) for slot in range(GPUS_A_NODE) for node in names]
        self.gang = manifests.gang(
            "claimant", members, GPUS_A_NODE, cpu=8, memory="32Gi", queue="owner"
        )
        self.victim_count = members * GPUS_A_NODE if case.fits else 0

    def verify(self, left: Mapping[str, Object]) -> None:
        """Raise unless the pods that are left, by name, are the right outcome."""
        if faults := list(self._faults(left)):
            raise SandboxError(f"the case {self.case.name} went wrong: {'; '.join(faults)}")

    def _faults(self, left: Mapping[str, Object]) -> Iterator[str]:
        def remaining(wanted: Objects) -> Iterator[Object]:
            found = (left.get(pod["metadata"]["name"]) for pod in wanted)
            return (pod for pod in found if pod and not pods.is_terminating(pod))

        residents, members = list(remaining(self.running)), list(remaining(self.gang))
        if (evicted := len(self.running) - len(residents)) != self.victim_count:
            yield f"{evicted} pods were evicted, not {self.victim_count}"
        taken = set(map(pods.node_of, members)) - {""}
        if len(taken) != (wanted := len(self.gang) if self.case.fits else 0):
            yield f"the gang is bound to {len(taken)} nodes, not {wanted}"
        if shared := taken.intersection(map(pods.node_of, residents)):
            yield f"{len(shared)} of the gang's nodes were not cleared"
        if not self.case.fits and sum(map(bool, map(pods.waiting_reason, members))) < len(
            self.gang
        ):
            yield "not every member of the gang says why it waits"
