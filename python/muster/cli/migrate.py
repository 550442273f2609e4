"""`muster migrate`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from muster.cli.exits import BAD_INPUT, FAILURE, fail
from muster.cli.options import Context, Kubeconfig
from muster.inputs import InputError

if TYPE_CHECKING:
    from muster.migration.inventory import Inventory


class Format(StrEnum):
    YAML = "yaml"
    JSON = "json"


def migrate(
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[PATH]...", help="The same as -f.")
    ] = None,
    files: Annotated[
        list[Path] | None,
        typer.Option(
            "--filename",
            "-f",
            metavar="PATH",
            help="Read this file or folder, or - for standard input, instead of the cluster. "
            "Can be repeated.",
        ),
    ] = None,
    output: Annotated[
        Format, typer.Option("--output", "-o", help="How to show the outcome.")
    ] = Format.YAML,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Print queues and settings that stand for KAI's, Volcano's, Koordinator's or Kueue's.

    Lists every field that cannot be carried over, and changes nothing.
    """
    from muster.migration.from_files import read_files
    from muster.migration.report import as_yaml, translate

    given = [*(files or ()), *(paths or ())]
    try:
        report = translate(read_files(given) if given else _read_cluster(kubeconfig, context))
    except InputError as error:
        fail(BAD_INPUT, str(error))
    text = json.dumps(report, indent=2) + "\n" if output is Format.JSON else as_yaml(report)
    # As bytes, since kubectl expects UTF-8 whatever the locale.
    typer.echo(text.encode(), nl=False)
    if kinds := [f"{each['kind']} ({each['apiVersion']})" for each in report["unread"]]:
        fail(FAILURE, f"the result is incomplete: cannot list {', '.join(kinds)}")


def _read_cluster(kubeconfig: Path | None, context: str | None) -> "Inventory":
    import anyio

    from muster.cluster.client import ApiError
    from muster.cluster.credentials import CredentialsError, CredentialSource
    from muster.migration.from_cluster import read_cluster

    try:
        source = CredentialSource(kubeconfig, context)
        return anyio.run(read_cluster, source, backend_options={"use_uvloop": True})
    except CredentialsError as error:
        fail(BAD_INPUT, f"{error}. To read manifests instead of a cluster, give -f PATH")
    except ApiError as error:
        fail(FAILURE, f"cannot read the cluster: {error}")
