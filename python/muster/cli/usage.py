"""`muster usage`: reads a period and a grouping, and shows GPU-hours as a table, JSON or CSV."""

import csv
import io
import re
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from muster.answers import Object, Oracle, Target
from muster.cli.asking import Local, MusterNamespace, asking, print_json, printable
from muster.cli.options import Context, Kubeconfig
from muster.cli.run import BAD_INPUT, check_namespace, fail

_FIGURES = ("guaranteed", "borrowed", "lost", "total")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


def usage(
    since: Annotated[
        str,
        typer.Option(
            metavar="WHEN",
            help="As 7d or 12h (ago), 2026-12-01 or 2026-12-01T09:00:00+01:00. "
            "With no zone it is UTC.",
        ),
    ] = "7d",
    until: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="The same. A date means its start. Default: now."),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAMES",
            help="Any of queue, namespace, user and flavor, with commas. Default: queue.",
        ),
    ] = None,
    every: Annotated[
        str | None, typer.Option(metavar="UNIT", help="A row for each hour, day, week or month.")
    ] = None,
    queue: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this queue and those below it.")
    ] = None,
    namespace: Annotated[
        str | None,
        typer.Option("--namespace", "-n", metavar="NAME", help="Default: all that you may see."),
    ] = None,
    output: Annotated[
        Format, typer.Option("--output", "-o", help="How to show the answer.")
    ] = Format.TABLE,
    local: Local = False,
    muster_namespace: MusterNamespace = "muster-system",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    # The other questions take these two, so hands will type them here too.
    all_namespaces: Annotated[bool, typer.Option("--all-namespaces", "-A", hidden=True)] = False,
    snapshot: Annotated[Path | None, typer.Option(hidden=True)] = None,
) -> None:
    """Show GPU-hours: guaranteed, borrowed, and lost to eviction."""
    from muster.usage.day import NAMES
    from muster.usage.question import EVERY, NO_SNAPSHOT

    if snapshot:
        fail(BAD_INPUT, NO_SNAPSHOT)
    if namespace is not None:
        check_namespace(namespace)
    now = datetime.now(UTC)
    names = [_one_of("--by", name.strip(), NAMES) for name in ",".join(by or ["queue"]).split(",")]
    question = {
        "ask": "usage",
        "namespace": None if all_namespaces else namespace,
        "home": namespace,
        "since": _moment("--since", since, now),
        "until": None if until is None else _moment("--until", until, now),
        "by": list(dict.fromkeys(names)),
        "every": None if every is None else _one_of("--every", every, EVERY),
        "queue": queue,
    }

    async def work(oracle: Oracle) -> Object:
        answer = await oracle.ask(question)
        # No error, because a namespace's usage outlives it.
        if namespace and not answer["rows"] and (hint := await oracle.namespace_advice(namespace)):
            answer["notes"].append(f'There is no namespace "{namespace}"; {hint}')
        return answer

    answer = asking(Target(kubeconfig, context, muster_namespace, local=local), work)
    if output is Format.JSON:
        print_json(answer)
        return
    typer.echo(as_csv(answer) if output is Format.CSV else as_table(answer), nl=False)
    if question["namespace"] is None and "onlyNamespaces" in answer:
        shown = ", ".join(answer["onlyNamespaces"])
        typer.echo(printable(f"Only namespace {shown} is counted; -n names another."), err=True)
    for note in answer["notes"]:
        typer.echo(printable(note), err=True)


def as_csv(answer: Object) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["start", "end", *answer["by"], *(f"{each}_gpu_hours" for each in _FIGURES)])
    for row in answer["rows"]:
        names = [_inert(row[name]) for name in answer["by"]]
        figures = [f"{row[each]:.6f}" for each in _FIGURES]
        writer.writerow([row["start"], row["end"], *names, *figures])
    return text.getvalue().encode()


def as_table(answer: Object) -> str:
    """Padded by hand: rich takes seconds over a year of hours, and would wrap or cut figures."""
    period = f"from {_minute(answer['since'])} to {_minute(answer['until'])} UTC"
    if not answer["rows"]:
        return f"No GPU-hours {period}.\n"
    names = (["start"] if answer["every"] else []) + answer["by"]

    def cell(row: Object, name: str) -> str:
        if name == "start":
            return _minute(row[name]) if answer["every"] == "hour" else str(row[name][:10])
        return printable(row[name]).replace("\n", "\\n") or "-"

    def figures(row: Object) -> list[str]:
        return [f"{row[each]:,.2f}" for each in _FIGURES]

    lines = [
        [name.upper() for name in (*names, *_FIGURES)],
        *([cell(row, name) for name in names] + figures(row) for row in answer["rows"]),
        ["TOTAL", *[""] * (len(names) - 1), *figures(answer["total"])],
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    aligns = "<" * len(names) + ">" * len(_FIGURES)
    padded = (
        "  ".join(f"{text:{aligns[at]}{widths[at]}}" for at, text in enumerate(line))
        for line in lines
    )
    return "\n".join([f"GPU-hours {period}", "", *padded, ""])


def _moment(option: str, text: str, now: datetime) -> str:
    from muster.config.values import quote, seconds

    try:
        if re.fullmatch(r"([0-9]{1,6}[dhms])+", text):
            moment = now - timedelta(seconds=min(seconds(text), now.timestamp()))
        else:
            moment = datetime.fromisoformat(text.upper())
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).isoformat()
    except (ValueError, OverflowError):
        forms = "write how long ago, as 7d or 12h, or a time, as 2026-12-01 or 2026-12-01T09:00:00Z"
        fail(BAD_INPUT, f"{option} {quote(text)}: {forms}")


def _one_of(option: str, given: str, choices: tuple[str, ...]) -> str:
    from muster.config.values import hint, quote

    if given not in choices:
        fail(BAD_INPUT, f"{option} {quote(given)}: {hint(given, list(choices))}")
    return given


def _inert(text: str) -> str:
    """A spreadsheet would run such a cell as a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


def _minute(stamp: str) -> str:
    return stamp[:16].replace("T", " ")
