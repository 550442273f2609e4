"""One Job in three clusters that are only dictionaries, for trying plans without a server.

It plays the API servers' conditional writes and each Muster's admission, one step at a time.
"""

import copy
import itertools
import json

from muster.controllers.dispatch import plan
from muster.controllers.dispatch.case import Case, Identity, Sight, Trouble
from muster.controllers.dispatch.copies import Copy
from muster.controllers.dispatch.jobs import ADMISSION, BOOKING, CHECK, REASON, WORKER, Job, Kind
from muster.objects import manifests
from muster.objects.names import QUEUE
from muster.objects.times import timestamp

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
        self.failing_since = {}
        self.distrusted = set()
        self.name_workers(**{name: name for name in WORKERS})
        self.status_refusal = None
        self.objects = dict.fromkeys(CLUSTERS)
        self.with_pods = set()
        self.submit()

    def submit(self):
        job = manifests.job(manifests.pod("train", 1), suspend=True, managedBy="muster.sh/dispatch")
        job["metadata"]["labels"] = {QUEUE: "team"}
        self._create(MANAGER, job)
        self.reserve(MANAGER)

    def name_workers(self, **clusters):
        """Set `dispatch.workers`, and the cluster to which each one's Secret leads."""
        self.identities = {name: Identity(cluster, self.now) for name, cluster in clusters.items()}

    def refuse(self, cluster, purpose):
        self.failures[cluster] = f"cannot {purpose} the copy: forbidden"
        self.failing_since[cluster] = {purpose: self.now}

    def unsuspend(self, cluster):
        """As Kueue would."""
        self.change(cluster, spec=self.objects[cluster]["spec"] | {"suspend": False})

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
        if cluster == MANAGER:
            return plan.on_manager(case)
        names = [name for name, each in self.identities.items() if each.cluster == cluster]
        return [write for name in names for write in plan.on_worker(case, name)]

    def case(self, seen=None):
        seen = seen or self.objects
        sights = {name: Sight(trouble=trouble) for name, trouble in self.troubles.items()}
        for name in self.identities.keys() - sights.keys():
            cluster = self.identities[name].cluster
            sights[name] = Sight(
                self.identities[name],
                seen[cluster] and Copy.read(JOB, seen[cluster]),
                failure=self.failures.get(cluster),
                failing_since=self.failing_since.get(cluster, {}),
                is_distrusted=cluster in self.distrusted,
            )
        sights = dict(sorted(sights.items()))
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
            ending = {
                "deletionTimestamp": timestamp(self.now),
                "finalizers": ["foregroundDeletion"],
            }
            self.change(cluster, metadata=found["metadata"] | ending)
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
        now = timestamp(self.now)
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
