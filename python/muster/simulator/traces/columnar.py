"""The formats that have one job a row and one fact a column: plain, itp and Helios."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

from muster.inputs import limits
from muster.inputs.csv_table import Layout, Row, Table
from muster.inputs.limits import Limit
from muster.simulator.traces import times
from muster.simulator.traces.job import (
    DEFAULT_QUEUE,
    Job,
    Part,
    Reading,
    Trace,
)

_REQUIRED = ("job", "submit", "duration", "gpus")
_OPTIONAL = (
    "queue",
    "user",
    "nodes",
    "cpus",
    "memory_gib",
    "time_limit",
    "priority",
    "preemptible",
)
_NOTHING = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null", "unlimited"}
"""How data frames, databases and people leave a cell empty."""
_SUMS = {"total", "totals", "grand total", "sum"}
_ANSWERS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Format:
    name: str
    columns: Mapping[str, str]
    """The format's own name for each column of the plain format that it has."""
    ticks_a_second: int | None = None
    """Of its submit times. Otherwise they are dates or seconds."""
    file_is_queue: bool = False

    @property
    def layout(self) -> Layout:
        required = tuple(self.columns[name] for name in _REQUIRED)
        optional = tuple(own for own in self.columns.values() if own not in required)
        return Layout(required, optional, self.name)

    def read(self, table: Table, reading: Reading) -> Trace:
        trace, columns = Trace(), dict(self.columns)
        if reading.queue_column:
            columns["queue"] = reading.queue_column
        queue = DEFAULT_QUEUE
        if self.file_is_queue and "queue" not in columns:
            queue = table.file.stem
            trace.assumptions.append("An itp file names no tenants, so each file is one queue.")
        moment = (
            partial(times.since_zero, per_second=self.ticks_a_second)
            if self.ticks_a_second
            else times.Moments(table, [columns["submit"]], reading.date_order).read
        )
        present = {name: own for name, own in columns.items() if table.has(own)}
        if (last := table.rows[-1]).text(columns["job"]).lower().rstrip(":") in _SUMS:
            raise last.error(columns["job"], "this looks like a row of sums, not a job; remove it")
        for row in table.rows:
            given = {
                name: own
                for name, own in present.items()
                if name in _REQUIRED or row.text(own).lower() not in _NOTHING
            }
            job = _job(row, given, moment(row, columns["submit"]), queue, reading)
            if job.duration:
                trace.jobs.append(job)
            else:
                trace.left_out["never ran"] += 1
        return trace


FORMATS = (
    Format("a job CSV", {name: name for name in (*_REQUIRED, *_OPTIONAL)}),
    Format(
        "itp",
        {"job": "job_id", "submit": "submission_time", "duration": "duration", "gpus": "num_gpu"},
        file_is_queue=True,
    ),
    Format(
        "Helios",
        {
            "job": "job_id",
            "submit": "submit_time",
            "duration": "duration_s",
            "gpus": "num_chips",
            "queue": "tenant",
            "user": "user",
            "nodes": "num_nodes",
            "time_limit": "walltime_limit_s",
        },
        ticks_a_second=10**6,
    ),
)


def _job(row: Row, given: Mapping[str, str], submit: float, queue: str, reading: Reading) -> Job:
    def amount(name: str, limit: Limit) -> Fraction:
        if name not in given:
            return Fraction(0)
        number = row.number(given[name])
        row.check(given[name], limit, number)
        return number

    gpus, nodes = amount("gpus", limits.JOB_GPUS), amount("nodes", limits.JOB_NODES)
    if gpus.denominator != 1 and not Fraction(1, 1000) <= gpus < 1:
        raise row.error(given["gpus"], "write whole GPUs, or a share of one from 0.001 up")
    if nodes.denominator != 1 or (gpus and nodes > math.ceil(gpus)):
        raise row.error(given["nodes"], "write a whole number, and no more than the job has GPUs")
    cpus, memory = amount("cpus", limits.JOB_ROOM), amount("memory_gib", limits.JOB_ROOM)
    limit = times.duration(row, given["time_limit"]) if "time_limit" in given else None
    return Job(
        name=row.text(given["job"]) or f"line {row.line}",
        queue=row.text(given["queue"]) if "queue" in given else queue,
        submit=submit,
        duration=times.duration(row, given["duration"]),
        parts=(Part(float(gpus), int(nodes) or 1, float(cpus), 1024 * float(memory)),),
        time_limit=limit or None,
        user=row.text(given["user"]) if "user" in given else "",
        priority=_priority(row, given["priority"], reading) if "priority" in given else 0,
        preemptible=_answer(row, given["preemptible"]) if "preemptible" in given else True,
    )


def _priority(row: Row, column: str, reading: Reading) -> int | str:
    text = row.text(column)
    if text.lower() in reading.priority_classes:
        return text.lower()
    if value := re.fullmatch(r"([-+]?[0-9]{1,9})([.,]00?)?", text):
        return int(value[1])
    raise row.error(column, "write a whole number, or the name of a PriorityClass given with -f")


def _answer(row: Row, column: str) -> bool:
    if (answer := _ANSWERS.get(row.text(column).lower())) is None:
        raise row.error(column, "write true or false")
    return answer
