"""The tables of a scenario."""

from collections.abc import Iterator

from rich.table import Table

from bench.admission.scenarios import SIZES
from bench.binding import results
from bench.binding.trial import ADMITTING, ARRIVING, FROM_START
from bench.output import Json, figure, table

_HEADINGS = results.Headings(
    {FROM_START: "from launch", ADMITTING: "from first admission", ARRIVING: "once warm"},
    [
        {
            "jobs_a_second": "Jobs/s",
            "admissions_a_second": "Admissions/s",
            "preemptions": "Preemptions",
            "seconds": "Seconds",
            "first_admission_seconds": "First, s",
            "arrivals_late_seconds": "Late, s",
        },
        {
            "quota_held_percent": "Quota held, %",
            "quota_useful_percent": "Useful, %",
            "quota_peak_percent": "Peak, %",
        },
        {
            f"{size.name}_{statistic}_seconds": title
            for size in SIZES
            for statistic, title in (("mean", f"Mean wait of {size.name}, s"), ("p99", "p99"))
        },
        {
            "cpu_ms_a_pod": "CPU ms/Job",
            "server_cpu_ms_a_pod": "Servers' ms/Job",
            "writes_an_admission": "Writes/admission",
        },
    ],
    "Job",
)


def tables(scenario: str, summary: Json) -> Iterator[Table]:
    writes = {name: of["writes_a_pod"] for name, of in results.by_row(summary).items()}
    if requests := sorted({request for each in writes.values() for request in each}):
        by_request = table(f"{scenario}: writes a Job", "Request", *writes)
        for request in requests:
            by_request.add_row(request, *(figure(each.get(request)) for each in writes.values()))
        by_request.add_row("All", *(figure(sum(each.values())) for each in writes.values()))
        yield by_request
    yield from results.tables(scenario, summary, _HEADINGS)
