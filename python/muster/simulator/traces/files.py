"""Tells each file's format from its header, and joins the files into one trace."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from muster.sandbox.csv_table import InputError, Layout, Table
from muster.simulator.traces import columnar, sacct
from muster.simulator.traces.job import Job, Reading, Trace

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
    earlier: set[Job] = set()
    for file in files:
        table = Table(file, *readers)
        trace = readers[table.layout](table, reading)
        # sacct lists a job in the export of every period that it ran in.
        fresh = [job for job in trace.jobs if job not in earlier]
        trace.left_out["an earlier file has too"] = len(trace.jobs) - len(fresh)
        earlier.update(fresh)
        whole.jobs += fresh
        whole.left_out += trace.left_out
        whole.assumptions += [each for each in trace.assumptions if each not in whole.assumptions]
    if not any(job.gpus for job in whole.jobs):
        raise InputError(
            f"{', '.join(map(str, files))}: no job ran on a GPU. Slurm records GPUs only if its "
            "AccountingStorageTRES lists gres/gpu."
        )
    whole.jobs.sort(key=lambda job: job.submit)
    return whole
