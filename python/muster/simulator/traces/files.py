"""Tells each file's format from its header, and joins the files into one trace."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from muster.inputs import InputError, limits
from muster.inputs.csv_table import Layout, Table
from muster.simulator.traces import columnar, sacct
from muster.simulator.traces.job import DAY_SECONDS, Job, Reading, Trace

_Exported: TypeAlias = dict[tuple[str, str, float], int]
"""By its name, queue and submit time, the index of each Slurm job in the whole trace."""

_READERS: dict[Layout, Callable[[Table, Reading], Trace]] = {
    **{each.layout: each.read for each in columnar.FORMATS},
    sacct.LAYOUT: sacct.read,
}


def read_trace(files: Sequence[Path], reading: Reading) -> Trace:
    """The files share one clock. Jobs come in order of submission, and else as they were listed."""
    also = (reading.queue_column,) if reading.queue_column else ()
    readers = {
        replace(layout, required=layout.required + also): read for layout, read in _READERS.items()
    }
    whole = Trace()
    exported: _Exported = {}
    for number, file in enumerate(files):
        if os.path.realpath(file) in map(os.path.realpath, files[:number]):
            raise InputError(f"{file}: it is given twice")
        table = Table(file, *readers)
        trace = readers[table.layout](table, reading)
        if whole.jobs and trace.jobs:
            _expect_one_clock(file, whole.jobs[0], trace.jobs[0])
        if table.layout.name == sacct.LAYOUT.name:
            _join_export(whole, trace.jobs, exported)
        else:
            whole.jobs += trace.jobs
        whole.left_out += trace.left_out
        whole.assumptions += [each for each in trace.assumptions if each not in whole.assumptions]
    names = ", ".join(map(str, files))
    if not any(job.gpus for job in whole.jobs):
        raise InputError(
            f"{names}: no job ran on a GPU. Slurm records GPUs only if its "
            "AccountingStorageTRES lists gres/gpu."
        )
    whole.jobs.sort(key=lambda job: job.submit)
    first, last = whole.jobs[0], whole.jobs[-1]
    ends = f"{names}: from job {first.name[:80]!r} to job {last.name[:80]!r}"
    limits.DAYS.check((last.submit - first.submit) / DAY_SECONDS, ends)
    return whole


def _expect_one_clock(file: Path, earlier: Job, own: Job) -> None:
    if abs(own.submit - earlier.submit) > limits.DAYS.most * DAY_SECONDS:
        raise InputError(
            f"{file}: its jobs are over ten years from those of the files before it; "
            "write dates in all of them, or seconds from the same zero"
        )


def _join_export(whole: Trace, jobs: Sequence[Job], exported: _Exported) -> None:
    """sacct lists a job in the export of every period that it ran in, as far as it had got."""
    fresh: _Exported = {}
    for job in jobs:
        key = job.name, job.queue, job.submit
        if (index := exported.get(key)) is None:
            fresh[key] = len(whole.jobs)
            whole.jobs.append(job)
        else:
            whole.jobs[index] = max(whole.jobs[index], job, key=lambda each: each.duration)
            whole.left_out[sacct.REPEATED] += 1
    exported.update(fresh)
