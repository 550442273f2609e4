"""What became of each Job, and the figures that follow from that. It does no I/O."""

import math
from collections import Counter
from statistics import fmean

from bench.admission.scenarios import SIZES, Job, Scenario


class Ledger:
    """Times are in seconds, on any one clock."""

    def __init__(self, scenario: Scenario) -> None:
        self.jobs = {job.name: job for job in scenario.jobs}
        self.created: dict[str, float] = {}
        self.admitted: dict[str, float] = {}
        """For the Jobs that run or have ended, when they were last unsuspended."""
        self.ended: dict[str, float] = {}
        self.first_admission: float | None = None
        self.admissions = self.preemptions = 0
        self.peak = 0.0
        """The most that any cohort has had running, as a part of its quota."""
        self._quotas = scenario.quotas
        self._in_use: Counter[str] = Counter()
        self._cpu_seconds = 0.0

    @property
    def is_done(self) -> bool:
        return len(self.ended) == len(self.jobs)

    def see(self, name: str, is_suspended: bool, has_ended: bool, now: float) -> bool:
        """Takes a Job's states in their order. Returns whether this one is an admission."""
        if name not in self.jobs or name in self.ended:
            return False
        job, was_running = self.jobs[name], name in self.admitted
        if was_running and (has_ended or is_suspended):
            self._in_use[job.queue.cohort] -= job.size.cpus
            self._cpu_seconds += job.size.cpus * (now - self.admitted[name])
            if has_ended:
                self.ended[name] = now
            else:
                self.preemptions += 1
                del self.admitted[name]
        elif not was_running and not is_suspended:
            self._admit(job, now)
            return True
        return False

    def figures(self, start: float, end: float) -> dict[str, float]:
        """A Job that still waits or runs at `end` counts with what it has so far."""
        jobs, capacity = self.jobs, sum(self._quotas.values()) * (end - start)
        running = {name: at for name, at in self.admitted.items() if name not in self.ended}
        held = sum(jobs[name].size.cpus * (end - at) for name, at in running.items())
        useful = sum(jobs[name].size.cpus * jobs[name].size.seconds for name in self.ended)
        figures = {
            "seconds": end - start,
            "admissions_a_second": self.admissions / (end - start),
            "jobs_a_second": len(self.ended) / (end - start),
            "preemptions": self.preemptions,
            "quota_held_percent": 100 * (self._cpu_seconds + held) / capacity,
            "quota_useful_percent": 100 * useful / capacity,
            "quota_peak_percent": 100 * self.peak,
        }
        for size in SIZES:
            if waits := sorted(
                self.admitted.get(name, end) - self.created.get(name, start)
                for name, job in jobs.items()
                if job.size == size and (name in self.created or not job.due)
            ):
                figures[f"{size.name}_mean_seconds"] = fmean(waits)
                figures[f"{size.name}_p99_seconds"] = waits[math.ceil(0.99 * len(waits)) - 1]
        return figures

    def _admit(self, job: Job, now: float) -> None:
        cohort = job.queue.cohort
        self.admitted[job.name] = now
        self.admissions += 1
        if self.first_admission is None:
            self.first_admission = now
        self._in_use[cohort] += job.size.cpus
        self.peak = max(self.peak, self._in_use[cohort] / self._quotas[cohort])
