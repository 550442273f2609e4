"""The queues of each scenario, and the Jobs that come to them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

COHORTS, DEEP = "cohorts", "deep"


@dataclass(frozen=True)
class Size:
    name: str
    cpus: int
    priority: int
    seconds: float
    """How long it runs."""


SMALL, MEDIUM, LARGE = SIZES = (
    Size("small", 1, 50, 0.2),
    Size("medium", 5, 100, 0.5),
    Size("large", 20, 200, 1),
)


@dataclass(frozen=True)
class Queue:
    """It has a namespace of the same name."""

    name: str
    cohort: str
    nominal_cpus: int
    borrowing_limit: int


@dataclass(frozen=True)
class Job:
    name: str
    queue: Queue
    size: Size
    due: float = 0
    """When it is created, in seconds from the start."""


@dataclass(frozen=True)
class Scenario:
    name: str
    queues: list[Queue]
    jobs: list[Job]
    """In the order of their arrival."""
    is_backlog: bool
    """Whether they are all there before the contender is launched."""

    @cached_property
    def quotas(self) -> dict[str, int]:
        """CPUs, by cohort."""
        quotas = dict.fromkeys((queue.cohort for queue in self.queues), 0)
        for queue in self.queues:
            quotas[queue.cohort] += queue.nominal_cpus
        return quotas

    @property
    def most_jobs_a_second(self) -> float:
        """What arrivals and quota allow, if writes took no time and no quota lay idle."""
        work = sum(job.size.cpus * job.size.seconds for job in self.jobs)
        last_end = max(job.due + job.size.seconds for job in self.jobs)
        return len(self.jobs) / max(last_end, work / sum(self.quotas.values()))

    def warm_up(self) -> "Scenario":
        """One Job for each queue, which ends at once."""
        size = replace(SMALL, seconds=0)
        return replace(self, jobs=[Job(f"{each.name}-warm-up", each, size) for each in self.queues])


# For each queue: how many Jobs of a size come, and the seconds before each.
_STREAMS = ((SMALL, 350, 0.1), (MEDIUM, 100, 0.5), (LARGE, 50, 1.2))


def _cohorts(scale: float) -> Scenario:
    """The baseline of Kueue's own scalability test."""
    queues = [
        Queue(f"queue-{cohort}-{index}", f"cohort-{cohort}", nominal_cpus=20, borrowing_limit=100)
        for cohort in range(5)
        for index in range(6)
    ]
    jobs = [
        Job(f"{queue.name}-{size.name}-{index}", queue, size, (index + 1) * interval)
        for size, count, interval in _STREAMS
        for index in range(round(scale * count))
        for queue in queues
    ]
    return Scenario(COHORTS, queues, sorted(jobs, key=lambda job: job.due), is_backlog=False)


def _deep(scale: float) -> Scenario:
    queue = Queue("deep", "alone", nominal_cpus=600, borrowing_limit=0)
    jobs = [Job(f"job-{index}", queue, SMALL) for index in range(round(scale * 10_000))]
    return Scenario(DEEP, [queue], jobs, is_backlog=True)


SCENARIOS: dict[str, Callable[[float], Scenario]] = {COHORTS: _cohorts, DEEP: _deep}
LEAST_SCALE = 0.002
"""Every queue still gets a Job."""
