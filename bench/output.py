"""The form of every command's results: tables, and a JSON file that names the machine."""

import json
import os
import platform
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any, TypeAlias

import typer

from muster.sandbox.binaries import KUBERNETES_VERSION
from muster.terminal import table as table

Json: TypeAlias = dict[str, Any]

VERDICTS = {True: " met", False: " MISSED", None: ""}
"""What follows a figure, by whether it meets its target."""


def figure(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def medians(rounds: Sequence[Json]) -> Json:
    """Of each figure. One that the first round could not measure stays None."""
    return {
        name: None if first is None else median(each[name] for each in rounds)
        for name, first in rounds[0].items()
    }


def write_json(file: Path, report: Json) -> None:
    save_json(file, report)
    typer.echo(f"Wrote {file}", err=True)


def save_json(file: Path, report: Json) -> None:
    """In one step, so that an interruption leaves the earlier figures whole."""
    text = json.dumps({"machine": _machine(), **report}, indent=2) + "\n"
    if file.exists() and not file.is_file():  # such as /dev/stdout, which must not be replaced
        file.write_text(text)
        return
    file = file.resolve()
    draft = file.with_name(f"{file.name}.part")
    draft.write_text(text)
    draft.replace(file)


def _machine() -> Json:
    cpu, cores = platform.machine(), os.cpu_count()
    if sys.platform == "linux":
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
        cpu, cores = next(models, cpu), len(os.sched_getaffinity(0))
    return {
        "cpu": cpu,
        "cores": cores,
        "python": platform.python_version(),
        "kubernetes": KUBERNETES_VERSION,
    }
