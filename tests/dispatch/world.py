"""One Job in three clusters that are only dictionaries, for trying plans without a server.

It plays the API servers' conditional writes and each Muster's admission, one step at a time.
"""

import copy
import itertools
import json
import time

from muster.controllers.dispatch import plan
from muster.controllers.dispatch.copies import Copy
from muster.controllers.dispatch.jobs import ADMISSION, BOOKING, CHECK, REASON, WORKER, Job, Kind
from muster.controllers.dispatch.plan import Case, Sight, Trouble
from muster.sandbox import manifests

JOB = Kind("batch/v1", "Job", "jobs", "spec.suspend", "spec.managedBy")
MANAGER = "manager"
WORKERS = ("a", "b")
CLUSTERS = (MANAGER, *WORKERS)
LOST_TIMEOUT = 900


class World:
    def __init__(self):
        self._numbers = itertools.count(1)
        self.now = 1_800_000_000
        self.troubles = {}
        self.failures = {}
        self.status_refusal = None
        self.objects = dict.fromkeys(CLUSTERS)
        self.with_pods = set()
        self.submit()

    def submit(self):
        job = manifests.job(manifests.pod("train", 1), suspend=True, managedBy="muster.sh/dispatch")
        job["metadata"]["labels"] = {manifests.QUEUE: "team"}
        self._create(MANAGER, job)
        self.reserve(MANAGER)

    def annotation(self, cluster, key):
        return self.objects[cluster]["metadata"]["annotations"].get(key)

    def phase(self, cluster):
        found = self.objects[cluster]
        return found and found["metadata"]["labels"].get(ADMISSION, "Queued")

    @property
    def check(self):
        return self.annotation(MANAGER, CHECK)

    @property
    def worker(self):
        return self.annotation(MANAGER, WORKER)

    @property
    def copies(self):
        return [name for name in WORKERS if self.objects[name]]

    @property
    def status(self):
        return self.objects[MANAGER].get("status", {})

    def change(self, cluster, phase=None, annotations=(), **fields):
        """Objects are replaced, so that one that was seen earlier stays as it was."""
        item = self.objects[cluster] = copy.deepcopy(self.objects[cluster]) | fields
        metadata = item["metadata"]
        metadata["resourceVersion"] = str(next(self._numbers))
        merged = metadata.get("annotations", {}) | dict(annotations)
        metadata["annotations"] = {key: value for key, value in merged.items() if value is not None}
        if phase:
            metadata["labels"][ADMISSION] = phase
            metadata["annotations"][BOOKING] = json.dumps({"uid": metadata["uid"], "phase": phase})
            item["spec"]["suspend"] = phase != "Admitted"

    def reserve(self, cluster):
        if self.phase(cluster) == "Queued":
            self.change(cluster, "Reserved", {CHECK: "Pending", REASON: None})

    def admit(self, cluster):
        """Act on the check as Muster would."""
        phase = self.phase(cluster)
        if phase == "Reserved" and self.annotation(cluster, CHECK) == "Ready":
            self.change(cluster, "Admitted")
            if cluster != MANAGER:
                self.with_pods.add(cluster)
                self.change(cluster, status={"active": 1, "startTime": "2027-01-01T00:00:00Z"})
        elif phase and self.annotation(cluster, CHECK).startswith("Retry"):
            self.evict(cluster)
        if self.phase(cluster) == "Evicting" and not self.annotation(cluster, WORKER):
            self.with_pods.discard(cluster)
            self.change(cluster, "Queued", {CHECK: "Pending"})

    def evict(self, cluster):
        if self.phase(cluster) in ("Reserved", "Admitted"):
            self.change(cluster, "Evicting")

    def collect_garbage(self, cluster):
        if self.objects[cluster] and "deletionTimestamp" in self.objects[cluster]["metadata"]:
            self.remove(cluster)

    def remove(self, cluster):
        self.objects[cluster] = None
        self.with_pods.discard(cluster)

    def cut_off(self, worker, cause="no answer"):
        self.troubles[worker] = Trouble(cause, self.now)

    def plan(self, cluster, seen=None):
        """The manager's next writes to a cluster, given the objects as it has seen them."""
        case = self.case(seen)
        return plan.on_manager(case) if cluster == MANAGER else plan.on_worker(case, cluster)

    def case(self, seen=None):
        seen = seen or self.objects
        sights = {
            name: Sight(trouble=self.troubles[name])
            if name in self.troubles
            else Sight(
                True, seen[name] and Copy.read(JOB, seen[name]), None, self.failures.get(name)
            )
            for name in WORKERS
        }
        job = seen[MANAGER] and Job.read(JOB, seen[MANAGER])
        return Case(job, sights, "origin", self.now, LOST_TIMEOUT, self.status_refusal)

    def land(self, cluster, write):
        found = self.objects[cluster]
        if write.method == "POST":
            if not found:
                self._create(cluster, write.body)
        elif not found or _precondition(write) != found["metadata"]["resourceVersion"]:
            return
        elif write.method == "DELETE" and write.body["propagationPolicy"] == "Background":
            self.objects[cluster] = None
        elif write.method == "DELETE":
            self.change(cluster, metadata=found["metadata"] | {"deletionTimestamp": "now"})
        elif write.purpose == "status":
            self.change(cluster, status=write.body[1]["value"])
        else:
            self.change(cluster, annotations=write.annotations)

    def dispatch(self):
        """Make every write that is called for, and return their purposes."""
        made = []
        while planned := [(each, write) for each in CLUSTERS for write in self._first_write(each)]:
            self.land(*planned[0])
            made.append(planned[0][1].purpose)
            assert len(made) < 50, made
        return made

    def settle(self):
        """Let everyone act, short of finding room, until nothing changes."""
        before = None
        while before != self.objects:
            before = dict(self.objects)
            self.dispatch()
            for cluster in CLUSTERS:
                self.admit(cluster)
                self.collect_garbage(cluster)

    def run_on(self, worker):
        self.reserve(MANAGER)
        self.dispatch()
        self.reserve(worker)
        self.settle()
        assert (self.worker, self.phase(MANAGER)) == (worker, "Admitted")
        return self

    def _first_write(self, cluster):
        is_refused = cluster in self.failures
        planned = [] if is_refused else self.plan(cluster)
        return [each for each in planned if each.purpose != "status" or not self.status_refusal][:1]

    def _create(self, cluster, manifest):
        self.objects[cluster] = manifest
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self.now))
        given = {"uid": f"uid-{next(self._numbers)}", "creationTimestamp": now}
        self.change(cluster, metadata=copy.deepcopy(manifest["metadata"]) | given)


def _precondition(write):
    match write.body:
        case {"preconditions": {"resourceVersion": version}}:
            return version
        case {"metadata": {"resourceVersion": version}}:
            return version
        case [{"path": "/metadata/resourceVersion", "value": version}, _]:
            return version
    raise AssertionError(f"an unconditional write: {write}")
