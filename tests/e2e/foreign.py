"""Builders of other schedulers' objects. Keywords that they do not name go into `spec`."""

import json
from pathlib import Path

import yaml

from muster.objects.manifests import pods
from muster.sandbox.definitions import definition

EXAMPLES = Path(__file__).parents[2] / "examples" / "dialects"

KAI_QUEUE = "scheduling.run.ai/v2/Queue"
KAI_GROUP = "scheduling.run.ai/v2alpha2/PodGroup"
KAI_TOPOLOGY = "kai.scheduler/v1alpha1/Topology"
VOLCANO_QUEUE = "scheduling.volcano.sh/v1beta1/Queue"
VOLCANO_GROUP = "scheduling.volcano.sh/v1beta1/PodGroup"
HYPER_NODE = "topology.volcano.sh/v1alpha1/HyperNode"
ELASTIC_QUOTA = "scheduling.sigs.k8s.io/v1alpha1/ElasticQuota"
NETWORK_TOPOLOGY = "scheduling.koordinator.sh/v1alpha1/ClusterNetworkTopology"
SIGS_GROUP = "scheduling.sigs.k8s.io/v1alpha1/PodGroup"
PLUGINS_GROUP = "scheduling.x-k8s.io/v1alpha1/PodGroup"

# Scope and status subresource are as in each project's own definition.
KINDS = {
    KAI_QUEUE: {"scope": "Cluster"},
    KAI_GROUP: {},
    KAI_TOPOLOGY: {"scope": "Cluster", "status": False, "plural": "topologies"},
    VOLCANO_QUEUE: {"scope": "Cluster"},
    VOLCANO_GROUP: {"status": False},
    HYPER_NODE: {"scope": "Cluster"},
    ELASTIC_QUOTA: {"status": False},
    NETWORK_TOPOLOGY: {"scope": "Cluster", "plural": "clusternetworktopologies"},
    SIGS_GROUP: {"status": False},
    PLUGINS_GROUP: {},
}
DEFINITIONS = [definition(*kind.rsplit("/", 1), **traits) for kind, traits in KINDS.items()]

GANG = "gang.scheduling.koordinator.sh/"
QUOTA = "quota.scheduling.koordinator.sh/"
ROLE = "volcano.sh/task-spec"
UNLIMITED = {"quota": -1, "limit": -1}

_MEMBERSHIP = {
    KAI_GROUP: ("annotations", "pod-group-name"),
    VOLCANO_GROUP: ("annotations", "scheduling.k8s.io/group-name"),
    SIGS_GROUP: ("labels", "pod-group.scheduling.sigs.k8s.io"),
    PLUGINS_GROUP: ("labels", "scheduling.x-k8s.io/pod-group"),
}


def make(kind, name, /, labels=None, annotations=None, **spec):
    api_version, kind = kind.rsplit("/", 1)
    metadata = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def members(kind, name, count, gpus=0, **each):
    """Pods of a PodGroup of that kind. Those named `train.head` are in the group `train`."""
    field, key = _MEMBERSHIP[kind]
    each[field] = {key: name.partition(".")[0], **each.get(field, {})}
    return pods(name.replace(".", "-"), count, gpus, **each)


def kai_queue(name, gpu=UNLIMITED, cpu=UNLIMITED, memory=UNLIMITED, **spec):
    resources = {"gpu": gpu, "cpu": cpu, "memory": memory}
    resources = {key: {"overQuotaWeight": 1, **terms} for key, terms in resources.items()}
    return make(KAI_QUEUE, name, resources=resources, **spec)


def koordinator_gang(name, count, minimum, groups=(), rules=None, **each):
    annotations = {f"{GANG}name": name, f"{GANG}min-available": str(minimum), **(rules or {})}
    if groups:
        annotations[f"{GANG}groups"] = json.dumps([f"default/{group}" for group in groups])
    return pods(name, count, annotations=annotations, **each)


def example(name):
    objects = list(yaml.safe_load_all((EXAMPLES / f"{name}.yaml").read_text()))
    for each in objects:
        if each["kind"] in ("Pod", "Job"):
            each["metadata"]["namespace"] = "default"
    return objects


def status(api, kind, name):
    return api.get(kind, name).get("status", {})


def versions(api):
    """Changes with any write to another scheduler's object."""
    return {
        (kind, item["metadata"]["name"]): item["metadata"]["resourceVersion"]
        for kind in KINDS
        for item in api.list(kind)
    }


def ignored_fields(cluster):
    """What the Events say of each object that has one, by kind and name."""
    said = {}
    for event in cluster.events("FieldIgnored"):
        assert event["type"] == "Warning"
        title = "{kind}/{name}".format(**event["involvedObject"])
        said[title] = f"{said.get(title, '')} {event['message']}"
    return said
