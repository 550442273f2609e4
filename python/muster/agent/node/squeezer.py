"""Holds each batch pod to its CPU limit, and all of them to what the services leave."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from muster.agent import metrics
from muster.agent.node.cgroup import V1, Writes
from muster.agent.node.meter import CpuUse
from muster.agent.node.plan import Placed
from muster.agent.pods import UNLIMITED
from muster.agent.policy import squeeze
from muster.config.colocation import Agent

LEAST_CHANGE = 0.02
"""A smaller one is not written, since each write takes every CPU's run queue lock."""
PEAK_SECONDS = 3
"""The budget goes by the services' highest use in this long, and not by every dip."""
HUNGRY_SECONDS = 2
"""A pod that services have crowded out for a moment is not throttled, and still wants more."""


@dataclass(slots=True)
class _Quota:
    hungry_until: float
    millicores: int = 0
    writes: Writes = field(default_factory=dict)


class Squeezer:
    def __init__(self) -> None:
        self._budget: int | None = None
        self._recent: list[tuple[float, int]] = []
        self._quotas: dict[str, _Quota] = {}

    @property
    def writes(self) -> Writes:
        """All that are in force."""
        return {path: text for each in self._quotas.values() for path, text in each.writes.items()}

    def squeeze(
        self,
        now: float,
        batch: Sequence[Placed],
        capacity: int,
        services: int,
        use: CpuUse,
        agent: Agent,
    ) -> Writes:
        """Returns those that have changed."""
        self._recent = [
            (now, services),
            *(each for each in self._recent if each[0] > now - PEAK_SECONDS),
        ]
        peak = max(cpu for _, cpu in self._recent)
        self._budget = squeeze.budget(capacity, peak, self._budget, use.seconds, agent)
        metrics.BUDGET.set(self._budget / 1000)
        before, self._quotas, claims = self._quotas, {}, []
        for pod, _ in batch:
            quota = self._quotas[pod.uid] = before.get(pod.uid) or _Quota(now + HUNGRY_SECONDS)
            if pod.uid in use.throttled:
                quota.hungry_until = now + HUNGRY_SECONDS
            wanted = None if now < quota.hungry_until else use.pods.get(pod.uid)
            request, limit = min(pod.request.cpu, capacity), min(pod.limit.cpu, capacity)
            claims.append(squeeze.Claim(request, limit, wanted))

        changed: Writes = {}
        for (pod, place), due in zip(batch, squeeze.divide(self._budget, claims), strict=True):
            if place.group.version is V1 and not place.is_best_effort:
                # The kernel would refuse less than a container has, or refuse to start that one.
                limits = (each.limit.cpu for each in pod.containers)
                due = max([due, *(each for each in limits if each < UNLIMITED)])
            quota = self._quotas[pod.uid]
            leeway = 0 if due == pod.limit.cpu else quota.millicores * LEAST_CHANGE
            if abs(due - quota.millicores) > leeway:
                quota.millicores, quota.writes = due, place.group.limit_cpu(due, place.period)
                changed |= quota.writes
        return changed
