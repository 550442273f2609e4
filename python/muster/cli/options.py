"""The options of every command that talks to a cluster."""

from pathlib import Path
from typing import Annotated

import typer

Kubeconfig = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="Default: $KUBECONFIG, then the pod's ServiceAccount, then ~/.kube/config.",
    ),
]
Context = Annotated[str | None, typer.Option(metavar="NAME", help="The kubeconfig context to use.")]
