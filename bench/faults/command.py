"""`python -m bench faults`."""

from collections import Counter
from dataclasses import asdict
from statistics import median
from typing import Annotated

import typer
from rich.console import Console

from bench.faults import rig as rigs
from bench.faults.checker import Breach
from bench.faults.kinds import KINDS
from bench.faults.run import Outcome, clock_time, journal, run
from bench.options import RESULTS, JsonFile, choose
from bench.output import VERDICTS, Json, figure, table, write_json
from muster.sandbox import SandboxError
from muster.sandbox.control_plane import ControlPlane

_NEXT_BIND_AT_MOST_SECONDS = 20


def faults(
    count: Annotated[int, typer.Option("--faults", min=1, help="How many to inject.")] = 200,
    kind: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help=f"Only these of {', '.join(KINDS)}.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Of the load, and of the faults and their order.")] = 0,
    lease_duration: Annotated[
        int, typer.Option(min=2, metavar="SECONDS", help="Faults shrink with it.")
    ] = 15,
    json_file: JsonFile = RESULTS / "faults.json",
) -> None:
    """Inject faults into two replicas under steady load, and judge them from the outside."""
    kinds = choose({name: name for name in KINDS}, kind)
    with ControlPlane() as plane, rigs.set_up(plane, seed, lease_duration) as rig:
        outcome = run(rig, kinds, count)
        report = {"seed": seed, "lease_seconds": lease_duration, **_summarise(rig, outcome)}
        _show(report)
        write_json(json_file, report)
        log = json_file.with_suffix(".log")
        log.write_text(journal(rig))
        if wrong := [*report["findings"], *filter(None, [outcome.failure])]:
            raise SandboxError("\n".join([*wrong[:20], f"{log} tells what happened"]))


def _summarise(rig: rigs.Rig, outcome: Outcome) -> Json:
    checker, found = rig.checker, Counter(each.breach for each in outcome.findings)
    waits = [wait for each in outcome.faults if (wait := each.seconds_to_next_bind)]
    return {
        "breaches": {breach.value: found[breach] for breach in Breach},
        "findings": [f"{clock_time(each.at)} {each.text}" for each in outcome.findings],
        "failure": outcome.failure,
        "seconds_to_next_bind": {
            "median": median(waits) if waits else None,
            "worst": max(waits, default=None),
            "met": max(waits) <= _NEXT_BIND_AT_MOST_SECONDS if waits else None,
        },
        "longest_partial_seconds": max(checker.partial_spells, default=0),
        "flow": {
            "binds": len(checker.binds),
            **checker.counts,
            **{f"finished: {form}": count for form, count in sorted(rig.users.finished.items())},
            **{f"evicted: {cause}": count for cause, count in sorted(checker.evictions().items())},
            "changes of leader": len(checker.takeovers[1:]),
            "gaps in the checker's watch": checker.gaps,
        },
        "faults": [asdict(each) for each in outcome.faults],
    }


def _show(report: Json) -> None:
    struck = table("Faults that struck", "Kind", "Times", "Median s", "Binds", "Proof of the last")
    for kind in KINDS:
        if some := [each for each in report["faults"] if each["kind"] == kind]:
            seconds, binds = ([each[key] for each in some] for key in ("seconds", "binds"))
            figures = (str(len(some)), figure(median(seconds)), f"{sum(binds):,}")
            struck.add_row(kind, *figures, some[-1]["proof"])

    flow = table("What flowed meanwhile", "What", "Count")
    for what, count in report["flow"].items():
        flow.add_row(what, f"{count:,}")

    verdict = table(f"After {len(report['faults'])} faults", "What", "Measured", "Target")
    for breach, count in report["breaches"].items():
        verdict.add_row(breach, str(count), f"0{VERDICTS[not count]}")
    verdict.add_row("longest that a gang was partial, s", figure(report["longest_partial_seconds"]))
    waits = report["seconds_to_next_bind"]
    verdict.add_row("leader's loss to the next bind, median s", figure(waits["median"]))
    target = f"≤ {_NEXT_BIND_AT_MOST_SECONDS}{VERDICTS[waits['met']]}"
    verdict.add_row("the same at worst, s", figure(waits["worst"]), target)
    Console().print(struck, flow, verdict)
