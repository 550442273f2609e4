"""`muster submit` and `muster cancel`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from muster.answers import BadQuestion, Object
from muster.cli.asking import (
    Format,
    MusterNamespace,
    Namespace,
    Output,
    print_json,
    printable,
    running,
)
from muster.cli.options import Context, Kubeconfig
from muster.cli.run import BAD_INPUT, FAILURE, fail, read_pool

if TYPE_CHECKING:
    from muster.submission.cancelling import Target

_USUAL_NAMESPACE = "muster-system"
_MOST_SHOWN = 20


def submit(
    image: Annotated[str, typer.Option("--image", metavar="IMAGE", help="The container image.")],
    command: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[-- COMMAND...]",
            show_default=False,
            help="Run as typed, with no shell. Default: the image's own.",
        ),
    ] = None,
    gpus: Annotated[
        str, typer.Option(metavar="COUNT", help="On each node. A fraction is a share of one card.")
    ] = "1",
    nodes: Annotated[
        int, typer.Option(min=1, max=20_000, metavar="COUNT", help="Pods that start together.")
    ] = 1,
    time: Annotated[
        str | None, typer.Option(metavar="DURATION", help="A time limit, such as 2h or 1h30m.")
    ] = None,
    queue: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the namespace's, or default.")
    ] = None,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="Default: a new one, after the script."),
    ] = None,
    cpu: Annotated[str | None, typer.Option(metavar="CORES", help="On each node.")] = None,
    memory: Annotated[
        str | None, typer.Option(metavar="AMOUNT", help="On each node, such as 64Gi.")
    ] = None,
    env: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A variable. Can be repeated.")
    ] = None,
    label: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="On the Job and its pods. Can be repeated."),
    ] = None,
    priority_class: Annotated[
        str | None, typer.Option(metavar="NAME", help="The pods' PriorityClass.")
    ] = None,
    topology: Annotated[
        str | None, typer.Option(metavar="KEY", help="Keep within one value of this node label.")
    ] = None,
    retries: Annotated[
        int,
        typer.Option(
            min=0, max=1_000_000, metavar="COUNT", help="Pods that may fail. Evictions are free."
        ),
    ] = 0,
    pool: Annotated[str, typer.Option(metavar="NAME", help="Run on that pool's nodes.")] = "",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the manifests, and touch no cluster.")
    ] = False,
    namespace: Namespace = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="json|yaml", help="Print the objects.")
    ] = None,
    muster_namespace: MusterNamespace = _USUAL_NAMESPACE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Run a command on GPUs, as an indexed Job that torchrun can use."""
    from muster.submission.manifests import manifests
    from muster.submission.order import Order, fresh_name, read_gpus, read_pairs

    if output not in (None, "json", "yaml"):
        fail(BAD_INPUT, f"--output {output!r}: write json or yaml")
    try:
        order = Order(
            name=fresh_name(image, command or ()) if name is None else name,
            image=image,
            command=command or (),
            gpus=read_gpus(gpus),
            nodes=nodes,
            retries=retries,
            scheduler=read_pool(pool).scheduler_name,
            queue=queue,
            time=time,
            cpu=cpu,
            memory=memory,
            priority_class=priority_class,
            topology=topology,
            env=read_pairs("--env", env or ()),
            labels=read_pairs("--label", label or ()),
        )
    except BadQuestion as error:
        fail(BAD_INPUT, printable(str(error)))
    if dry_run:
        _print_objects(manifests(order, namespace), output)
        return

    from muster.cluster.client import connect
    from muster.cluster.credentials import CredentialSource
    from muster.submission import queues, submitting

    async def create() -> list[Object]:
        async with connect(CredentialSource(kubeconfig, context)) as client:
            where = namespace or client.namespace
            # The Muster in the usual namespace does not know a pool's queues.
            if queue and bool(pool) == (muster_namespace != _USUAL_NAMESPACE):
                queues.check_queue(
                    queue, await queues.known_queues(client, muster_namespace, where)
                )
            return await submitting.submit(client, order, where)

    made = running(create)
    if output:
        _print_objects(made, output)
    else:
        _print_next_steps(made[0], muster_namespace, kubeconfig, context)


def cancel(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[[KIND/]NAME]...", show_default=False, help="The jobs or pods."),
    ] = None,
    selector: Annotated[
        str | None,
        typer.Option("--selector", "-l", metavar="LABELS", help="All that have these labels."),
    ] = None,
    queue: Annotated[
        str | None, typer.Option(metavar="NAME", help="All whose own labels name this queue.")
    ] = None,
    kind: Annotated[
        str, typer.Option("--kind", metavar="KIND", help="Such as pod or pytorchjob.")
    ] = "job",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only tell what would be cancelled.")
    ] = False,
    namespace: Namespace = None,
    output: Output = Format.TABLE,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Delete jobs with their pods, by name or by label."""
    for option, text in (("--selector", selector), ("--queue", queue)):
        if text is not None and not text.strip():
            fail(BAD_INPUT, f"{option} is empty, and would match every job; give it a value")
    if bool(names) == bool(selector or queue):
        fail(BAD_INPUT, "name the jobs, or else select them with -l or --queue")

    from muster.cluster.client import connect
    from muster.cluster.credentials import CredentialSource
    from muster.submission import cancelling

    async def delete() -> tuple[str, list["Target"]]:
        async with connect(CredentialSource(kubeconfig, context)) as client:
            where = namespace or client.namespace
            if names:
                targets = await cancelling.named(client, where, names, kind)
            else:
                targets = await cancelling.selected(client, where, kind, selector or "", queue)
            if not dry_run:
                await cancelling.cancel(client, where, targets)
            return where, targets

    where, targets = running(delete)
    done, failed = ([it for it in targets if bool(it.failure) == each] for each in (False, True))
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
        typer.echo(printable(f"No {kind} in namespace {where} matches."), err=True)
    if failed:
        others = f" (and {len(failed) - 1:,} more)" if failed[1:] else ""
        fail(FAILURE, printable(f"cannot cancel {failed[0].title}{others}: {failed[0].failure}"))


def _print_objects(objects: list[Object], output: str | None) -> None:
    from muster.submission.manifests import as_yaml

    if output != "json":
        typer.echo(as_yaml(objects), nl=False)
    elif len(objects) == 1:
        print_json(objects[0])
    else:
        print_json({"apiVersion": "v1", "kind": "List", "items": objects})


def _print_next_steps(
    job: Object, muster_namespace: str, kubeconfig: Path | None, context: str | None
) -> None:
    name = job["metadata"]["name"]
    options = {"-n": job["metadata"]["namespace"], "--kubeconfig": kubeconfig, "--context": context}
    where = " ".join(f"{key} {shlex.quote(str(value))}" for key, value in options.items() if value)
    whose = (
        "" if muster_namespace == _USUAL_NAMESPACE else f" --muster-namespace {muster_namespace}"
    )
    lines = (
        f"Submitted job/{name}",
        f"  Why and when:  muster explain job/{name} {where}{whose}",
        f"  Logs:          kubectl logs -f job/{name} {where}",
        f"  Cancel:        muster cancel {name} {where}",
    )
    typer.echo(printable("\n".join(lines)))


def _print_cancelled(targets: list["Target"], dry_run: bool) -> None:
    verb = "Would cancel" if dry_run else "Cancelled"
    shown = targets if dry_run else targets[:_MOST_SHOWN]
    for target in shown:
        note = f" (part of {target.controller}, which may make it again)"
        typer.echo(printable(f"{verb} {target.title}{note if target.controller else ''}"))
    if more := len(targets) - len(shown):
        typer.echo(f"{verb} {more:,} more, {len(targets):,} in all")
