"""`muster cancel`."""

from typing import TYPE_CHECKING, Annotated

import typer

from muster.cli.exits import BAD_INPUT, FAILURE, fail, print_json, tell
from muster.cli.options import Cluster, Format, Namespace, Output, grouped
from muster.terminal import printable

if TYPE_CHECKING:
    from muster.cluster.client import Client
    from muster.submission.cancelling import Doomed

_MOST_SHOWN = 20


@grouped
def cancel(
    cluster: Cluster,
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[[KIND/]NAME]...", show_default=False, help="The jobs or pods."),
    ] = None,
    selector: Annotated[
        str | None,
        typer.Option("--selector", "-l", metavar="LABELS", help="All that have these labels."),
    ] = None,
    queue: Annotated[
        str | None, typer.Option(metavar="NAME", help="All that name this queue, or whose pods do.")
    ] = None,
    kind: Annotated[
        str, typer.Option("--kind", metavar="KIND", help="Such as pod or pytorchjob.")
    ] = "job",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only tell what would be cancelled.")
    ] = False,
    namespace: Namespace = None,
    output: Output = Format.TABLE,
) -> None:
    """Delete jobs with their pods, by name or by label."""
    for option, text in (("--selector", selector), ("--queue", queue)):
        if text is not None and not text.strip():
            fail(BAD_INPUT, f"{option} is empty, and would match every job; give it a value")
    if bool(names) == bool(selector or queue):
        fail(BAD_INPUT, "name the jobs, or else select them with -l or --queue")

    from muster.submission import cancelling

    async def delete(client: "Client") -> tuple[str, list["Doomed"]]:
        where = namespace or client.namespace
        if names:
            targets = await cancelling.named(client, where, names, kind)
        else:
            targets = await cancelling.selected(client, where, kind, selector or "", queue)
        if not dry_run:
            await cancelling.cancel(client, where, targets)
        return where, targets

    where, targets = cluster.run(delete)
    done = [it for it in targets if not it.failure]
    failed = [it for it in targets if it.failure]
    if output is Format.JSON:
        print_json(
            {
                "namespace": where,
                "dryRun": dry_run,
                "cancelled": [{"kind": it.kind.kind, "name": it.name} for it in done],
                "failed": [
                    {"kind": it.kind.kind, "name": it.name, "message": it.failure} for it in failed
                ],
            }
        )
    elif targets:
        _print_cancelled(done, dry_run)
    else:
        others = " For pods or another kind, give --kind." if kind == "job" else ""
        tell(f"No {kind} in namespace {where} matches.{others}")
    if failed:
        others = f" (and {len(failed) - 1:,} more)" if failed[1:] else ""
        fail(FAILURE, f"cannot cancel {failed[0].title}{others}: {failed[0].failure}")


def _print_cancelled(targets: list["Doomed"], dry_run: bool) -> None:
    verb = "Would cancel" if dry_run else "Cancelled"
    shown = targets if dry_run else targets[:_MOST_SHOWN]
    for target in shown:
        note = f" (part of {target.controller}, which may make it again)"
        typer.echo(printable(f"{verb} {target.title}{note if target.controller else ''}"))
    if more := len(targets) - len(shown):
        typer.echo(f"{verb} {more:,} more, {len(targets):,} in all")
