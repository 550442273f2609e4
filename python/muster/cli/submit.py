"""`muster submit`."""

import shlex
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from muster.cli.exits import BAD_INPUT, fail, print_json, tell
from muster.cli.options import USUAL_NAMESPACE, Installation, Namespace, grouped
from muster.cli.values import read_pool
from muster.cluster.failures import BadQuestion
from muster.objects import Object
from muster.terminal import printable

if TYPE_CHECKING:
    from muster.cluster.client import Client


@grouped
def submit(
    muster: Installation,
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
        str,
        typer.Option(
            metavar="COUNT", help="GPUs for each pod. 0 is none, and a fraction is a share of one."
        ),
    ] = "1",
    nodes: Annotated[
        int,
        typer.Option(
            min=1, max=20_000, metavar="COUNT", help="How many pods. They start together."
        ),
    ] = 1,
    time: Annotated[
        str | None, typer.Option(metavar="DURATION", help="A time limit, such as 2h or 1h30m.")
    ] = None,
    queue: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The queue to join. Default: the namespace's, or else default."
        ),
    ] = None,
    name: Annotated[
        str | None,
        typer.Option(
            "--name",
            metavar="NAME",
            help="The Job's name. Default: the script's or image's, with a random suffix.",
        ),
    ] = None,
    cpu: Annotated[
        str | None, typer.Option(metavar="CORES", help="The CPU that each pod requests.")
    ] = None,
    memory: Annotated[
        str | None,
        typer.Option(
            metavar="AMOUNT", help="The memory request and limit of each pod, such as 64Gi."
        ),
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
        str | None,
        typer.Option(
            metavar="KEY", help="Keep all pods within one value of this node label, such as a rack."
        ),
    ] = None,
    retries: Annotated[
        int,
        typer.Option(
            min=0,
            max=1_000_000,
            metavar="COUNT",
            help="How many pods may fail before the Job does. Evictions do not count.",
        ),
    ] = 0,
    pool: Annotated[str, typer.Option(metavar="NAME", help="Run on that pool's nodes.")] = "",
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run",
            help="Print the manifests, and touch no cluster. Pipe them into `muster what-if -f -` "
            "to see whether they would start.",
        ),
    ] = False,
    namespace: Namespace = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="json|yaml", help="Print the objects.")
    ] = None,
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
        fail(BAD_INPUT, str(error))
    if dry_run:
        _print_objects(manifests(order, namespace), output)
        if sys.stdout.isatty():
            tell("To see whether and when it would start, pipe this into: muster what-if -f -")
        return

    from muster.submission import advice, submitting

    async def create(client: "Client") -> list[Object]:
        where = namespace or client.namespace
        # Only a pool's own Muster knows its queues and nodes.
        if bool(pool) == (muster.muster_namespace != USUAL_NAMESPACE):
            job, *_ = manifests(order, where)
            if obstacle := await advice.obstacle(client, muster.muster_namespace, job):
                tell(f"muster: warning: it cannot start until something is changed: {obstacle}")
        return await submitting.submit(client, order, where)

    made = muster.run(create)
    if output:
        _print_objects(made, output)
    else:
        _print_next_steps(made[0], muster)


def _print_objects(objects: list[Object], output: str | None) -> None:
    from muster.submission.manifests import as_yaml

    if output != "json":
        typer.echo(as_yaml(objects), nl=False)
    elif len(objects) == 1:
        print_json(objects[0])
    else:
        print_json({"apiVersion": "v1", "kind": "List", "items": objects})


def _print_next_steps(job: Object, muster: Installation) -> None:
    name, namespace = job["metadata"]["name"], job["metadata"]["namespace"]
    options = {"-n": namespace, "--kubeconfig": muster.kubeconfig, "--context": muster.context}
    where = " ".join(f"{key} {shlex.quote(str(value))}" for key, value in options.items() if value)
    is_usual = muster.muster_namespace == USUAL_NAMESPACE
    whose = "" if is_usual else f" --muster-namespace {muster.muster_namespace}"
    lines = (
        f"Submitted job/{name}",
        f"  Why and when:  muster explain job/{name} {where}{whose}",
        f"  Logs:          kubectl logs -f job/{name} {where}",
        f"  Cancel:        muster cancel {name} {where}",
    )
    typer.echo(printable("\n".join(lines)))
