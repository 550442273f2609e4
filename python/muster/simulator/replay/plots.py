"""A replay's plots as SVG. Only this module needs matplotlib."""

import io
import re
import warnings
from collections.abc import Callable, Iterator, Sequence

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from muster.objects import Object, Objects
from muster.simulator.traces.times import in_units
from muster.terminal import plain

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
"""Okabe and Ito's, which colour-blind readers can tell apart."""
_WAIT_TICKS = ("0s", "1m", "10m", "1h", "6h", "1d", "7d", "30d")
_MOST_GROUPS = 12
_LONGEST_LABEL = 48


def plots(report: Object) -> Iterator[tuple[str, str]]:
    """Each with its title."""
    runs, last = report["runs"], report["trace"]["spanSeconds"]
    drawings: dict[str, Callable[[Axes], Sequence[Artist]]] = {
        "Allocation over time": lambda axes: _over_time(
            axes, runs, "allocatedPercent", "% of all GPUs", last
        ),
        "Waiting work over time": lambda axes: _over_time(
            axes, runs, "waitingGpus", "GPUs asked for", last
        ),
        "Waits by size, in GPUs": lambda axes: _waits(axes, runs, "bySize"),
        "Waits by queue": lambda axes: _waits(axes, runs, "byQueue"),
    }
    for title, draw in drawings.items():
        yield title, _svg(title, draw, [_label(run["name"]) for run in runs])


def _svg(title: str, draw: Callable[[Axes], Sequence[Artist]], names: list[str]) -> str:
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        # A name with dollar signs is no formula. The salt makes the same report the same file.
        matplotlib.rcParams.update(
            {"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": title}
        )
        # The browser draws the text, with fonts that matplotlib does not have.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=(9.5, 3.4), layout="constrained")
        axes = figure.add_subplot()
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_axisbelow(True)
        # Given outright, since matplotlib would skip a label that starts with an underscore.
        legend = figure.legend(
            draw(axes),
            ["-" * len(name) for name in names],
            loc="outside upper left",
            ncols=3,
            frameon=False,
        )
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set_text(name)
        out = io.StringIO()
        figure.savefig(
            out, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    svg = out.getvalue()
    # Group IDs repeat from plot to plot, and nothing refers to them.
    return re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])


def _over_time(axes: Axes, runs: Objects, series: str, meaning: str, last: float) -> list[Artist]:
    step, count = runs[0]["timeline"]["stepSeconds"], len(runs[0]["timeline"][series])
    unit, seconds = ("days", 86400) if step * count > 3 * 86400 else ("hours", 3600)
    edges = [index * step / seconds for index in range(count + 1)]
    lines: list[Artist] = [
        axes.stairs(
            run["timeline"][series],
            edges,
            baseline=None,
            color=_colour(index),
            lw=1.3,
            zorder=3 - index / 100,
        )
        for index, run in enumerate(runs)
    ]
    axes.axvline(last / seconds, color="0.4", linestyle=":")
    axes.set(
        xlabel=f"{unit} since the first submission; the dotted line is the last", ylabel=meaning
    )
    axes.set_xlim(0, edges[-1])
    axes.set_ylim(0, 103 if series == "allocatedPercent" else max(axes.get_ylim()[1], 1))
    axes.grid(axis="y", color="0.9")
    return lines


def _waits(axes: Axes, runs: Objects, grouping: str) -> list[Artist]:
    groups = runs[0]["waits"][grouping]
    busiest = sorted(groups, key=lambda name: -groups[name]["jobs"])[:_MOST_GROUPS]
    names = [name for name in groups if name in busiest]
    if figure := axes.get_figure(root=True):
        figure.set_figheight(1.4 + len(names) * (0.2 + 0.13 * len(runs)))
    marks: list[Artist] = []
    longest = 600.0
    for index, run in enumerate(runs):
        colour = _colour(index)
        marks += axes.plot([], [], "o-", color=colour)
        for row, name in enumerate(names):
            waits = run["waits"][grouping][name]
            if waits["worstSeconds"] is not None:
                y = row + 0.7 * ((index + 0.5) / len(runs) - 0.5)
                low, high, worst = (
                    waits["medianSeconds"],
                    waits["p99Seconds"],
                    waits["worstSeconds"],
                )
                axes.plot([low, worst], [y, y], color=colour, lw=1)
                axes.plot(low, y, "o", color=colour, mfc="white", ms=5)
                axes.plot(high, y, "o", color=colour, ms=5)
                axes.plot(worst, y, "|", color=colour, ms=8)
                longest = max(longest, worst)
    axes.set_xscale("symlog", linthresh=60, linscale=0.6)
    axes.set_xticks([in_units(each) or 0 for each in _WAIT_TICKS], _WAIT_TICKS)
    axes.set_yticks(range(len(names)), list(map(_label, names)))
    axes.minorticks_off()
    cut = f"; the {_MOST_GROUPS} with most jobs" if len(names) < len(groups) else ""
    axes.set_xlabel(f"wait: median (open), p99 (filled) and worst (bar){cut}")
    axes.set(xlim=(-8, 1.3 * longest), ylim=(len(names) - 0.5, -0.5))
    axes.grid(axis="x", color="0.9")
    return marks


def _colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def _label(text: str) -> str:
    text = " ".join(plain(text).plain.split())
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"
