"""What `muster prepare-uninstall` has done, or would do."""

from collections.abc import Callable

from rich.text import Text

from muster.objects import Object
from muster.terminal import some
from muster.views.screen import Lines, one_line, prose
from muster.views.words import counted

_MOST_SHOWN = 10


def _nothing(_: Object) -> str:
    return ""


# A key of the report, its heading afterwards and in a dry run, and what to add about each entry.
_SECTIONS: tuple[tuple[str, str, str | None, Callable[[Object], str]], ...] = (
    ("freed", "Unsuspended or ungated", "Would unsuspend or ungate", _nothing),
    ("running", "Admitted, and running on with the selectors that they were given", None, _nothing),
    ("paused", "Left suspended, since they were paused and not just queued", None, _nothing),
    (
        "abroad",
        "Left to the cluster that they were sent to. Follow and delete them there",
        None,
        lambda job: f": worker {job['worker']}",
    ),
    ("stranded", "Not sent to a cluster, and unable to run here. Submit them anew", None, _nothing),
    ("withdrawn", "Batch resources withdrawn", "Would withdraw batch resources", _nothing),
    ("removedHolders", "Idle holders removed", "Would remove idle holders", _nothing),
    (
        "keptHolders",
        "Holders kept, since their cards are shared",
        None,
        lambda holder: f" on {holder['node']}: {some(holder['sharers'], 3)}",
    ),
    (
        "pending",
        "Pending for want of a scheduler. Submit them anew with another schedulerName",
        None,
        lambda job: f": {counted(job['pods'], 'pod')}" if job["pods"] > 1 else "",
    ),
    ("failed", "Could not be changed", None, lambda each: f": {each['message']}"),
)


def render(report: Object) -> Lines:
    yield from prose(_stop(report))
    for key, heading, in_dry_run, detail in _SECTIONS:
        if entries := report[key]:
            words = in_dry_run if report["dryRun"] and in_dry_run else heading
            yield Text()
            yield from prose(f"{words} ({len(entries):,})", "bold")
            for each in entries[:_MOST_SHOWN]:
                where = f"{each['namespace']}/" if each["namespace"] else ""
                yield one_line(f"  {each['kind']} {where}{each['name']}{detail(each)}")
            if more := entries[_MOST_SHOWN:]:
                yield Text(f"  and {len(more):,} more, which -o json lists")
    if report["notes"]:
        yield Text()
    for note in report["notes"]:
        yield from prose(note, lead=Text("Note: ", "bold"))
    if not report["dryRun"]:
        yield from _commands(report)


def _stop(report: Object) -> str:
    replicas, webhooks = report["stoppedReplicas"], report["removedWebhooks"]
    if report["dryRun"]:
        acts = [f"stop Muster's {counted(replicas, 'replica')}"] * bool(replicas)
        acts += ["remove its webhook"] * bool(webhooks)
        return "Nothing is changed." + f" This would {' and '.join(acts)}." * bool(acts)
    return "Muster is stopped" + (", and its webhook is removed." if webhooks else ".")


def _commands(report: Object) -> Lines:
    steps = [] if report["failed"] else report["next"]
    back = {"when": "To go on with Muster instead", "command": report["back"]}
    for step in [*steps, back] if report["back"] else steps:
        yield Text()
        yield from prose(f"{step['when']}:")
        yield one_line(f"  {step['command']}", "bold")
