"""One node, minute by minute, under the agent's own policy."""

from dataclasses import dataclass, field

from bench.colocation.load import NODE, Service, Task
from muster.agent.policy import lending, squeeze, victims
from muster.agent.policy.amounts import Amounts, total
from muster.agent.policy.forecast import Forecast
from muster.config import Settings
from muster.objects import Object

LAG_SECONDS = 1
"""How long the batch pods keep their old budget after the services' use has changed."""


@dataclass(frozen=True)
class Minute:
    services: Amounts
    batch: Amounts
    held_back: int
    """The CPU that batch pods wanted and did not get."""


@dataclass
class Host:
    name: str
    services: list[Service] = field(default_factory=list)
    tasks: dict[str, Task] = field(default_factory=dict)
    """By the pod's name."""
    forecast: Forecast = field(default_factory=Forecast)
    budget: int | None = None

    def run(self, minute: int, settings: Settings, *, squeezes: bool) -> Minute:
        services = total(each.use(minute) for each in self.services)
        wanted = total(each.use for each in self.tasks.values())
        cpu = min(wanted.cpu, NODE.cpu - services.cpu)
        if squeezes:
            before = self.budget
            self.budget = squeeze.budget(NODE.cpu, services.cpu, before, 60, settings.agent)
            early, late = min(cpu, before or cpu), min(cpu, self.budget)
            cpu = (early * LAG_SECONDS + late * (60 - LAG_SECONDS)) // 60
        for task in self.tasks.values():
            task.minutes_left -= cpu / wanted.cpu
        return Minute(services, Amounts(cpu, wanted.memory), wanted.cpu - cpu)

    def victims(self, last: Minute, settings: Settings) -> list[str]:
        pods = (victims.Candidate(name, (0, 0), it.use.memory) for name, it in self.tasks.items())
        used = last.services.memory + last.batch.memory
        return [each.uid for each in victims.victims(NODE.memory, used, 0, pods, settings.agent)]

    def report(self, last: Minute, now: float, settings: Settings) -> Object:
        """The figures of its NodeUsage."""
        self.forecast.observe(now, last.services, settings.overcommit)
        figures = {"node": total([last.services, last.batch]), "batch": last.batch}
        if peak := self.forecast.peak(now, settings.overcommit):
            figures["reclaimable"] = lending.reclaimable(NODE, peak, Amounts(), settings)
        return {key: {"cpu": f"{it.cpu}m", "memory": str(it.memory)} for key, it in figures.items()}
