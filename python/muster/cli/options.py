"""The options that commands share: single ones, and groups that a command takes as one value."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, is_dataclass
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from muster.answers import Oracle, Target
from muster.cli.exits import running
from muster.cli.values import check_namespace

if TYPE_CHECKING:
    from muster.cluster.client import Client

T = TypeVar("T")

USUAL_NAMESPACE = "muster-system"
_PANEL = "Which cluster"


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


def checked_namespace(option: typer.CallbackParam, name: str | None) -> str | None:
    if name is not None:
        check_namespace(name, option.opts[0])
    return name


Output = Annotated[Format, typer.Option("--output", "-o", help="How to show the answer.")]
Namespace = Annotated[
    str | None,
    typer.Option(
        "--namespace",
        "-n",
        metavar="NAME",
        callback=checked_namespace,
        help="The namespace. Default: the context's.",
    ),
]
Thorough = Annotated[
    bool, typer.Option("--thorough", help="Follow every consequence, however large the cluster.")
]
Kubeconfig = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        rich_help_panel=_PANEL,
        help="The kubeconfig. Default: $KUBECONFIG, the pod's ServiceAccount, or ~/.kube/config.",
    ),
]
Context = Annotated[
    str | None,
    typer.Option(metavar="NAME", rich_help_panel=_PANEL, help="The kubeconfig context to use."),
]


@dataclass(frozen=True)
class Cluster:
    kubeconfig: Kubeconfig = None
    context: Context = None

    def run(self, work: Callable[["Client"], Awaitable[T]]) -> T:
        """With the user's credentials. A failure ends the command."""
        from muster.cluster.client import connect
        from muster.cluster.credentials import CredentialSource

        async def connected() -> T:
            async with connect(CredentialSource(self.kubeconfig, self.context)) as client:
                return await work(client)

        return running(connected)


@dataclass(frozen=True)
class Installation(Cluster):
    """One of a cluster's Musters."""

    muster_namespace: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            envvar="MUSTER_NAMESPACE",
            callback=checked_namespace,
            rich_help_panel=_PANEL,
            help="Where Muster is installed. A pool's Muster has a namespace of its own.",
        ),
    ] = USUAL_NAMESPACE


@dataclass(frozen=True)
class LiveSource(Installation):
    """Whom to ask, when only a cluster can answer."""

    local: Annotated[
        bool,
        typer.Option(
            "--local",
            rich_help_panel=_PANEL,
            help="Compute the answer here. It takes the right to read the whole cluster.",
        ),
    ] = False
    snapshot: Annotated[Path | None, typer.Option(hidden=True)] = None
    """Taken, so that the command can say why it is of no use."""

    @property
    def target(self) -> Target:
        return Target(
            self.kubeconfig, self.context, self.muster_namespace, self.snapshot, self.local
        )

    def ask(self, work: Callable[[Oracle], Awaitable[T]]) -> T:
        """A failure ends the command."""
        from muster.answers.opening import open_oracle

        async def opened() -> T:
            async with open_oracle(self.target) as oracle:
                return await work(oracle)

        return running(opened)


@dataclass(frozen=True)
class Source(LiveSource):
    """Whom to ask."""

    snapshot: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            rich_help_panel=_PANEL,
            help="Answer offline, from a file of `muster snapshot`.",
        ),
    ] = None


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of a command's first parameter as options of that command."""
    first, *own = inspect.signature(command).parameters.values()
    group = first.annotation
    assert isinstance(group, type)
    assert is_dataclass(group)
    fields = inspect.signature(group).parameters

    @wraps(command)
    def gathering(**given: Any) -> None:
        command(group(**{name: given.pop(name) for name in fields}), **given)

    gathering.__signature__ = inspect.Signature([*own, *fields.values()])  # type: ignore[attr-defined]
    return gathering
