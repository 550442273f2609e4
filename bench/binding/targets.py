"""What Muster aims for, as ratios to a peer that ran in the same round, or to an allowance."""

import operator
from collections.abc import Callable
from dataclasses import dataclass

from bench.admission.scenarios import COHORTS, DEEP
from bench.binding.contenders import BARE_CLIENT, BY_LABELS, KUBE_SCHEDULER
from bench.binding.peers import KUEUE, PEERS
from bench.binding.trial import ADMITTING, ARRIVING, BINDING, FROM_START, Trial
from bench.binding.workloads import (
    ANTI_AFFINITY,
    CLAIMS,
    GANGS,
    HALVES,
    LARGE_GANG,
    OWNERS,
    SINGLE_PODS,
    SPREAD,
    TRICKLE,
)

_RELATIONS = {"≥": operator.ge, ">": operator.gt, "≤": operator.le, "<": operator.lt}
_RATE, _CPU = "pods_a_second", "cpu_ms_a_pod"
_KUBE = KUBE_SCHEDULER.name


@dataclass(frozen=True)
class Target:
    name: str
    figure: str
    peer: str | None
    """None if `ours` is a ratio already: to what `figure` puts in words."""
    span: str
    """The span that is judged. Any other is only reported."""
    goal: tuple[str, float] | None = None
    """None for a ratio that is only reported."""
    ours: Callable[[Trial], float] | None = None
    """Muster's side, where that is not the same figure."""

    def is_met_by(self, ratio: float) -> bool | None:
        return bool(_RELATIONS[self.goal[0]](ratio, self.goal[1])) if self.goal else None


def _decision_cpu(trial: Trial) -> float:
    return trial.engine_cpu_ms_a_pod["decide"]


def _engine_cpu(trial: Trial) -> float:
    return sum(trial.engine_cpu_ms_a_pod.values())


def _writes_over_allowance(trial: Trial) -> float:
    counted = (count for what, count in trial.writes_a_pod.items() if " events " not in what)
    # Both are in parts of a pod, so a run that is exactly at its allowance may be a hair over it.
    return round(sum(counted) / (1 + 2 * trial.shared_cards_a_pod), 9)


_THRICE_THE_RATE = Target("rate", _RATE, _KUBE, BINDING, ("≥", 3))
_BACKLOG = (
    Target("rate", _RATE, BARE_CLIENT.name, BINDING, ("≥", 0.9)),
    # From launch, since the other span leaves out whatever is decided before the first bind.
    *(Target("rate", _RATE, peer, FROM_START, (">", 1)) for peer in (_KUBE, *PEERS)),
)


def _admission(beside_the_bare_client: str, beside_kueue: str) -> tuple[Target, ...]:
    """The arguments are the spans that are judged."""

    def writes(trial: Trial) -> float:
        return trial.spans[beside_kueue]["writes_an_admission"]

    return (
        Target("rate", "jobs_a_second", BARE_CLIENT.name, beside_the_bare_client, ("≥", 0.8)),
        Target("rate", "jobs_a_second", KUEUE, beside_kueue, ("≥", 2)),
        Target("writes", "its admissions", None, beside_kueue, ("≤", 2), writes),
    )


TARGETS = {
    SINGLE_PODS.name: (
        *_BACKLOG,
        _THRICE_THE_RATE,
        Target("process CPU", _CPU, _KUBE, FROM_START, ("≤", 1 / 8)),
        Target("engine CPU, deciding", _CPU, _KUBE, FROM_START, ("≤", 1 / 1000), _decision_cpu),
        Target("engine CPU, all phases", _CPU, _KUBE, FROM_START, ours=_engine_cpu),
    ),
    GANGS.name: _BACKLOG,
    LARGE_GANG.name: _BACKLOG,
    TRICKLE.name: (
        Target("median wait", "median_ms", _KUBE, ARRIVING, ("≤", 1)),
        *(Target("median wait", "median_ms", peer, ARRIVING, ("<", 1)) for peer in PEERS),
        *(Target("p99 wait", "p99_ms", peer, ARRIVING) for peer in (_KUBE, *PEERS)),
    ),
    ANTI_AFFINITY.name: (_THRICE_THE_RATE,),
    SPREAD.name: (_THRICE_THE_RATE,),
    # From launch, since claims can be written before the first bind.
    CLAIMS.name: (Target("rate", _RATE, _KUBE, FROM_START, ("≥", 2)),),
    OWNERS.name: tuple(
        Target("rate", _RATE, BY_LABELS.name, span, ("≥", 0.9)) for span in (FROM_START, BINDING)
    ),
    HALVES.name: (
        Target("writes", "1 a pod, 2 a card", None, FROM_START, ("≤", 1), _writes_over_allowance),
    ),
    COHORTS: _admission(ARRIVING, ARRIVING),
    DEEP: _admission(ADMITTING, FROM_START),
}
