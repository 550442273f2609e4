"""Both schedulers' verdicts on the probes of one cluster."""

from collections.abc import Sequence
from dataclasses import dataclass

import yaml

from bench.differential import probes, stage
from bench.differential.answers import Verdict
from bench.differential.ask_kube_scheduler import ask_kube_scheduler
from bench.differential.ask_muster import ask_muster
from bench.differential.cluster import Cluster
from bench.differential.probes import SUITES, Probe
from muster.objects import pods
from muster.sandbox import SandboxError
from muster.sandbox.control_plane import ControlPlane


@dataclass(frozen=True)
class Pair:
    suite: str
    seed: int
    number: int
    probe: Probe
    theirs: Verdict
    ours: Verdict
    decided_by_its_rule: bool

    @property
    def agrees(self) -> bool:
        return self.ours.allowed == self.theirs.allowed

    def describe(self) -> str:
        node = self.probe.node
        options = f"--suite {self.suite} --seed {self.seed} --probe {self.number}"
        return (
            f"# {self.probe.name} on {node['metadata']['name']}, about: {self.probe.rule.name}\n"
            f"# kube-scheduler: {self.theirs.words}\n"
            f"# Muster: {self.ours.words}\n"
            f'# Alone: make bench ARGS="differential {options}"\n'
        ) + yaml.safe_dump_all(
            [self.probe.pod, *self.probe.objects, node], default_flow_style=None, width=100
        )


@dataclass
class Tally:
    pairs: int = 0
    allowed: int = 0
    decided: int = 0
    disagreed: int = 0


def compare(
    plane: ControlPlane, cluster: Cluster, suite: str, numbers: Sequence[int]
) -> list[Pair]:
    """`plane` has the chart, and no nodes or pods. It is left so."""
    asked = [probes.probe(cluster, SUITES[suite], number) for number in numbers]
    controls = [probes.control(cluster, SUITES[suite], number) for number in numbers]
    with stage.standing(plane.api, cluster, asked + controls):
        before = _pods(plane)
        theirs = ask_kube_scheduler(plane, asked + controls)
        ours = ask_muster(plane, asked, theirs)
        if evicted := before - _pods(plane):
            raise SandboxError(f"seed {cluster.seed}: running pods were evicted: {sorted(evicted)}")
    return [
        Pair(
            suite,
            cluster.seed,
            number,
            probe,
            theirs[probe.name],
            ours[probe.name],
            theirs[probe.name].allowed != theirs[control.name].allowed,
        )
        for number, probe, control in zip(numbers, asked, controls, strict=True)
    ]


def tally(pairs: Sequence[Pair]) -> dict[str, Tally]:
    """By rule, for each suite that was asked."""
    suites = dict.fromkeys(pair.suite for pair in pairs)
    tallies = {rule.name: Tally() for suite in suites for rule in SUITES[suite]}
    for pair in pairs:
        counts = tallies[pair.probe.rule.name]
        counts.pairs += 1
        counts.allowed += bool(pair.theirs.allowed)
        counts.decided += pair.decided_by_its_rule
        counts.disagreed += not pair.agrees
    return tallies


def _pods(plane: ControlPlane) -> set[tuple[str, bool]]:
    return {(pods.title(pod), pods.is_terminating(pod)) for pod in plane.api.list("Pod")}
