"""A snapshot run through time, by the engine's own forecast."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import pairwise
from pathlib import Path

import orjson

from muster.config import Settings, read_settings
from muster.inputs import InputError
from muster.objects import Object, Objects
from muster.simulator import SimulationError
from muster.simulator.clock import timestamp
from muster.simulator.parallel import run_all
from muster.simulator.replay import flags
from muster.simulator.replay.policy import BASELINES, MUSTER, Policy
from muster.simulator.sheet import span
from muster.snapshots import Snapshot, load

_NO_QUEUES = "a snapshot's queues are as they were saved; try a change with `muster what-if`"


@dataclass(frozen=True)
class _Terms:
    horizon: int
    assumed_runtime: int | None
    """Both in seconds."""


def forecast(
    file: Path,
    *,
    config: Path | None,
    changes: Sequence[str],
    compare: Sequence[str],
    horizon: str,
    assumed_runtime: str | None,
    processes: int | None,
) -> Object:
    assumed = None if assumed_runtime is None else _seconds("--assume-runtime", assumed_runtime)
    terms = _Terms(_seconds("--horizon", horizon), assumed)
    snapshot = load(file)
    policies = _policies(snapshot, config, changes, compare)
    runs = [partial(_run, snapshot, policy, terms) for policy in policies]
    return {
        "snapshot": {"file": str(file), "time": timestamp(snapshot.time)},
        "horizonSeconds": terms.horizon,
        "assumedRuntimeSeconds": assumed,
        "runs": run_all(runs, len(runs), processes),
        "assumptions": _assumptions(snapshot, terms),
    }


def _seconds(option: str, text: str) -> int:
    return round(flags.duration(option, text))


def _policies(
    snapshot: Snapshot, config: Path | None, changes: Sequence[str], compare: Sequence[str]
) -> list[Policy]:
    for option, wishes in (("--set", changes), ("--compare", compare)):
        for wish in wishes:
            if wish in BASELINES or re.search(r"(^|[:,])\s*queues\.", wish):
                raise InputError(f"{option} {wish}: {_NO_QUEUES}")
    first = Policy(MUSTER, read_settings(config) if config else snapshot.settings, {})
    first = first.changed(changes)
    policies = [first, *map(first.rival, compare)]
    for policy in policies:
        if policy.queues:
            raise InputError(f"--compare {policy.name}: {_NO_QUEUES}")
        if _kinds_read(policy.settings) != _kinds_read(snapshot.settings):
            raise InputError(
                f"run {policy.name}: takeOver and owners chose what the snapshot holds, "
                "and must stay as they were"
            )
    return policies


def _kinds_read(settings: Settings) -> object:
    return set(settings.take_over), settings.owners


def _run(snapshot: Snapshot, policy: Policy, terms: _Terms, advance: Callable[[], None]) -> Object:
    is_changed = policy.settings != snapshot.settings
    question = {
        "ask": "forecast",
        "namespace": None,
        "visible": None,
        "settings": orjson.loads(policy.settings.to_json()) if is_changed else None,
        "horizon": terms.horizon,
        "assumedRuntime": terms.assumed_runtime,
    }
    answer = orjson.loads(snapshot.engine().answer(snapshot.time, orjson.dumps(question)))
    if error := answer.get("error"):
        kind = InputError if error["kind"] == "BadInput" else SimulationError
        raise kind(f"run {policy.name}: {error['message']}")
    advance()

    def after(time: str) -> float:
        return max(round(datetime.fromisoformat(time).timestamp() - snapshot.time / 1000), 0)

    events = [each | {"afterSeconds": after(each["time"])} for each in answer["events"]]
    series = [each | {"afterSeconds": after(each["time"])} for each in answer["series"]]
    length = terms.horizon if answer["stoppedBy"] == "horizon" else after(answer["until"])
    return {
        "name": policy.name,
        "stoppedBy": answer["stoppedBy"],
        "until": answer["until"],
        "lengthSeconds": length,
        "gpus": answer["gpus"],
        "allocationPercent": _allocation(series, length, answer["gpus"]),
        "events": events,
        "series": series,
        "waiting": answer["waiting"],
    }


def _allocation(series: Objects, length: float, gpus: float) -> float | None:
    """The mean over the run. Each point holds until the next."""
    if not (series and gpus):
        return None
    steps = pairwise([*series, {"afterSeconds": length}])
    used = sum(one["gpus"] * (later["afterSeconds"] - one["afterSeconds"]) for one, later in steps)
    return round(100 * float(used / length if length else series[-1]["gpus"]) / gpus, 2)


def _assumptions(snapshot: Snapshot, terms: _Terms) -> list[str]:
    unlimited = (
        "never ends; --assume-runtime gives it a length"
        if terms.assumed_runtime is None
        else f"ends {span(terms.assumed_runtime)} after its start, or at once if that has passed"
    )
    return [
        "Nothing new is submitted, and no node comes, goes or fails.",
        "Work with a time limit runs until that limit, and then for its grace period.",
        f"Work with no time limit {unlimited}.",
        *(f"The snapshot lacks {path}: {cause}" for path, cause in snapshot.unread.items()),
    ]
