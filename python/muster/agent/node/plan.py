"""What each pod's cgroups should say, but for the batch pods' CPU quotas, which change constantly.

Nothing here touches the CPU files of the kubelet's tiers. It rewrites their weights, which the
kernel refuses in an idle cgroup, and then the kubelet cannot start. Besides, services with no
requests are in its BestEffort tier, and a batch pod with an ordinary sidecar is not.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from muster.agent.node.cgroup import V2, Cgroup, Writes
from muster.agent.node.layout import Place
from muster.agent.pods import UNLIMITED, Container, Pod
from muster.agent.policy.amounts import Amounts
from muster.agent.policy.cores import Cpus
from muster.config.colocation import Agent
from muster.config.qos import Qos

Placed = tuple[Pod, Place]


class Plan(NamedTuple):
    """Of one pod."""

    writes: Writes
    protected: dict[Cgroup, int]
    """Memory. A cgroup is protected only as far as every one above it is, so these add up."""


def plan_pod(pod: Pod, place: Place, capacity: Amounts, cpus: Cpus | None, agent: Agent) -> Plan:
    """With `cpus`, it is confined to them."""
    writes = _for_batch(pod, place, capacity, agent) if pod.is_batch else {}
    protected = {}
    if pod.qos and not pod.is_batch:
        containers = list(_containers(pod, place))
        if pod.qos is Qos.LATENCY_SENSITIVE:
            writes |= place.group.let_burst(pod.limit.cpu, agent.cpu_burst)
            for each, group in containers:
                writes |= group.let_burst(each.limit.cpu, agent.cpu_burst)
        if agent.protect_memory and place.group.version is V2:
            protected = dict.fromkeys((place.group, *place.above), pod.request.memory)
            protected |= {group: each.request.memory for each, group in containers}
    return Plan(writes | (place.group.confine(cpus) if cpus else {}), protected)


def combine(plans: Iterable[Plan], capacity: Amounts) -> Writes:
    writes: Writes = {}
    protected: Counter[Cgroup] = Counter()
    for each in plans:
        writes |= each.writes
        protected.update(each.protected)
    for group, amount in protected.items():
        writes |= group.protect_memory(min(amount, capacity.memory))
    return writes


def _for_batch(pod: Pod, place: Place, capacity: Amounts, agent: Agent) -> Writes:
    writes: Writes = {}
    # Any other pod has a weight from the kubelet, which a resize must be able to change.
    if place.is_best_effort:
        idle = place.group.make_idle() if agent.idle_class else {}
        writes |= idle or place.group.weigh(pod.request.cpu)
    has_batch_memory = any(each.batch_limit.memory < UNLIMITED for each in pod.containers)
    if has_batch_memory and pod.limit.memory < capacity.memory:
        writes |= place.group.limit_memory(pod.limit.memory)
    for container, group in _containers(pod, place):
        limit = container.batch_limit
        if limit.memory < min(capacity.memory, container.limit.memory):
            writes |= group.limit_memory(limit.memory)
        # In v1 a container's quota would keep its pod's from being squeezed below it.
        if limit.cpu < min(capacity.cpu, container.limit.cpu) and group.version is V2:
            writes |= group.limit_cpu(limit.cpu, place.period)
    return writes


def _containers(pod: Pod, place: Place) -> Iterator[tuple[Container, Cgroup]]:
    groups = place.group.containers()
    for container in pod.containers:
        if group := groups.get(container.id):
            yield container, group
            # Under systemd, crun keeps the processes and their limits one level further down.
            if (inner := group.child("container")).exists():
                yield container, inner
