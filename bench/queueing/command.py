"""`python -m bench queueing`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from bench.options import RESULTS, JsonFile
from bench.output import write_json
from bench.queueing import results
from muster.simulator.outputs import check_output
from muster.simulator.replay import flags
from muster.simulator.replay.policy import FIFO, SKIP_AHEAD
from muster.simulator.replay.report import replay_all
from muster.simulator.replay.scenario import Options, Scenario, prepare
from muster.simulator.replay.time_limits import NONE, TRACE
from muster.simulator.traces.files import read_trace
from muster.simulator.traces.job import Reading

_TIME_LIMITS = (NONE, "2x", TRACE)


def queueing(
    files: Annotated[list[Path], typer.Argument(help="The itp and Helios files, or any traces.")],
    load: Annotated[str, typer.Option(help="Each cluster is sized for this.")] = "0.9",
    time_limits: Annotated[
        list[str] | None, typer.Option(help=f"Only these, in place of: {', '.join(_TIME_LIMITS)}.")
    ] = None,
    changes: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting.")
    ] = None,
    compare: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE,...", help="Also run and judge this.")
    ] = None,
    checkpoint: Annotated[str | None, typer.Option(help="How often jobs save progress.")] = None,
    guarantees: Annotated[
        bool, typer.Option(help="Guarantee each tenant its part of all GPU-hours.")
    ] = True,
    together: Annotated[
        bool, typer.Option(help="Also replay the files of one tenant each as one cluster.")
    ] = True,
    processes: Annotated[int | None, typer.Option(min=1, help="Default: one a core.")] = None,
    json_file: JsonFile = RESULTS / "queueing.json",
) -> None:
    """Replay job traces under Muster, strict FIFO and skip-ahead, and judge the waits of gangs."""
    options = Options(
        files,
        load=flags.load(load),
        guarantee_by_demand=guarantees,
        changes=changes or (),
        compare=[*(compare or ()), FIFO, SKIP_AHEAD],
        checkpoint_seconds=flags.checkpoint(checkpoint),
    )
    cases = [
        (limits, scenario)
        for group in _groups(files, together)
        for limits in time_limits or _TIME_LIMITS
        if _adds_something(
            limits, scenario := prepare(replace(options, files=group, time_limits=limits))
        )
        or time_limits == [TRACE]
    ]
    check_output("--json", json_file, files)
    reports = replay_all([scenario for _, scenario in cases], processes)
    judged = [results.judge(limits, each) for (limits, _), each in zip(cases, reports, strict=True)]
    Console().print(results.for_terminal(judged))
    write_json(json_file, {"set": changes or [], "cases": judged})


def _groups(files: Sequence[Path], together: bool) -> list[list[Path]]:
    """Each file alone, and then all that are one tenant each, as itp's are."""
    tenants = [
        file
        for file in files
        if together and {job.queue for job in read_trace([file], Reading()).jobs} == {file.stem}
    ]
    return [[file] for file in files] + ([tenants] if len(tenants) > 1 else [])


def _adds_something(limits: str, scenario: Scenario) -> bool:
    """The limits of a trace that has none would only repeat the case of no limits."""
    return limits != TRACE or any(job.time_limit for job in scenario.jobs)
