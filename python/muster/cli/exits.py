"""How a command ends: with its output, or with one line and an exit status."""

import json
import os
import sys
from collections.abc import Awaitable, Callable
from typing import NoReturn, TypeVar

import typer

from muster.cluster.failures import BadQuestion, Unanswerable
from muster.inputs import InputError
from muster.objects import Object
from muster.terminal import printable

T = TypeVar("T")

BAD_INPUT = 2
FAILURE = 1
_INTERRUPTED = 130


def fail(status: int, message: str) -> NoReturn:
    tell(f"muster: {message}")
    raise typer.Exit(status)


def tell(words: str) -> None:
    """On standard error, apart from the output that a program may read."""
    typer.echo(printable(words), err=True)


def print_json(answer: Object) -> None:
    typer.echo(json.dumps(answer, indent=2))


def running(work: Callable[[], Awaitable[T]]) -> T:
    """Runs `work`, and turns its failures into a message and an exit status."""
    import anyio

    from muster.cluster.credentials import CredentialsError

    try:
        try:
            return anyio.run(work, backend_options={"use_uvloop": True})
        except BaseExceptionGroup as group:
            raise first_of(group) from None
    except (BadQuestion, InputError, CredentialsError) as error:
        fail(BAD_INPUT, str(error))
    except Unanswerable as error:
        fail(FAILURE, str(error))
    except KeyboardInterrupt:
        raise typer.Exit(_INTERRUPTED) from None
    except BrokenPipeError:
        # As after `| head`. Python would complain when it next flushed.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(FAILURE) from None


def first_of(error: BaseException) -> BaseException:
    return first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
