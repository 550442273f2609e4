"""Frees memory by evicting batch pods.

The API server is asked to delete a victim, so that it ends in good order. Nothing waits for that:
a victim that is still there after its grace period is killed through its cgroup.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import structlog

from muster.agent import metrics
from muster.agent.node.cgroup import Cgroup
from muster.agent.node.plan import Placed
from muster.agent.pods import Pod
from muster.agent.policy import victims
from muster.config.colocation import Agent
from muster.config.values import seconds

log = structlog.get_logger()

KUBELET_SECONDS = 2
"""How long past the grace period the kubelet is left to do the killing."""
STUCK_SECONDS = 5
"""Memory that is still held this long after that, such as a tmpfs, is no longer counted on."""
_FIRST = (-(1 << 32), 0)


@dataclass
class Eviction:
    pod: Pod
    message: str
    grace_period: int
    kill_at: float
    is_requested: bool = False
    is_killed: bool = False


class Relief:
    def __init__(self) -> None:
        self.evictions: dict[str, Eviction] = {}

    def relieve(
        self, now: float, batch: Sequence[Placed], capacity: int, used: int, agent: Agent
    ) -> None:
        if not (self.evictions or victims.is_short(capacity, used, agent)):
            return
        placed = {pod.uid: (pod, place) for pod, place in batch}
        is_needed = victims.excess(capacity, used, agent) > 0
        self.evictions = {
            uid: each
            for uid, each in self.evictions.items()
            if uid in placed and (is_needed or each.is_requested or each.is_killed)
        }
        if not is_needed:
            return
        held = {pod.uid: use.held for pod, place in batch if (use := place.group.memory_use())}
        leaving = sum(
            held.get(uid, 0)
            for uid, each in self.evictions.items()
            if now < each.kill_at + STUCK_SECONDS
        )
        candidates = [
            victims.Candidate(
                pod.uid, _FIRST if pod.is_terminating else pod.standing, held[pod.uid]
            )
            for pod, _ in batch
            if pod.uid in held and pod.uid not in self.evictions
        ]
        for victim in victims.victims(capacity, used, leaving, candidates, agent):
            self._evict(now, placed[victim.uid][0], victim.memory, used / capacity, agent)
        for uid, each in self.evictions.items():
            if victims.is_critical(capacity, used, agent):
                each.kill_at = min(each.kill_at, now)
            # Again each time, since the kubelet restarts what it has not heard to be deleted.
            if now >= each.kill_at:
                _kill(each, placed[uid][1].group)

    def _evict(self, now: float, pod: Pod, memory: int, fullness: float, agent: Agent) -> None:
        grace_period = max(min(pod.grace_period, int(seconds(agent.grace_period))), 1)
        message = (
            f"The node's memory was {fullness:.0%} full, above agent.memoryThreshold of "
            f"{agent.memory_threshold:g}%. This batch pod held {memory >> 20}Mi."
        )
        kill_at = now + grace_period + KUBELET_SECONDS
        self.evictions[pod.uid] = Eviction(pod, message, grace_period, kill_at)
        metrics.EVICTIONS.inc()
        log.warning("evicting", pod=str(pod), cause=message)


def _kill(eviction: Eviction, group: Cgroup) -> None:
    is_first, eviction.is_killed = not eviction.is_killed, True
    try:
        group.kill()
    except OSError as error:
        if is_first:
            log.error("cannot kill", pod=str(eviction.pod), cause=str(error))
    else:
        if is_first:
            metrics.KILLS.inc()
            log.warning("killed", pod=str(eviction.pod))
