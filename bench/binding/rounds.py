"""Gives each contender one trial a round."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from bench.binding import results
from bench.binding.trial import Trial
from bench.output import Json


def take_turns(
    workload: str,
    trials: Mapping[str, Callable[[Path], Trial]],
    count: int,
    in_brief: Callable[[Trial], str],
) -> Iterator[Json]:
    """The summary so far, after every trial. Each contender is given a file to keep its data in."""
    names = list(trials)
    rounds: list[results.Round] = []
    with TemporaryDirectory(prefix="muster-bench-") as folder:
        for number in range(count):
            rounds.append({})
            # Each round starts with another contender, so that a drifting machine favours none.
            turn = number * max(1, round(len(names) / count)) % len(names)
            for name in names[turn:] + names[:turn]:
                trial = rounds[-1][name] = trials[name](Path(folder, name))
                yield results.summarise(workload, rounds)
                said = f"{name}, {trial.shortfall or in_brief(trial)}"
                typer.echo(f"round {number + 1}/{count} of {workload}: {said}", err=True)
