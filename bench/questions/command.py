"""`python -m bench questions`."""

from dataclasses import asdict
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from rich.console import Console

from bench import planes
from bench.meters import need_linux
from bench.options import RESULTS, JsonFile
from bench.output import VERDICTS, Json, figure, medians, table, write_json
from bench.questions.scene import BLOCK, Scene
from bench.questions.trial import Trial, run_trial
from muster.sandbox.control_plane import ControlPlane

_AT_MOST = 0.1
_JUDGED = ("explain", "what-if")


def questions(
    nodes: Annotated[int, typer.Option(min=BLOCK, help="Each has 30 pods.")] = 5000,
    rounds: Annotated[int, typer.Option(min=1)] = 3,
    seconds: Annotated[
        float, typer.Option(min=0.3, help="How long small pods are timed with no question.")
    ] = 5,
    data: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Keep the filled cluster here, or take it from here."),
    ] = None,
    json_file: JsonFile = RESULTS / "questions.json",
) -> None:
    """Measure what each question costs the scheduler, and how long binds take meanwhile."""
    need_linux()
    scene, trials = Scene(nodes - nodes % BLOCK), []

    def fill(plane: ControlPlane) -> None:
        typer.echo(f"making {scene.nodes:,} nodes and {scene.pods:,} pods", err=True)
        for objects in scene.objects():
            plane.api.create_all(objects)

    with TemporaryDirectory() as folder:
        for number in range(rounds):
            with planes.filled(fill, data or Path(folder, "etcd")) as plane:
                typer.echo(f"round {number + 1}/{rounds}", err=True)
                trials.append(run_trial(plane, scene, seconds))
    report = _summary(trials)
    _show(report, trials[-1])
    sizes = {"nodes": scene.nodes, "pods": scene.pods}
    write_json(json_file, sizes | report | {"rounds": list(map(asdict, trials))})


def _summary(trials: list[Trial]) -> Json:
    def judged(name: str) -> Json:
        ratio = median(each.costs[name].cpu_seconds / each.cold_cpu_seconds for each in trials)
        met = ratio < _AT_MOST if name.startswith(_JUDGED) else None
        return medians([asdict(each.costs[name]) for each in trials]) | {"ratio": ratio, "met": met}

    return {
        "cold_cpu_seconds": median(each.cold_cpu_seconds for each in trials),
        "cold_seconds": median(each.cold_seconds for each in trials),
        "quiet": medians([asdict(each.quiet) for each in trials]),
        "questions": {name: judged(name) for name in trials[0].costs},
    }


def _show(report: Json, last: Trial) -> None:
    title = (
        f"A cold start takes {figure(report['cold_seconds'])} s, and "
        f"{figure(report['cold_cpu_seconds'])} s of CPU"
    )
    headings = ("CPU s", "Command s", "Bind median ms", "Worst ms", f"Of a start (< {_AT_MOST})")
    shown = table(title, "Question", *headings, "Answer")
    shown.add_row("none", *map(figure, report["quiet"].values()))
    for name, row in report["questions"].items():
        *figures, ratio, met = row.values()
        shown.add_row(
            name, *map(figure, figures), figure(ratio) + VERDICTS[met], last.outcomes[name]
        )
    Console().print(shown)
