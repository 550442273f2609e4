"""What the commands that ask questions share: their options, and how they end."""

import json
import os
import sys
from collections.abc import Awaitable, Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from muster.answers import BadQuestion, Object, Oracle, Target, Unanswerable
from muster.cli.run import BAD_INPUT, FAILURE, check_namespace, fail

T = TypeVar("T")


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


def _namespace(option: typer.CallbackParam, name: str | None) -> str | None:
    if name is not None:
        check_namespace(name, option.opts[0])
    return name


Output = Annotated[Format, typer.Option("--output", "-o", help="How to show the answer.")]
Namespace = Annotated[
    str | None,
    typer.Option(
        "--namespace", "-n", metavar="NAME", callback=_namespace, help="Default: the context's."
    ),
]
AllNamespaces = Annotated[
    bool, typer.Option("--all-namespaces", "-A", help="Every namespace that you may see.")
]
MusterNamespace = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        envvar="MUSTER_NAMESPACE",
        callback=_namespace,
        help="Where Muster is installed. A pool's Muster has a namespace of its own.",
    ),
]
Snapshot = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Answer offline, from a file of `muster snapshot`."),
]
Thorough = Annotated[
    bool, typer.Option("--thorough", help="Follow every consequence, however large the cluster.")
]
Local = Annotated[
    bool,
    typer.Option(
        "--local", help="Compute the answer here. It takes the right to read the whole cluster."
    ),
]


def asking(target: Target, work: Callable[[Oracle], Awaitable[T]]) -> T:
    """Runs `work`, and turns its failures into a message and an exit status."""
    from muster.answers.opening import open_oracle

    async def run() -> T:
        async with open_oracle(target) as oracle:
            return await work(oracle)

    return running(run)


def running(work: Callable[[], Awaitable[T]]) -> T:
    import anyio

    from muster.cluster.credentials import CredentialsError
    from muster.sandbox.csv_table import InputError

    try:
        try:
            return anyio.run(work, backend_options={"use_uvloop": True})
        except BaseExceptionGroup as group:
            raise _first(group) from None
    except (BadQuestion, InputError, CredentialsError) as error:
        fail(BAD_INPUT, printable(str(error)))
    except Unanswerable as error:
        fail(FAILURE, printable(str(error)))
    except KeyboardInterrupt:
        raise typer.Exit(130) from None
    except BrokenPipeError:
        # As after `| head`. Python would complain when it next flushed.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(FAILURE) from None


def print_json(answer: Object) -> None:
    typer.echo(json.dumps(answer, indent=2))


def printable(text: str) -> str:
    """Without what would steer a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
