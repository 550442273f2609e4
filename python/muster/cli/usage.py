"""`muster usage`: reads a period and a grouping, and asks for their GPU-hours."""

from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Annotated

import typer

from muster.answers import Oracle
from muster.cli.exits import BAD_INPUT, fail, print_json, tell
from muster.cli.options import LiveSource, checked_namespace, grouped
from muster.cli.values import is_duration
from muster.objects import Object


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


@grouped
def usage(
    source: LiveSource,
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
            help="Group by any of queue, namespace, user and flavor, with commas. Default: queue.",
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
        typer.Option(
            "--namespace",
            "-n",
            metavar="NAME",
            callback=checked_namespace,
            help="Default: all that you may see.",
        ),
    ] = None,
    output: Annotated[
        Format, typer.Option("--output", "-o", help="How to show the answer.")
    ] = Format.TABLE,
    # The other questions take this, so hands will type it here too.
    all_namespaces: Annotated[bool, typer.Option("--all-namespaces", "-A", hidden=True)] = False,
) -> None:
    """Show GPU-hours: guaranteed, borrowed, and lost to eviction."""
    from muster.usage.day import NAMES
    from muster.usage.question import EVERY, NO_SNAPSHOT
    from muster.views.screen import show
    from muster.views.usage import as_csv, render

    if source.snapshot:
        fail(BAD_INPUT, NO_SNAPSHOT)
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

    answer = source.ask(work)
    if output is Format.JSON:
        print_json(answer)
        return
    if output is Format.CSV:
        typer.echo(as_csv(answer), nl=False)
    else:
        show(render(answer))
    if question["namespace"] is None and "onlyNamespaces" in answer:
        shown = ", ".join(answer["onlyNamespaces"])
        tell(f"Only namespace {shown} is counted; -n names another.")
    for note in answer["notes"]:
        tell(note)


def _moment(option: str, text: str, now: datetime) -> str:
    from muster.config.values import quote, seconds

    try:
        if is_duration(text):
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
