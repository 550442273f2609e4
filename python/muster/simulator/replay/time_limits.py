"""What a replay assumes about time limits, which decide how well held room is backfilled."""

import re
from collections.abc import Sequence
from dataclasses import replace

from muster.inputs import InputError
from muster.simulator.traces.job import Job

NONE, TRACE = "none", "trace"


def with_time_limits(jobs: Sequence[Job], choice: str) -> tuple[list[Job], str]:
    """The jobs, and the assumption in words. The choice is `none`, `trace` or such as `2x`."""
    if choice == NONE:
        return [replace(job, time_limit=None) for job in jobs], "Time limits: no job states one."
    if choice == TRACE:
        limited = [job for job in jobs if job.time_limit]
        said = f"Time limits: the trace's, which {len(limited):,} of {len(jobs):,} jobs have."
        if limited and all(job.time_limit == job.duration for job in limited):
            said += " They merely repeat the durations, so this run knows the future."
        return list(jobs), said
    found = re.fullmatch(r"([0-9]{1,3}(\.[0-9]+)?)x", choice)
    if not found or not (factor := float(found[1])):
        raise InputError(f"--time-limits {choice}: write {NONE}, {TRACE} or a factor such as 2x")
    said = f"Time limits: {factor:g} times each job's duration, so this run knows the future."
    return [replace(job, time_limit=factor * job.duration) for job in jobs], said
