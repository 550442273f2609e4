"""`muster prepare-uninstall`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from muster.cli.exits import BAD_INPUT, FAILURE, fail, print_json, tell
from muster.cli.options import Format, Installation, Output, grouped
from muster.cli.values import is_duration, read_pool
from muster.objects import Object

if TYPE_CHECKING:
    from muster.cluster.client import Client


@grouped
def prepare_uninstall(
    muster: Installation,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only tell what would be done.")
    ] = False,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="On a terminal, do not ask first.")
    ] = False,
    pool: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Needed only for a pool whose Muster is not installed any more."
        ),
    ] = None,
    timeout: Annotated[
        str, typer.Option(metavar="DURATION", help="How long Muster may take to stop.")
    ] = "2m",
    output: Output = Format.TABLE,
) -> None:
    """Stop Muster, and free the jobs and pods that it holds. Run this before `helm uninstall`.

    Running jobs go on, and shared cards keep their holders. It is safe to run again.
    """
    from muster.config.values import quote, seconds
    from muster.leaving import prepare
    from muster.leaving.release import Release
    from muster.logs import silenced
    from muster.views.leaving import render
    from muster.views.screen import show

    if not is_duration(timeout) or not seconds(timeout):
        fail(BAD_INPUT, f"--timeout {quote(timeout)}: write a duration above zero, as in 90s or 5m")
    named = None if pool is None else read_pool(pool)
    release = muster.run(lambda client: Release.find(client, muster.muster_namespace, named))
    if release.name and sys.stdin.isatty() and not (dry_run or yes):
        what = (
            f"This stops the Muster in {release.namespace}, and lets all queued work start at once"
        )
        typer.confirm(f"{what}. Go on?", abort=True, err=True)

    async def work(client: "Client") -> Object:
        return await prepare(client, release, seconds(timeout), dry_run, tell)

    with silenced():
        report = muster.run(work)
    if output is Format.JSON:
        print_json(report)
    else:
        show(render(report))
    if failed := report["failed"]:
        fail(FAILURE, f"{len(failed):,} could not be changed; mend the cause, and run this again")
