"""Jobs, one a line."""

from collections.abc import Sequence

from rich.text import Text

from muster.objects import Object
from muster.terminal import some
from muster.views.screen import Lines, Row, one_line, prose, table
from muster.views.words import counted, number, relative, span, title

_TITLES = (
    *("NAMESPACE", "JOB", "QUEUE", "USER", "STATE", "POS"),
    *("GPUS", "PODS", "AGE", "STARTS", "ENDS BY", "REASON"),
)
_STYLES = {"Running": "green", "Starting": "green", "Finished": "dim"}


def render(answer: Object, namespace: str | None) -> Lines:
    """`namespace` is the one that was asked about, or None for all."""
    jobs, total = answer["jobs"], answer["total"]
    where = f" in namespace {namespace}" if namespace else ""
    if jobs:
        yield from listing(jobs, answer["time"], with_namespace=namespace is None)
        yield Text()
    if len(jobs) < total:
        yield from prose(f"The first {len(jobs):,} of {total:,} jobs{where}. --limit 0 shows all.")
    else:
        yield from prose(f"{counted(total, 'job') if total else 'No jobs'}{where}.")
    if namespace is None and (visible := answer.get("onlyNamespaces")) is not None:
        yield from prose(f"Only namespaces that you may see are listed: {some(visible)}.")
    if any(job["reason"] for job in jobs):
        yield from prose("`muster explain JOB` says why one waits, and what to do.", "dim")


def listing(jobs: Sequence[Object], now: str, with_namespace: bool) -> Lines:
    return table(
        _TITLES,
        (_row(job, now, with_namespace) for job in jobs),
        right=("POS", "GPUS", "PODS", "AGE"),
        spare=("USER", "ENDS BY", "AGE", "PODS", "STARTS"),
    )


def _row(job: Object, now: str, with_namespace: bool) -> Row:
    state = one_line(job["state"], _STYLES.get(job["state"], "yellow"))
    if job["outlook"] == "never" and job["state"] == "Waiting":
        state = Text("Never", "bold red")
    return (
        job["namespace"] or "" if with_namespace else "",
        title(job),
        job["queue"] or "",
        job["user"] or "",
        state,
        f"{job['position']:,}" if job["position"] else "",
        _part(job["gpus"], job["wantedGpus"]),
        _part(job["runningPods"], job["waitingPods"]),
        span(job["created"], now) if job["created"] else "",
        relative(job["estimatedStart"], now) if job["estimatedStart"] else "",
        relative(job["endsBy"], now) if job["endsBy"] else "",
        job["reason"] or "",
    )


def _part(has: float, wants: float) -> str:
    return f"{number(has)}/{number(has + wants)}" if wants else number(has)
