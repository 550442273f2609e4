"""A scenario as Kubernetes objects. They are Kueue's, which Muster reads as they are."""

from bench.admission.scenarios import SIZES, Job, Queue, Scenario
from muster.objects import Object, Objects, manifests
from muster.sandbox.definitions import definition

GROUP, VERSION = "kueue.x-k8s.io", "v1beta2"
_API = f"{GROUP}/{VERSION}"
_FLAVOR = "any"

STAND_IN_DEFINITIONS = [
    definition(_API, "ClusterQueue", scope="Cluster"),
    definition(_API, "LocalQueue"),
    definition(_API, "ResourceFlavor", scope="Cluster"),
    definition(_API, "WorkloadPriorityClass", "workloadpriorityclasses", scope="Cluster"),
]
"""For a run that is not given Kueue's own CRDs."""


def queues(scenario: Scenario) -> Objects:
    """With all that they and the Jobs name, but for the namespaces."""
    return [
        _object("ResourceFlavor", {"name": _FLAVOR}),
        *(_object("WorkloadPriorityClass", {"name": it.name}, value=it.priority) for it in SIZES),
        *map(_cluster_queue, scenario.queues),
        *(
            _object("LocalQueue", {"name": name, "namespace": name}, spec={"clusterQueue": name})
            for name in (queue.name for queue in scenario.queues)
        ),
    ]


def job(job: Job) -> Object:
    queue, size = job.queue.name, job.size
    pod = manifests.pod(job.name, cpu=size.cpus, namespace=queue, schedulerName="default-scheduler")
    manifest = manifests.job(pod, suspend=True)
    labels = {f"{GROUP}/queue-name": queue, f"{GROUP}/priority-class": size.name}
    manifest["metadata"]["labels"] = labels
    return manifest


def _cluster_queue(queue: Queue) -> Object:
    cpu = {
        "name": "cpu",
        "nominalQuota": queue.nominal_cpus,
        "borrowingLimit": queue.borrowing_limit,
    }
    flavor = {"name": _FLAVOR, "resources": [cpu]}
    spec = {
        "cohortName": queue.cohort,
        "namespaceSelector": {},
        "resourceGroups": [{"coveredResources": ["cpu"], "flavors": [flavor]}],
        "preemption": {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"},
    }
    return _object("ClusterQueue", {"name": queue.name}, spec=spec)


def _object(kind: str, metadata: Object, **fields: object) -> Object:
    return {"apiVersion": _API, "kind": kind, "metadata": metadata, **fields}
