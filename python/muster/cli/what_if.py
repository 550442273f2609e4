"""`muster what-if`."""

from pathlib import Path
from typing import Annotated

import typer

from muster.answers import Oracle
from muster.cli.exits import BAD_INPUT, fail, print_json
from muster.cli.options import Format, Namespace, Output, Source, Thorough, grouped
from muster.cli.values import read_settings
from muster.objects import Object


@grouped
def what_if(
    source: Source,
    files: Annotated[
        list[Path] | None,
        typer.Option(
            "--filename",
            "-f",
            metavar="PATH",
            help="Manifests of jobs, queues, nodes or Muster's ConfigMap: a file, a folder, or - "
            "for standard input. Can be repeated.",
        ),
    ] = None,
    drain: Annotated[
        list[str] | None,
        typer.Option(metavar="NODE", help="Cordon and empty this node. Can be repeated."),
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Settings in place of those in force.")
    ] = None,
    thorough: Thorough = False,
    namespace: Namespace = None,
    output: Output = Format.TABLE,
) -> None:
    """See what a change would start, keep waiting and evict. Nothing is changed."""
    if not (files or drain or config):
        fail(BAD_INPUT, "name a change with -f FILE, --drain NODE or --config FILE")
    from muster.answers import changes
    from muster.views.screen import show
    from muster.views.what_if import render

    nodes = [each.removeprefix("node/") for each in drain or ()]
    options = changes.Options(namespace, nodes, read_settings(config) if config else None, thorough)

    async def work(oracle: Oracle) -> Object:
        notes: list[str] = []
        documents = changes.read_documents(files or (), notes)
        answer = await changes.what_if(oracle, source.target, documents, options)
        return answer | {"notes": notes + answer["notes"]}

    answer = source.ask(work)
    if output is Format.JSON:
        print_json(answer)
    else:
        show(render(answer))
