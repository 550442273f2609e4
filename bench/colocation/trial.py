"""Some days of one cluster. The real engine publishes the batch resources and places the pods."""

import itertools
from collections import Counter
from dataclasses import dataclass
from random import Random

from bench.colocation.host import Host, Minute
from bench.colocation.load import DAY_MINUTES, NODE, SERVICE, SERVICES_A_NODE, Service, Task
from muster.config import Settings
from muster.config.qos import BATCH_CPU, BATCH_MEMORY
from muster.objects import Object, manifests, pods
from muster.simulator.api_server import PodWatcher
from muster.simulator.clock import MINUTE_MS, SECOND_MS, timestamp
from muster.simulator.cluster import VirtualCluster

_WAITING_A_NODE = 2


@dataclass(frozen=True)
class Mode:
    name: str
    lends: bool
    squeezes: bool


ALONE, COLOCATED, UNGUARDED = MODES = (
    Mode("services alone", lends=False, squeezes=False),
    Mode("colocated", lends=True, squeezes=True),
    Mode("colocated, with no squeezing", lends=True, squeezes=False),
)


class Trial(PodWatcher):
    def __init__(self, mode: Mode, nodes: int, seed: int) -> None:
        self._mode, self._dice, self._numbers = mode, Random(seed), itertools.count()
        self._settings = Settings.model_validate({"overcommit": {"enabled": mode.lends}})
        self._hosts = {f"node-{index}": Host(f"node-{index}") for index in range(nodes)}
        self._waiting: dict[str, Task] = {}
        self._sums: Counter[str] = Counter()
        standing = []
        for host in self._hosts.values():
            standing.append(manifests.node(host.name, cpu=NODE.cpu // 1000, memory=NODE.memory))
            for name in (f"{host.name}-service-{index}" for index in range(SERVICES_A_NODE)):
                # Dice of its own, so that it does the same in every mode.
                host.services.append(Service(Random(f"{seed} {name}")))
                cpu, memory = f"{SERVICE.cpu}m", SERVICE.memory
                standing.append(manifests.pod(name, cpu=cpu, memory=memory, nodeName=host.name))
        self._cluster = VirtualCluster(standing, self._settings)
        self._api = self._cluster.api
        self._api.watcher = self

    def started(self, pod: Object) -> None:
        name = pod["metadata"]["name"]
        self._hosts[pods.node_of(pod)].tasks[name] = self._waiting.pop(name)

    def run(self, days: float, warm_up_days: float) -> dict[str, float]:
        clock, first = self._cluster.clock, round(warm_up_days * DAY_MINUTES)
        for minute in range(first + round(days * DAY_MINUTES)):
            if minute == first:
                self._sums.clear()
                self._api.node_writes = 0
            self._top_up()
            self._cluster.run(clock.now + MINUTE_MS)
            for host in self._hosts.values():
                self._pass(host, host.run(minute, self._settings, squeezes=self._mode.squeezes))
        self._cluster.expect_no_warnings()
        sums, minutes = self._sums, self._sums["minutes"]
        return {
            "cpu_percent": 100 * (sums["services"] + sums["batch"]) / (minutes * NODE.cpu),
            "services_cpu_percent": 100 * sums["services"] / (minutes * NODE.cpu),
            "above_threshold_percent": 100 * sums["above"] / minutes,
            "held_back_percent": 100 * sums["held"] / max(sums["held"] + sums["batch"], 1),
            "finished": sums["finished"],
            "evicted": sums["evicted"],
            "node_writes_a_node_hour": 60 * self._api.node_writes / minutes,
        }

    def _top_up(self) -> None:
        while len(self._waiting) < _WAITING_A_NODE * len(self._hosts):
            name = f"batch-{next(self._numbers)}"
            task = self._waiting[name] = Task.draw(self._dice)
            asked = {BATCH_CPU: task.request.cpu, BATCH_MEMORY: task.request.memory}
            self._api.create(manifests.pod(name, resources=asked))

    def _pass(self, host: Host, last: Minute) -> None:
        threshold = NODE.cpu * self._settings.agent.cpu_threshold / 100
        finished = [name for name, task in host.tasks.items() if task.minutes_left <= 0]
        evicted = [name for name in host.victims(last, self._settings) if name not in finished]
        self._sums.update(
            minutes=1,
            services=last.services.cpu,
            batch=last.batch.cpu,
            held=last.held_back,
            above=last.services.cpu + last.batch.cpu > threshold,
            finished=len(finished),
            evicted=len(evicted),
        )
        for name in finished + evicted:
            del host.tasks[name]
            end = self._api.succeed if name in finished else self._api.delete
            end(self._api.store.objects["pods"]["default", name])
        now = self._cluster.clock.now
        spec = host.report(last, now / SECOND_MS, self._settings) | {"time": timestamp(now)}
        self._api.create({"kind": "NodeUsage", "metadata": {"name": host.name}, "spec": spec})
