"""The loop on the node. It is told the pods and the settings, and keeps them for the next agent.

Each pass reads the node and its batch pods, squeezes, and relieves memory. Every ten seconds a
survey also reads every pod, and checks each file that the agent has written.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import structlog
from pydantic import TypeAdapter

from muster.agent import metrics
from muster.agent.node.journal import Journal
from muster.agent.node.layout import Layout, Place, UnknownLayout, detect
from muster.agent.node.machine import Machine, Memory
from muster.agent.node.meter import CpuMeter, CpuUse
from muster.agent.node.pinning import NO_PINNING, Pinner
from muster.agent.node.plan import Placed, Plan, combine, plan_pod
from muster.agent.node.relief import Relief
from muster.agent.node.squeezer import Squeezer
from muster.agent.node.store import Store
from muster.agent.pods import Pod
from muster.agent.policy.amounts import Amounts
from muster.agent.policy.cores import Cpus
from muster.config.colocation import Agent
from muster.config.values import seconds

log = structlog.get_logger()

SURVEY_SECONDS = 10
FILE = "knowledge.json"


@dataclass
class Knowledge:
    """Enough to go on with if the API server is away when an agent starts."""

    agent: Agent | None = None
    pods: list[Pod] | None = None
    reserved: int = 0
    """The memory that the kubelet keeps from pods."""
    own_cpus: dict[str, Cpus] = field(default_factory=dict)


_FORM = TypeAdapter(Knowledge)


class Condition(NamedTuple):
    """Whether the agent enforces, and why or why not."""

    is_true: bool
    reason: str
    message: str


class Survey(NamedTuple):
    seconds: float
    node: Amounts
    batch: Amounts | None
    """None, like `services`, while the pods or their cgroups are not known."""
    services: Amounts | None
    """All that is closed to batch pods: also the system, and cores that stand idle for one pod."""
    pods: dict[str, Amounts]


class Guard:
    """Its methods raise `Unreadable`. Times are monotonic seconds."""

    def __init__(self, machine: Machine, cgroup_root: Path, store: Store) -> None:
        self.machine = machine
        self.capacity = machine.capacity()
        self.condition = Condition(False, "Starting", "waiting for the settings and the pods")
        self.pinning = NO_PINNING
        self.relief = Relief()
        self.placed: dict[str, Placed] = {}
        self._batch: list[Placed] = []
        self._plans: dict[str, tuple[object, Plan]] = {}
        """Each with what it was made from."""
        self._is_all_placed = False
        self._root = cgroup_root
        self._store = store
        self._known = store.load(FILE, _FORM) or Knowledge()
        self._journal = Journal(store, cgroup_root)
        self._layout: Layout | None = None
        self._unknown_layout = ""
        self._is_writable = False
        self._pinner = Pinner(machine)
        self._squeezer = Squeezer()
        self._has_changed = False
        self._surveyed_at: float
        self._measure_afresh()

    @property
    def agent(self) -> Agent:
        return self._known.agent or Agent()

    @property
    def pods(self) -> list[Pod]:
        return self._known.pods or []

    def configure(self, agent: Agent) -> None:
        self._has_changed |= agent != self._known.agent
        self._known.agent = agent

    def reserve(self, memory: int) -> None:
        self._has_changed |= memory != self._known.reserved
        self._known.reserved = memory

    def know(self, pods: list[Pod]) -> None:
        if self._known.pods is None:
            self._measure_afresh()
        self._has_changed |= pods != self._known.pods
        self._known.pods = pods

    def run_pass(self, now: float) -> Survey | None:
        period = min(SURVEY_SECONDS, seconds(self.agent.report_interval))
        if is_survey := now - self._surveyed_at >= period:
            self._look_around()
            self._surveyed_at = now
        is_new = self._locate(is_survey) | self._has_changed
        if is_new or is_survey:
            self._batch = [each for each in self.placed.values() if each[0].is_batch]
        batch = self._batch
        holders = [self.placed[uid] for uid in self.pinning.held if uid in self.placed]
        use = self._pass_meter.read(now, [*batch, *holders])
        services = self._count(use, batch) if use else 0
        if self._may_act() and self.agent.enforce:
            if use:
                figures = self.capacity.cpu, services, use
                self._journal.write(self._squeezer.squeeze(now, batch, *figures, self.agent))
            if is_new or is_survey:
                self._arrange(batch, check=is_survey)
            used = self._memory(self.machine.memory()).held if batch else 0
            self.relief.relieve(now, batch, self.capacity.memory, used, self.agent)
        elif self._may_act():
            self._let_go()
        if self._has_changed:
            self._remember()
        self._judge()
        return self._survey(now) if is_survey else None

    def restore(self) -> int:
        """Returns how many files could not be put back."""
        self._store.remove(FILE)
        if not self._layout:
            self._detect()
        # Under a wrong root every file would seem to have gone, and the journal would be lost.
        return self._let_go() if self._layout else 0

    def _measure_afresh(self) -> None:
        """What batch pods used before they were known would be taken for the services'."""
        top = self._layout.top if self._layout else None
        self._pass_meter = CpuMeter(self.machine, top, counts_newcomers=True)
        self._survey_meter = CpuMeter(self.machine, top, counts_newcomers=False)
        self._batch_time = self._withheld_time = 0.0
        self._surveyed_at = float("-inf")

    def _may_act(self) -> bool:
        is_informed = self._known.agent is not None and self._known.pods is not None
        return is_informed and self._is_writable

    def _look_around(self) -> None:
        self.capacity = self.machine.capacity()
        if not self.placed:
            self._detect()
        self._is_writable = bool(self._layout and self._layout.is_writable())

    def _detect(self) -> None:
        before = self._layout
        try:
            self._layout = detect(self._root)
        except UnknownLayout as error:
            self._layout, self._unknown_layout = None, str(error)
        if self._layout != before:
            self._measure_afresh()

    def _locate(self, check: bool) -> bool:
        """Whether any pod's cgroup came or went.

        A pod's is made before its containers, so limits are on it within a pass of their start. A
        pod that has left the API keeps its limits until its cgroup has gone too.
        """
        if self._is_all_placed and not (check or self._has_changed):
            return False
        before = self.placed
        current = {pod.uid for pod in self.pods}
        self.placed = {
            uid: each
            for uid, each in before.items()
            if (uid in current and not check) or each[1].group.exists()
        }
        for pod in self.pods:
            if place := self._place_of(pod):
                self.placed[pod.uid] = pod, place
        self._is_all_placed = self.placed.keys() == current
        return self.placed.keys() != before.keys()

    def _place_of(self, pod: Pod) -> Place | None:
        if pod.uid in self.placed:
            return self.placed[pod.uid][1]
        return self._layout.find(pod.kubelet_uid) if self._layout else None

    def _count(self, use: CpuUse, batch: list[Placed]) -> int:
        """The services' CPU. Batch use is summed by pass, since a pod may end before a survey."""
        of_batch = min(sum(use.pods.get(pod.uid, 0) for pod, _ in batch), use.node)
        withheld = sum(
            max(held - use.pods.get(uid, 0), 0) for uid, held in self.pinning.held.items()
        )
        self._batch_time += of_batch * use.seconds
        self._withheld_time += withheld * use.seconds
        return use.node - of_batch + withheld

    def _arrange(self, batch: list[Placed], check: bool) -> None:
        placed = list(self.placed.values())
        self.pinning = self._pinner.pin(placed, self._known.own_cpus)
        self._has_changed |= self.pinning.own != self._known.own_cpus
        self._known.own_cpus = self.pinning.own
        before, self._plans = {} if check else self._plans, {}
        for pod, place in placed:
            basis = pod, place, self.capacity, self.pinning.cpus.get(pod.uid), self.agent
            old, plan = before.get(pod.uid, (None, None))
            self._plans[pod.uid] = basis, plan if plan and old == basis else plan_pod(*basis)
        plans = (plan for _, plan in self._plans.values())
        wanted = combine(plans, self.capacity) | self._squeezer.writes
        # The last agent's quotas stand until this one has measured.
        self._journal.hold(wanted, {place.group.quota_file for _, place in batch}, check)

    def _let_go(self) -> int:
        self.pinning, self._squeezer = NO_PINNING, Squeezer()
        self.relief.evictions.clear()
        return self._journal.restore()

    def _memory(self, node: Memory) -> Memory:
        """Pods run out at what is allocatable, however little the system uses of the rest."""
        pods = self._layout and self._known.reserved and self._layout.top.memory_use()
        if not pods:
            return node
        return Memory(*(max(a, b + self._known.reserved) for a, b in zip(node, pods, strict=True)))

    def _remember(self) -> None:
        self._has_changed = False
        try:
            self._store.save(FILE, _FORM, self._known)
        except OSError as error:
            log.warning("cannot keep the pods for the next agent", cause=str(error))

    def _judge(self) -> None:
        if not self._layout:
            condition = Condition(False, "UnknownLayout", self._unknown_layout)
        elif self._known.agent is None or self._known.pods is None:
            return
        elif not self.agent.enforce:
            condition = Condition(False, "TurnedOff", "the setting agent.enforce is false")
        elif not self._is_writable:
            condition = Condition(False, "CannotWrite", f"the agent may not write in {self._root}")
        elif obstacle := self._journal.obstacle:
            condition = Condition(False, "CannotWrite", obstacle)
        elif not self.placed and any(pod.started for pod in self.pods):
            message = f"no running pod of this node has a cgroup in {self._layout}"
            condition = Condition(False, "PodsNotFound", message)
        else:
            condition = Condition(True, "Enforcing", str(self._layout))
        if condition != self.condition:
            self.condition = condition
            metrics.ENFORCING.set(condition.is_true)
            if condition.is_true:
                log.info("enforcing", layout=condition.message)
            else:
                log.warning("not enforcing", reason=condition.reason, cause=condition.message)

    def _survey(self, now: float) -> Survey | None:
        use = self._survey_meter.read(now, self.placed.values())
        times = self._batch_time, self._withheld_time
        self._batch_time = self._withheld_time = 0.0
        if not use:
            return None
        memory = self.machine.memory()
        node = Amounts(use.node, memory.working_set)
        if not self._layout or self._known.pods is None:
            return Survey(use.seconds, node, None, None, {})
        pods: dict[str, Amounts] = {}
        batch_memory = 0
        for uid, (pod, place) in self.placed.items():
            if found := place.group.memory_use():
                batch_memory += found.working_set if pod.is_batch else 0
                if uid in use.pods:
                    pods[uid] = Amounts(use.pods[uid], found.working_set)
        batch_cpu, withheld = (round(each / use.seconds) for each in times)
        batch = Amounts(min(batch_cpu, node.cpu), min(batch_memory, node.memory))
        closed = Amounts(node.cpu + withheld, self._memory(memory).working_set)
        return Survey(use.seconds, node, batch, closed.beyond(batch), pods)
