"""Options that every command has."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, TypeVar

import typer

T = TypeVar("T")

RESULTS = Path(__file__).parent / "results"


def _with_folder(file: Path) -> Path:
    """At once, so that a long run does not end with nowhere to write."""
    file.parent.mkdir(parents=True, exist_ok=True)
    return file


JsonFile = Annotated[
    Path,
    typer.Option(
        "--json", metavar="FILE", callback=_with_folder, help="Where to write every figure."
    ),
]


def choose(known: Mapping[str, T], names: list[str] | None) -> list[T]:
    """Those named, or all if none is."""
    for name in names or ():
        if name not in known:
            raise typer.BadParameter(f"{name!r} is not one of {', '.join(known)}")
    return [each for name, each in known.items() if not names or name in names]
