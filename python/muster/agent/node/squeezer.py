"""Holds each batch pod to its CPU limit, and all of them to what the services leave."""

from collections.abc import Sequence

from muster.agent import metrics
from muster.agent.node.cgroup import V1, Writes
from muster.agent.node.meter import CpuUse
from muster.agent.node.plan import Placed
from muster.agent.pods import UNLIMITED
from muster.agent.policy import squeeze
from muster.config.colocation import Agent

LEAST_CHANGE = 0.02
"""A smaller one is not written, since each write takes every CPU's run queue lock."""
HUNGRY_SECONDS = 2
"""A pod that services have crowded out for a moment is not throttled, and still wants more."""


class Squeezer:
    def __init__(self) -> None:
        self._budget: int | None = None
        self._quotas: dict[str, tuple[int, Writes]] = {}
        self._hungry_until: dict[str, float] = {}

    @property
    def writes(self) -> Writes:
        """All that are in force."""
        return {path: text for _, each in self._quotas.values() for path, text in each.items()}

    def squeeze(
        self,
        now: float,
        batch: Sequence[Placed],
        capacity: int,
        services: int,
        use: CpuUse,
        agent: Agent,
    ) -> None:
        self._budget = squeeze.budget(capacity, services, self._budget, use.seconds, agent)
        metrics.BUDGET.set(self._budget / 1000)
        self._hungry_until = {
            pod.uid: now + HUNGRY_SECONDS
            if pod.uid in use.throttled or pod.uid not in self._quotas
            else self._hungry_until[pod.uid]
            for pod, _ in batch
        }
        claims = [
            squeeze.Claim(
                min(pod.request.cpu, capacity),
                min(pod.limit.cpu, capacity),
                None if now < self._hungry_until[pod.uid] else use.pods.get(pod.uid),
            )
            for pod, _ in batch
        ]
        before, self._quotas = self._quotas, {}
        for (pod, place), quota in zip(batch, squeeze.divide(self._budget, claims), strict=True):
            if place.group.version is V1:
                # The kernel would refuse less than a container has, or refuse to start that one.
                limits = (each.limit.cpu for each in pod.containers)
                quota = max([quota, *(each for each in limits if each < UNLIMITED)])
            old, writes = before.get(pod.uid, (0, {}))
            is_near = abs(quota - old) <= old * LEAST_CHANGE and quota != pod.limit.cpu
            if not (writes and (quota == old or is_near)):
                old, writes = quota, place.group.limit_cpu(quota)
            self._quotas[pod.uid] = old, writes
