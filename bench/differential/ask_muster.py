"""Gets Muster's verdicts, from `muster run` with the chart's rights.

A probe that is placed changes the cluster, so it is asked alone and then deleted. Muster learns of
that before the next probe, through the same watch. It takes a second to say why a pod waits, so the
probes that kube-scheduler refused are asked all at once: unless one is placed, none sees another.
"""

from collections.abc import Mapping

from bench.differential import stage
from bench.differential.allocations import Judge
from bench.differential.answers import PATIENCE_SECONDS, Changes, Verdict, refusal
from bench.differential.probes import Probe
from muster.objects import Object, pods
from muster.sandbox import devices
from muster.sandbox.api import Api
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.scheduler import Muster

_REFUSALS = (
    *("Unschedulable", "WaitingForPods", "WaitingForRoom"),
    *("WaitingForVolume", "WaitingForClaim"),
)
_TRAILING_SECONDS = 0.5
"""A placed pod says WaitingForVolume too, and the write to its claim comes by another watch."""


def ask_muster(
    plane: ControlPlane, probes: list[Probe], expected: Mapping[str, Verdict]
) -> dict[str, Verdict]:
    alone = [probe for probe in probes if expected[probe.name].allowed]
    together = [probe for probe in probes if not expected[probe.name].allowed]
    verdicts = _ask(plane, alone, together)
    placed = [probe for probe in together if verdicts[probe.name].allowed]
    if len(placed) > 1:
        # One may have let the others in. A probe with objects of its own has used them up.
        verdicts |= _ask(plane, [probe for probe in placed if not probe.objects], [])
    return verdicts


def _ask(plane: ControlPlane, alone: list[Probe], together: list[Probe]) -> dict[str, Verdict]:
    verdicts: dict[str, Verdict] = {}
    with (
        stage.ready(plane.api, alone + together) as submit,
        Muster(plane, "--no-leader-election", forked=True) as muster,
        Changes(plane.api, "Pod", "PersistentVolumeClaim", "PersistentVolume") as changes,
    ):
        muster.wait_until_ready()
        for batch in (*([probe] for probe in alone), together):
            for probe in batch:
                submit(probe)
            verdicts |= _verdicts(batch, changes)
            muster.process.check()
            for probe in batch:
                if verdicts[probe.name].allowed and (faults := _faults(plane.api, probe)):
                    verdicts[probe.name] = Verdict(None, f"placed, but {'; '.join(faults)}")
                if batch is not together or verdicts[probe.name].allowed:
                    namespace = probe.pod["metadata"]["namespace"]
                    plane.api.delete("Pod", probe.name, namespace, gracePeriodSeconds=0)
    return verdicts


def _faults(api: Api, probe: Probe) -> list[str]:
    if not (names := devices.claim_names(probe.pod)):
        return []
    namespace = probe.pod["metadata"]["namespace"]
    written = {name: api.get("ResourceClaim", name, namespace) for name in names}
    judge = Judge(probe.objects, probe.node, api.list("Node"))
    return list(judge.faults(api.get("Pod", probe.name, namespace), written))


def _verdicts(batch: list[Probe], changes: Changes) -> dict[str, Verdict]:
    asked = {probe.name for probe in batch}
    found: dict[str, Verdict] = {}

    def note(item: Object) -> None:
        name = item["metadata"]["name"].partition("-")[0]
        is_open = name in asked and not (name in found and found[name].allowed)
        if is_open and (verdict := _shown_by(item)):
            found[name] = verdict

    for item in changes.until_quiet(PATIENCE_SECONDS) if asked else ():
        note(item)
        if found.keys() == asked:
            break
    if not all(verdict.allowed for verdict in found.values()):
        for item in changes.until_quiet(_TRAILING_SECONDS):
            note(item)
    return {name: found.get(name, Verdict(None, "no answer")) for name in asked}


def _shown_by(item: Object) -> Verdict | None:
    if item["kind"] != "Pod":
        # Nobody else writes to storage, and Muster does so only for a pod that has its node.
        return Verdict(True, f"placed, and wrote {item['kind']} {item['metadata']['name']}")
    if pods.node_of(item):
        return Verdict(True, "placed")
    why = refusal(item)
    return Verdict(False if why[0] in _REFUSALS else None, ": ".join(why)) if why else None
