"""What Muster aims for, as ratios to a peer that ran in the same round."""

from collections.abc import Callable
from dataclasses import dataclass

from bench.contenders import BARE_CLIENT, KUBE_SCHEDULER, Contender
from bench.trial import BINDING, FROM_START, Trial
from bench.workloads import ANTI_AFFINITY, SINGLE_PODS, SPREAD

Figure = Callable[[Trial, str], float]
"""Picks one number from a trial, given the span."""


def _rate(trial: Trial, span: str) -> float:
    return trial.spans[span].pods_a_second


def _cpu(trial: Trial, span: str) -> float:
    return trial.spans[span].cpu_ms_a_pod


def _decision_cpu(trial: Trial, _: str) -> float:
    return trial.engine_cpu_ms_a_pod["decide"]


def _engine_cpu(trial: Trial, _: str) -> float:
    return sum(trial.engine_cpu_ms_a_pod.values())


@dataclass(frozen=True)
class Target:
    name: str
    ours: Figure
    peer: Contender
    theirs: Figure
    span: str
    """The span that is judged. The other is only reported."""
    at_least: float | None = None
    at_most: float | None = None

    def is_met_by(self, ratio: float) -> bool | None:
        """None for a ratio that is only reported."""
        if self.at_least is not None:
            return ratio >= self.at_least
        return None if self.at_most is None else ratio <= self.at_most


_THRICE_THE_RATE = Target("rate", _rate, KUBE_SCHEDULER, _rate, BINDING, at_least=3)

TARGETS = {
    SINGLE_PODS.name: (
        Target("rate", _rate, BARE_CLIENT, _rate, BINDING, at_least=0.85),
        _THRICE_THE_RATE,
        Target("process CPU", _cpu, KUBE_SCHEDULER, _cpu, FROM_START, at_most=1 / 8),
        Target(
            "engine CPU, deciding",
            _decision_cpu,
            KUBE_SCHEDULER,
            _cpu,
            FROM_START,
            at_most=1 / 1000,
        ),
        Target("engine CPU, all phases", _engine_cpu, KUBE_SCHEDULER, _cpu, FROM_START),
    ),
    ANTI_AFFINITY.name: (_THRICE_THE_RATE,),
    SPREAD.name: (_THRICE_THE_RATE,),
}
