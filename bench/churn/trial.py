"""`muster run` on a real API server."""

import time
from collections import Counter, deque
from contextlib import closing
from itertools import count, cycle

import anyio
import typer

from bench.churn.novelty import NODES, QUEUES, Novelty
from bench.churn.trend import Sample
from bench.following import PatientApi
from bench.meters import resident_mib
from bench.users import Users, work_on
from muster.answers.remote import OutOfReach, ask_scheduler
from muster.cluster.client import connect
from muster.cluster.credentials import CredentialSource
from muster.objects import Object, pods
from muster.sandbox import SandboxError
from muster.sandbox.api import Api
from muster.sandbox.control_plane import NAMESPACE, ControlPlane
from muster.sandbox.scheduler import Muster

TURN_SECONDS = 5
"""Each turn has a sample, a question, and a new node, queue and pod that cannot start."""

_LEASE_SECONDS = 120
"""A leader that lost its lease would start a new engine, and that would hide a leak."""
_TURNS_A_LINE = 12
_QUESTIONS: tuple[Object, ...] = (
    {"ask": "queues"},
    {"ask": "jobs"},
    {"ask": "nodes"},
    {"ask": "explain", "namespace": "default", "kind": "pod"},
)


class _Turnover:
    """Replaces nodes and queues, each once the work on it has ended."""

    def __init__(self, api: Api, novelty: Novelty, standing: list[Object]) -> None:
        self.made: Counter[str] = Counter()
        self._api = api
        self._novelty = novelty
        self._names = {kind: deque[str]() for kind in ("Node", "Queue", "Pod", "PriorityClass")}
        for manifest in standing:
            self._create(manifest)

    @property
    def misfit(self) -> str:
        return self._names["Pod"][0]

    def turn(self, users: Users) -> None:
        api, nodes, queues = self._api, self._names["Node"], self._names["Queue"]
        if len(nodes) > NODES and nodes[0] not in map(pods.node_of, api.list("Pod")):
            api.delete("Node", nodes.popleft())
        if len(nodes) == NODES:
            self._create(self._novelty.node())
            api.patch("Node", nodes[0], {"spec": {"unschedulable": True}})

        in_use = {work.queue for work in list(users.unfinished.values())}
        for name in [name for name in list(queues)[:-QUEUES] if name not in in_use]:
            api.delete("Queue", name)
            queues.remove(name)
        self._create(self._novelty.queue())

        self._create(self._novelty.misfit())
        if len(self._names["Pod"]) > 2:
            api.delete("Pod", self._names["Pod"].popleft())

    def _create(self, manifest: Object) -> None:
        self._api.create(manifest)
        self._names[manifest["kind"]].append(manifest["metadata"]["name"])
        self.made[manifest["kind"]] += 1


def run(plane: ControlPlane, seconds: float, seed: int) -> tuple[list[Sample], dict[str, int]]:
    """On a plane that has the chart. Also returns counts of what came and went."""
    novelty, questions, answered = Novelty(seed), cycle(_QUESTIONS), 0
    turnover = _Turnover(plane.api, novelty, [*novelty.cluster(), novelty.misfit()])
    samples: list[Sample] = []
    with (
        Muster(plane, "--lease-duration", str(_LEASE_SECONDS)).wait_until_answering() as muster,
        closing(PatientApi(plane)) as api,
        work_on(plane, api, novelty) as (users, _),
    ):

        def total(metric: str) -> int:
            muster.process.check()
            return round(muster.metric(metric) or 0)

        muster.process.wait_for(lambda: total("muster_binds_total"), "the first bind")
        began = time.monotonic()
        for turn in count():
            users.check()
            sample = Sample(
                time.monotonic() - began,
                total("muster_binds_total"),
                resident_mib(muster.process.pid),
            )
            samples.append(sample)
            if not turn % _TURNS_A_LINE:
                said = f"{sample.seconds:.0f} s, {sample.binds:,} binds: {sample.resident_mib:.1f}"
                typer.echo(f"{said} MiB", err=True)
            if turn * TURN_SECONDS >= seconds:
                break
            answered += anyio.run(_ask, plane, next(questions) | {"name": turnover.misfit})
            turnover.turn(users)
            time.sleep(max(began + (turn + 1) * TURN_SECONDS - time.monotonic(), 0))
        if muster.process.log().count('"leading"') != 1:
            raise SandboxError("Muster lost its lease, and so began anew")
        return samples, {
            "pods bound": samples[-1].binds,
            "pods evicted": total("muster_evictions_total"),
            "jobs admitted": total("muster_admitted_total"),
            **{f"finished: {form}": done for form, done in sorted(users.finished.items())},
            "nodes": turnover.made["Node"],
            "queues": turnover.made["Queue"],
            "questions answered": answered,
        }


async def _ask(plane: ControlPlane, question: Object) -> bool:
    async with connect(CredentialSource(plane.kubeconfig)) as client:
        try:
            return "error" not in await ask_scheduler(client, NAMESPACE, question)
        except OutOfReach:
            return False
