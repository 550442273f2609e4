"""Days of virtual time: the real engine and recorder, which store in the real API server.

The recorder is given a turn only when a test says so, which spares the writes in between.
"""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import wraps

import anyio
import orjson

from muster.answers.copying import in_copy
from muster.cluster.client import connect
from muster.cluster.credentials import CredentialSource
from muster.cluster.response import Response
from muster.config import ORDINARY, Settings
from muster.objects import pods
from muster.objects.names import GPU, QUEUE, SHARE_FRACTION, USER
from muster.simulator.api_server import PodWatcher
from muster.simulator.cluster import VirtualCluster
from muster.usage.answering import prepare
from muster.usage.recorder import Recorder
from muster.usage.times import HOUR, millis, stamp

START = millis(datetime(2027, 1, 30, 20, 30, tzinfo=UTC))
"""A Saturday. Two days later both a week and a month begin."""


class Link:
    """The way to the API server. Each of `faults` befalls one write."""

    def __init__(self, client):
        self._client = client
        self.request = client.request
        self.faults = []
        self.writes = 0

    async def send(self, *request, may_send):
        fault = self.faults.pop(0) if self.faults else None
        self.writes += 1
        if fault == "refused":
            return Response(403, b"forbidden")
        if fault == "request lost":
            return Response(0, b"no answer")
        response = await self._client.send(*request, may_send=may_send)
        return Response(0, b"no answer") if fault == "reply lost" else response


@dataclass
class Run:
    payer: tuple
    gpus: float
    start: int
    end: int | None = None
    is_lost: bool = False


class History(PodWatcher):
    """It keeps its own account of every pod's run, which owes nothing to the meter."""

    def __init__(self, client):
        self.link = Link(client)
        self.runs = {}
        self.pool = ORDINARY

    def begin(self, standing, settings=None, now=START):
        self.settings = settings or Settings()
        self.cluster = VirtualCluster(standing, self.settings, now=now)
        self.cluster.api.watcher = self
        self.engine = self.cluster._engine
        self.recorder = self.new_recorder()

    def new_recorder(self, may_send=lambda: True):
        recorder = Recorder(self.link, self.engine, self.pool, may_send, lambda: self.now)
        recorder.configure(self.settings.usage)
        return recorder

    @property
    def now(self):
        return self.cluster.clock.now

    def crash(self, outage=0):
        """A new engine and recorder, with nothing but what the API server has."""
        kinds = self.cluster.api.store.objects.values()
        self.begin(
            [each for kind in kinds for each in kind.values()], self.settings, self.now + outage
        )

    def add(self, *manifests):
        for manifest in manifests:
            self.cluster.api.create(manifest)

    def finish(self, name, namespace="default"):
        self.cluster.api.succeed(self.cluster.api.store.objects["pods"][namespace, name])
        self.runs[name].end = self.now

    async def spend(self, ms, *, looking=True):
        self.cluster.run(self.now + ms)
        if looking:
            await self.recorder.look()

    def started(self, pod):
        labels, limits = pods.labels(pod), pod["spec"]["containers"][0]["resources"]["limits"]
        payer = labels.get(QUEUE, "default"), pod["metadata"]["namespace"], labels.get(USER, "")
        gpus = float(pods.annotations(pod).get(SHARE_FRACTION) or limits[GPU])
        self.runs[pod["metadata"]["name"]] = Run(payer, gpus, self.now)

    def gone(self, pod, cause):
        run = self.runs[pod["metadata"]["name"]]
        run.end, run.is_lost = self.now, True

    def watched(self, *, lost=False):
        """GPU-hours by the hour's start, queue, namespace and user."""
        hours = Counter()
        for run in self.runs.values():
            end = run.end or self.now
            for hour in range(run.start // HOUR * HOUR, end, HOUR) if run.is_lost >= lost else ():
                overlap = min(end, hour + HOUR) - max(run.start, hour)
                hours[stamp(hour), *run.payer] += run.gpus * overlap / HOUR
        return hours

    async def reported(self, figure="total", **options):
        """The same, from an answer."""
        by = ["queue", "namespace", "user"]
        rows = (await self.ask(by=by, every="hour", **options))["rows"]
        return {(row["start"], *map(row.get, by)): row[figure] for row in rows if row[figure]}

    async def prepare(self, *, local=False, **fields):
        question = {"since": stamp(START - HOUR), "visible": None, **fields}
        recorder = None if local else self.recorder
        return await prepare(
            question, self.link, self.pool, self.engine, recorder, lambda: self.now
        )

    async def ask(self, **options):
        return await answer_of(await self.prepare(**options))


async def answer_of(work):
    return orjson.loads(await in_copy(work, 60))


def played(test):
    """Runs an async test with a `History` that has the chart's rights."""

    def run(plane, api):
        async def play():
            async with connect(CredentialSource(plane.kubeconfig_for())) as client:
                await test(History(client), api)

        anyio.run(play)

    run = wraps(test)(run)
    del run.__wrapped__
    return run
