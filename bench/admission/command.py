"""`python -m bench admission`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from bench.admission import contenders
from bench.admission.contenders import BARE_CLIENT, Contender
from bench.admission.objects import STAND_IN_DEFINITIONS
from bench.admission.scenarios import LEAST_SCALE, SCENARIOS
from bench.admission.tables import tables
from bench.admission.trial import run_trial
from bench.binding.contenders import MUSTER
from bench.binding.peers import KUEUE
from bench.binding.rounds import take_turns
from bench.binding.trial import Trial
from bench.meters import need_linux
from bench.options import RESULTS, JsonFile, choose
from bench.output import Json, figure, save_json, write_json
from muster.sandbox import SandboxError

_NAMES = {name: name for name in (MUSTER.name, KUEUE, BARE_CLIENT.name)}


def admission(
    scale: Annotated[
        float, typer.Option(min=LEAST_SCALE, max=10, help="Multiplies the number of Jobs.")
    ] = 1,
    kueue: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The binary of Kueue's controller.")
    ] = None,
    kueue_crds: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A directory with Kueue's CRD files.")
    ] = None,
    rounds: Annotated[int, typer.Option(min=1)] = 3,
    time_limit: Annotated[float, typer.Option(min=0.1, help="Seconds for one trial.")] = 600,
    scenario: Annotated[
        list[str] | None, typer.Option(help=f"Only these, of: {', '.join(SCENARIOS)}.")
    ] = None,
    contender: Annotated[
        list[str] | None, typer.Option(help=f"Only these, of: {', '.join(_NAMES)}.")
    ] = None,
    json_file: JsonFile = RESULTS / "admission.json",
) -> None:
    """Measure how fast suspended Jobs are admitted, beside Kueue and a client with no quota."""
    scenarios = [make(scale) for make in choose(SCENARIOS, scenario)]
    chosen, absent = _contenders(contender, kueue, kueue_crds)
    need_linux()
    for name in absent:
        typer.echo(f"{name} sits out, since --{name} FILE is not given.")
    report: Json = {"scale": scale, "time_limit": time_limit, "sat_out": absent, "scenarios": {}}
    for each in scenarios:
        count, most = len(each.jobs), each.most_jobs_a_second
        trials = {who.name: partial(run_trial, who, each, time_limit) for who in chosen}
        for summary in take_turns(each.name, trials, rounds, _in_brief):
            report["scenarios"][each.name] = {"jobs": count, "most_jobs_a_second": most} | summary
            save_json(json_file, report)
        typer.echo(
            f"{each.name}: {count:,} Jobs. Quota and arrivals allow {figure(most)} a second."
        )
        for table in tables(each.name, report["scenarios"][each.name]):
            Console().print(table)
    write_json(json_file, report)
    for name, summary in report["scenarios"].items():
        for unfinished in summary["unfinished"]:
            if unfinished["who"] == MUSTER.name:
                raise SandboxError(f"in {name}, Muster {unfinished['outcome']}")


def _contenders(
    names: list[str] | None, binary: Path | None, crds: Path | None
) -> tuple[list[Contender], list[str]]:
    """Those that run, and the names of those that lack a binary."""
    if bool(binary) != bool(crds):
        raise typer.BadParameter("give both --kueue and --kueue-crds, or neither")
    known = {BARE_CLIENT.name: BARE_CLIENT}
    if binary and crds:
        known[KUEUE] = contenders.kueue(binary, crds)
    definitions = known[KUEUE].definitions if KUEUE in known else STAND_IN_DEFINITIONS
    known[MUSTER.name] = contenders.muster(definitions)
    chosen = choose(_NAMES, names)
    absent = [name for name in chosen if name not in known]
    if names and absent:
        raise typer.BadParameter(f"--contender {KUEUE} needs --kueue FILE and --kueue-crds DIR")
    return [known[name] for name in chosen if name in known], absent


def _in_brief(trial: Trial) -> str:
    return f"{figure(next(iter(trial.spans.values()))['jobs_a_second'])} Jobs/s"
