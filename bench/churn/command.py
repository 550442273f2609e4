"""`python -m bench churn`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from bench.churn import trial
from bench.churn.novelty import CONFIG
from bench.churn.trend import Sample, trend
from bench.meters import need_linux
from bench.options import RESULTS, JsonFile
from bench.output import VERDICTS, table, write_json
from muster.sandbox.control_plane import ControlPlane

_GROWTH_AT_MOST_PERCENT = 2


def churn(
    minutes: Annotated[float, typer.Option(min=0.1)] = 30,
    seed: Annotated[int, typer.Option(help="Of the work.")] = 0,
    json_file: JsonFile = RESULTS / "churn.json",
) -> None:
    """Follow the leader's memory on a real API server while everything comes and goes."""
    need_linux()
    with ControlPlane() as plane:
        plane.install_chart({"config": CONFIG})
        _report(*trial.run(plane, 60 * minutes, seed), json_file)


def _report(samples: list[Sample], flow: dict[str, int], json_file: Path) -> None:
    fitted = trend(samples)
    is_met = fitted.growth_percent <= _GROWTH_AT_MOST_PERCENT
    flowed = table("What came and went", "What", "Count")
    for what, count in flow.items():
        flowed.add_row(what, f"{count:,}")
    columns = ("From MiB", "To MiB", "Bytes a bind", "Growth", "Target")
    shown = table("Resident size after the warm-up, fitted", *columns)
    shown.add_row(
        f"{fitted.from_mib:.1f}",
        f"{fitted.to_mib:.1f}",
        f"{fitted.bytes_a_bind:,.0f}",
        f"{fitted.growth_percent:.1f}%",
        f"≤ {_GROWTH_AT_MOST_PERCENT}%{VERDICTS[is_met]}",
    )
    Console().print(flowed, shown)
    rows = [each._asdict() for each in samples]
    write_json(json_file, {**asdict(fitted), "met": is_met, "flow": flow, "samples": rows})
