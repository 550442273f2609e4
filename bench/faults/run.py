"""Injects faults one after another, lets the work run out, and gathers what was seen."""

import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice

import typer

from bench.faults import scene
from bench.faults.checker import Finding
from bench.faults.kinds import KINDS
from bench.faults.rig import Rig
from muster.sandbox import SandboxError
from muster.sandbox.audit import audit
from muster.sandbox.snapshot import Snapshot


@dataclass(frozen=True)
class Injected:
    kind: str
    at: float
    seconds: float
    """Until all had recovered."""
    proof: str
    binds: int
    seconds_to_next_bind: float | None
    """From the leader's death or pause, to its successor's first bind."""


@dataclass(frozen=True)
class Outcome:
    faults: list[Injected]
    findings: list[Finding]
    failure: str | None
    """Why the run did not come to a clean end."""


def run(rig: Rig, kinds: Sequence[str], count: int) -> Outcome:
    faults: list[Injected] = []
    failure = None
    try:
        rig.recover()
        for number, kind in enumerate(islice(_rounds(rig, kinds), count), 1):
            faults.append(fault := _inject(rig, kind))
            typer.echo(f"{number}/{count} {kind}, {fault.seconds:.0f} s: {fault.proof}", err=True)
        _wind_up(rig)
    except SandboxError as error:
        failure = str(error)
    return Outcome(faults, rig.findings(), failure)


def journal(rig: Rig) -> str:
    """What the checker saw and the replicas logged, in the order of time."""
    lines = list(rig.checker.journal)
    for number, replica in enumerate(rig.replicas.each):
        at = 0.0
        for line in replica.muster.process.log().splitlines():
            if line.startswith("{") and line.endswith("}"):
                at = datetime.fromisoformat(json.loads(line)["time"]).timestamp()
            lines.append((at, f"replica {number}: {line}"))
    lines.sort(key=lambda line: line[0])
    return "".join(f"{clock_time(at)} {text}\n" for at, text in lines)


def clock_time(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).time().isoformat("milliseconds")


def _rounds(rig: Rig, kinds: Sequence[str]) -> Iterator[str]:
    while True:
        yield from rig.dice.sample(kinds, len(kinds))


def _inject(rig: Rig, kind: str) -> Injected:
    checker, began, binds = rig.checker, time.time(), len(rig.checker.binds)
    checker.journal.append((began, f"FAULT {kind}"))
    for replica in rig.replicas.each:
        replica.proxy.forget()
    strike, next_bind = KINDS[kind](rig), None
    checker.journal.append((time.time(), f"STRUCK {strike.proof}"))
    if lost := strike.leader_lost_at:
        bound = rig.provoke(lambda: checker.bind_after_takeover(lost), scene.SMALL_POD, "a bind")
        next_bind = bound - lost
    rig.recover()
    seconds = time.time() - began
    return Injected(kind, began, seconds, strike.proof, len(checker.binds) - binds, next_bind)


def _wind_up(rig: Rig) -> None:
    """Work that a fault has made Muster forget never ends, and a holder or hold stays behind."""
    api, users = rig.plane.api, rig.users
    users.wind_up()
    try:
        rig.wait_for(lambda: not users.unfinished, "all work to finish")
        rig.wait_for(lambda: not api.list("Pod"), "every pod to go")
        rig.wait_for(lambda: not api.list("GangRecord"), "every GangRecord to go")
    except SandboxError as error:
        left = [*users.unfinished, *audit(Snapshot.read(api))]
        raise SandboxError(f"{error}; left: {', '.join(left[:10])}") from error
