"""`muster snapshot`."""

import sys
import time
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from muster.cli.exits import BAD_INPUT, fail, print_json, tell
from muster.cli.options import Format, Installation, grouped
from muster.cluster.failures import Unanswerable
from muster.inputs import InputError
from muster.terminal import printable

if TYPE_CHECKING:
    from muster.cluster.client import Client

_STDOUT = Path("-")
_COUNTED = {"nodes": "/api/v1/nodes", "pods": "/api/v1/pods"}


@grouped
def snapshot(
    muster: Installation,
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FILE]",
            show_default=False,
            help="Compressed if it ends in .gz. - is standard output. Default: a dated name.",
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace FILE if it exists.")] = False,
    output: Annotated[
        Format, typer.Option("--output", "-o", help="How to tell what was saved.")
    ] = Format.TABLE,
) -> None:
    """Save the cluster's scheduling state, without environment values or secrets."""
    from muster.snapshots.taking import SnapshotError, take
    from muster.snapshots.writing import creating

    target = file or Path(time.strftime("muster-%Y%m%dT%H%M%SZ.jsonl.gz", time.gmtime()))
    if target != _STDOUT:
        _check(target, force)
    elif output is Format.JSON:
        fail(BAD_INPUT, "-o json tells of a file; with FILE -, the snapshot is the output")
    warnings: list[str] = []

    def warn(warning: str) -> None:
        warnings.append(warning)
        tell(f"muster: warning: {warning}")

    async def save(client: "Client") -> dict[str, int]:
        try:
            with nullcontext(sys.stdout.buffer) if target == _STDOUT else creating(target) as to:
                counts = await take(client, to, muster.muster_namespace, warn)
            sys.stdout.flush()
        except SnapshotError as error:
            raise Unanswerable(str(error)) from error
        except BrokenPipeError:
            raise
        except OSError as error:
            raise Unanswerable(f"{target}: cannot be written: {error.strerror}") from error
        return counts

    counts = muster.run(save)
    found = {name: counts.get(path, 0) for name, path in _COUNTED.items()}
    found["objects"] = sum(counts.values())
    if output is Format.JSON:
        print_json({"file": str(target), **found, "warnings": warnings})
    elif target != _STDOUT:
        told = ", ".join(f"{name}: {count:,}" for name, count in found.items())
        typer.echo(printable(f"Saved {target} ({told})."))


def _check(file: Path, force: bool) -> None:
    """Before the lists, which may take minutes."""
    from muster.simulator.outputs import check_output

    try:
        check_output("snapshot", file, ())
    except InputError as error:
        fail(BAD_INPUT, str(error))
    if file.exists() and not file.is_file():
        fail(BAD_INPUT, f"{file} is no plain file; write - for standard output")
    if file.exists() and not force:
        fail(BAD_INPUT, f"{file} exists; choose another name, or give --force")
