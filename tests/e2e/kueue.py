"""Builders of Kueue's objects. Keywords that they do not name go into `spec`."""

from foreign import make

from muster.objects.names import GPU
from muster.sandbox.definitions import definition

KEY = "kueue.x-k8s.io/"
VERSION = f"{KEY}v1beta2"
CLUSTER_QUEUE = f"{VERSION}/ClusterQueue"
LOCAL_QUEUE = f"{VERSION}/LocalQueue"
FLAVOR = f"{VERSION}/ResourceFlavor"
TOPOLOGY = f"{VERSION}/Topology"

# Scope and status subresource are as in Kueue's own definitions.
KINDS = {
    CLUSTER_QUEUE: {"scope": "Cluster"},
    f"{VERSION}/Cohort": {"scope": "Cluster"},
    LOCAL_QUEUE: {},
    FLAVOR: {"scope": "Cluster", "status": False},
    TOPOLOGY: {"scope": "Cluster", "status": False, "plural": "topologies"},
    f"{VERSION}/WorkloadPriorityClass": {
        "scope": "Cluster",
        "status": False,
        "plural": "workloadpriorityclasses",
    },
}
DEFINITIONS = [
    definition(*kind.rsplit("/", 1), also=["v1beta1"], **traits) for kind, traits in KINDS.items()
]


def team(name, flavor, gpus, **spec):
    """A ClusterQueue with so many GPUs of one flavor, and a LocalQueue of the same name."""
    flavors = [{"name": flavor, "resources": [{"name": GPU, "nominalQuota": gpus}]}]
    groups = [{"coveredResources": [GPU], "flavors": flavors}]
    return [
        make(CLUSTER_QUEUE, name, resourceGroups=groups, **{"namespaceSelector": {}} | spec),
        make(LOCAL_QUEUE, name, clusterQueue=name),
    ]


def queued(name, **labels):
    """A pod's or a job's labels."""
    return {f"{KEY}queue-name": name} | labels


def pod_group(name, count, local_queue):
    """Keywords that make a pod one of a group."""
    return {
        "labels": queued(local_queue) | {f"{KEY}pod-group-name": name},
        "annotations": {f"{KEY}pod-group-total-count": str(count)},
    }


def conversion(url):
    """A patch for a definition, which has its versions converted by a webhook."""
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": {"url": url}}
    return {"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}
