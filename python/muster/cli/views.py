"""`muster queues`, `jobs`, `nodes` and `explain`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from muster.answers import NotFound, Oracle
from muster.cli.exits import BAD_INPUT, fail, print_json
from muster.cli.options import Format, Namespace, Output, Source, Thorough, grouped
from muster.objects import Object

if TYPE_CHECKING:
    from muster.views.watching import Ask, Render

Watch = Annotated[bool, typer.Option("--watch", "-w", help="Follow changes until Ctrl-C.")]


@grouped
def queues(
    source: Source,
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Only this queue and those below it.")
    ] = None,
    resource: Annotated[
        str, typer.Option(metavar="NAME", help="What to count, such as cpu or memory.")
    ] = "gpus",
    watch: Watch = False,
    output: Output = Format.TABLE,
    namespace: Namespace = None,
) -> None:
    """Show the queue tree, with each queue's guarantee, use, borrowing and backlog."""
    from muster.views.queues import narrowed, render

    async def work(oracle: Oracle) -> None:
        async def ask() -> Object:
            question = {"ask": "queues", "namespace": namespace}
            return narrowed(
                await oracle.ask(question), name and name.removeprefix("queue/"), resource
            )

        await _present(ask, partial(render, resource=resource), output, watch)

    source.ask(work)


@grouped
def jobs(
    source: Source,
    queue: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only in this queue and those below it.")
    ] = None,
    waiting: Annotated[bool, typer.Option("--waiting", help="Only jobs that wait.")] = False,
    limit: Annotated[
        int, typer.Option(min=0, max=10**9, metavar="N", help="The most to list. 0 lists all.")
    ] = 500,
    watch: Watch = False,
    output: Output = Format.TABLE,
    namespace: Namespace = None,
    all_namespaces: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="Every namespace that you may see.")
    ] = False,
) -> None:
    """List jobs, the waiting ones first, each with its position and reason."""
    from muster.views.jobs import render

    async def work(oracle: Oracle) -> None:
        home = namespace or oracle.namespace
        scope = None if all_namespaces else home
        question: Object = {"ask": "jobs", "namespace": scope, "home": home}
        question |= {"queue": queue, "waiting": waiting, "limit": limit or None}

        async def ask() -> Object:
            answer = await oracle.ask(question)
            if scope and not answer["total"]:
                await _check_spelling(oracle, scope)
            return answer

        await _present(ask, partial(render, namespace=scope), output, watch)

    source.ask(work)


@grouped
def nodes(
    source: Source,
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="Only these, with the pods on their cards."),
    ] = None,
    watch: Watch = False,
    output: Output = Format.TABLE,
    namespace: Namespace = None,
) -> None:
    """Show each node's cards: taken whole, shared, held for waiting work, stranded or free."""
    from muster.views.nodes import render

    async def work(oracle: Oracle) -> None:
        bare = [each.removeprefix("node/") for each in names or ()]
        ask = partial(oracle.ask, {"ask": "nodes", "namespace": namespace, "names": bare})
        await _present(ask, partial(render, in_detail=bool(names)), output, watch)

    source.ask(work)


@grouped
def explain(
    source: Source,
    subject: Annotated[
        list[str],
        typer.Argument(
            metavar="KIND/NAME",
            help="A pod, a job of any kind, a gang or a queue. KIND NAME and a bare NAME work too.",
        ),
    ],
    thorough: Thorough = False,
    output: Output = Format.TABLE,
    namespace: Namespace = None,
) -> None:
    """Say why something waits, what is ahead of it, and when it should start."""
    from muster.answers import bystanders
    from muster.views.explanation import render

    parts = "/".join(subject).split("/")
    if len(parts) > 2 or not all(parts):
        given = " ".join(subject)
        fail(
            BAD_INPUT, f'cannot explain "{given}": name one thing, as in job/train or queue/vision'
        )
    kind, name = parts[0] if len(parts) == 2 else None, parts[-1]

    async def work(oracle: Oracle) -> None:
        home = namespace or oracle.namespace

        async def ask() -> Object:
            try:
                about = {"namespace": home, "kind": kind, "name": name}
                return await oracle.ask({"ask": "explain", "thorough": thorough or None, **about})
            except NotFound:
                if answer := await bystanders.explain(oracle, kind, home, name):
                    return answer
                await _check_spelling(oracle, home)
                raise

        await _present(ask, render, output, watch=False)

    source.ask(work)


async def _check_spelling(oracle: Oracle, namespace: str) -> None:
    if advice := await oracle.namespace_advice(namespace):
        raise NotFound(f'namespace "{namespace}" not found; {advice}')


async def _present(ask: "Ask", render: "Render", output: Format, watch: bool) -> None:
    from muster.views import screen, watching

    if watch:
        await watching.watch(ask, None if output is Format.JSON else render)
    elif output is Format.JSON:
        print_json(await ask())
    else:
        screen.show(render(await ask()))
