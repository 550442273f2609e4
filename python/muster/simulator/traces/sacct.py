"""What Slurm's `sacct --parsable2` prints."""

import re
from collections.abc import Iterable
from dataclasses import replace

from muster.inputs import InputError, limits
from muster.inputs.csv_table import Layout, Row, Table
from muster.simulator.traces import times
from muster.simulator.traces.job import (
    DAY_SECONDS,
    DEFAULT_QUEUE,
    Job,
    Part,
    Reading,
    Trace,
)

LAYOUT = Layout(
    ("JobID or JobIDRaw", "Submit", "Elapsed or ElapsedRaw or End", "AllocTRES or ReqTRES"),
    ("Eligible", "Start", "Timelimit", "TimelimitRaw", "Account", "Partition", "User", "State"),
    "sacct --parsable2",
)

REPEATED = "are listed twice"
_ID = re.compile(r"(?P<job>[^.+\s]+)(?P<component>\+[0-9]+)?(?P<step>\..+)?")
_NO_TIME = {"", "unknown", "none", "n/a"}
_NO_LIMIT = {*_NO_TIME, "unlimited", "partition_limit", "invalid"}
_AMOUNT = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,9})?)([KMGTP]?)", re.IGNORECASE)
_TRES_ADVICE = "write it as sacct does, as in cpu=8,gres/gpu=1,mem=64G,node=1"


def read(table: Table, reading: Reading) -> Trace:
    if not _first(table, "Elapsed", "ElapsedRaw", "Start"):
        place = f"{table.file}, line {table.header_line}"
        raise InputError(f"{place}: End is of no use without Start; add Elapsed to --format")
    moments = times.Moments(table, ("Submit", "Eligible", "Start", "End"), reading.date_order)
    queue_column = reading.queue_column or _first(table, "Account", "Partition")
    id_column = _first(table, "JobID", "JobIDRaw")
    trace, unfinished = Trace(), 0
    heterogeneous: dict[tuple[str, str], int] = {}
    for row, parsed, duration in _runs(table, id_column, moments, trace):
        unfinished += row.text("State").upper() in ("RUNNING", "SUSPENDED")
        job = Job(
            name=parsed["job"],
            queue=row.text(queue_column)
            if queue_column and row.text(queue_column)
            else DEFAULT_QUEUE,
            submit=moments.read(row, "Eligible" if _is_known(row, "Eligible") else "Submit"),
            duration=duration,
            parts=(_part(row),),
            time_limit=_time_limit(row),
            user=row.text("User"),
        )
        # A job that was requeued has a record for each run, and each is a job here.
        run, index = (job.name, row.text("Start")), len(trace.jobs)
        if parsed["component"] and (leader := heterogeneous.setdefault(run, index)) != index:
            row.check(id_column, limits.JOB_PARTS, len(trace.jobs[leader].parts) + 1)
            trace.jobs[leader] = _joined(trace.jobs[leader], job)
        else:
            trace.jobs.append(job)
    trace.assumptions.extend(_assumptions(table, queue_column, unfinished))
    return trace


def _runs(
    table: Table, id_column: str, moments: times.Moments, trace: Trace
) -> Iterable[tuple[Row, re.Match[str], float]]:
    """With its ID and duration, each run once. Exports that were joined end to end repeat some."""
    runs: dict[tuple[str, ...], tuple[Row, re.Match[str], float]] = {}
    for row in table.rows:
        if not (parsed := _ID.fullmatch(row.text(id_column))):
            raise row.error(id_column, "write a job ID such as 123, 123_4, 123+1 or 123.batch")
        if parsed["step"]:
            continue
        if not (duration := _elapsed(row, moments)):
            trace.left_out["never ran"] += 1
            continue
        key = tuple(map(row.text, (id_column, "Submit", "Start")))
        if key in runs:
            trace.left_out[REPEATED] += 1
        if key not in runs or duration > runs[key][2]:
            runs[key] = row, parsed, duration
    return runs.values()


def _assumptions(table: Table, queue_column: str, unfinished: int) -> list[str]:
    said = ["Slurm's priorities, GPU types and job steps are not replayed."]
    if queue_column:
        said.append(f"A Slurm job's queue is its {queue_column}.")
    if table.has("Eligible"):
        said.append(
            "A Slurm job is submitted when it became eligible, after any hold or dependency."
        )
    if unfinished:
        said.append(
            f"Jobs still running in {table.file.name} last as long as they had: {unfinished:,}."
        )
    return said


def _first(table: Table, *columns: str) -> str:
    return next(filter(table.has, columns), "")


def _is_known(row: Row, column: str) -> bool:
    return row.text(column).lower() not in _NO_TIME


def _elapsed(row: Row, moments: times.Moments) -> float:
    if row.table.has("Start") and not _is_known(row, "Start"):
        return 0
    if column := _first(row.table, "ElapsedRaw", "Elapsed"):
        return times.duration(row, column, hours_optional=True)
    if not _is_known(row, "End"):
        raise row.error("End", "the job has not ended; add Elapsed to sacct's --format")
    if (seconds := moments.read(row, "End") - moments.read(row, "Start")) < 0:
        raise row.error("End", "that is before its Start; add Elapsed to sacct's --format")
    row.check("End", limits.DAYS, seconds / DAY_SECONDS)
    return seconds


def _time_limit(row: Row) -> float | None:
    column = _first(row.table, "TimelimitRaw", "Timelimit")
    if not column or row.text(column).lower() in _NO_LIMIT:
        return None
    return times.duration(row, column, unit=60, hours_optional=True) or None


def _part(row: Row) -> Part:
    column = next(filter(row.text, ("AllocTRES", "ReqTRES")), "")
    if not column:
        raise row.error(_first(row.table, "AllocTRES", "ReqTRES"), f"the job ran; {_TRES_ADVICE}")
    amounts: dict[str, float] = {}
    for entry in row.text(column).lower().split(","):
        name, is_pair, text = entry.strip().partition("=")
        if (
            name in ("cpu", "mem", "node", "gres/gpu")
            or name.startswith("gres/gpu:")
            or not is_pair
        ):
            if not (amount := _AMOUNT.fullmatch(text)):
                raise row.error(column, _TRES_ADVICE)
            # Memory counts in MiB, with a unit or without.
            power = " kmgtp".index(amount[2]) - 2 * (name == "mem") if amount[2] else 0
            amounts[name] = float(amount[1]) * 1024.0**power
    # Where both are there, the count by type only repeats the count of all.
    typed = sum(count for name, count in amounts.items() if name.startswith("gres/gpu:"))
    gpus, nodes = round(amounts.get("gres/gpu", typed)), round(amounts.get("node", 1))
    cpus, memory_mib = amounts.get("cpu", 0), amounts.get("mem", 0)
    row.check(column, limits.JOB_GPUS, gpus)
    row.check(column, limits.JOB_NODES, nodes)
    row.check(column, limits.JOB_ROOM, max(cpus, memory_mib / 1024))
    return Part(gpus, nodes or 1, cpus, memory_mib)


def _joined(job: Job, component: Job) -> Job:
    stated = (job.time_limit, component.time_limit)
    return replace(
        job,
        submit=max(job.submit, component.submit),
        duration=max(job.duration, component.duration),
        parts=job.parts + component.parts,
        time_limit=max(filter(None, stated)) if all(stated) else None,
    )
