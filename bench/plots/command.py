"""`python -m bench plots`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from bench.binding.contenders import MUSTER
from bench.options import RESULTS
from bench.output import figure
from bench.plots.panels import PANELS, Panel
from muster.inputs import InputError

_COLUMNS = 2
_OURS, _OTHERS = "#0072b2", "#999999"


def plots(
    results: Annotated[Path, typer.Option(metavar="DIR", help="The JSON files.")] = RESULTS,
    into: Annotated[Path, typer.Option(metavar="DIR", help="Gets an SVG for each.")] = RESULTS,
) -> None:
    """Plot the figures that the other commands have written."""
    files = [file for name in PANELS if (file := results / f"{name}.json").exists()]
    if not files:
        raise InputError(f"{results} has none of {', '.join(f'{name}.json' for name in PANELS)}")
    into.mkdir(parents=True, exist_ok=True)
    for file in files:
        try:
            panels = list(PANELS[file.stem](json.loads(file.read_bytes())))
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{file}: these are not figures of {file.stem}: {error}") from None
        if panels:
            _draw(panels, out := into / f"{file.stem}.svg")
            typer.echo(f"Wrote {out}", err=True)


def _draw(panels: Sequence[Panel], file: Path) -> None:
    # Every other command would wait a second for this import.
    import matplotlib
    from matplotlib.figure import Figure

    rows = -(-len(panels) // _COLUMNS)
    height = rows * (0.55 + 0.22 * max(len(panel.bars) for panel in panels))
    # With a fixed salt and no date, the same figures give the same file.
    with matplotlib.rc_context(
        {"font.size": 9, "text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "plot"}
    ):
        page = Figure(figsize=(9, height), layout="constrained")
        for place, panel in enumerate(panels, start=1):
            axes = page.add_subplot(rows, _COLUMNS, place)
            labels, values = list(panel.bars), list(panel.bars.values())
            is_ours = [each == MUSTER.name or MUSTER.name not in labels for each in labels]
            colours = [_OURS if each else _OTHERS for each in is_ours]
            if panel.span:
                axes.scatter(values, labels, c=colours)
                axes.set_xlim(panel.span)
            else:
                axes.barh(labels, values, color=colours)
                axes.set(xlim=(0, 1.15 * max(values) or 1), xticks=[])
            for row, value in enumerate(values):
                text = f"{value:.2f}" if panel.span else figure(value)
                axes.annotate(text, (value, row), (6, 0), textcoords="offset points", va="center")
            axes.set_ylim(len(labels) - 0.5, -0.5)
            axes.set_title(panel.title, loc="left", fontsize=9, fontweight="bold")
            axes.spines[["top", "right"]].set_visible(False)
            axes.spines["bottom"].set_visible(bool(panel.span))
        page.savefig(file, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
