"""One cluster with every kind in examples/, and secrets wherever a cluster may have one."""

import copy
from pathlib import Path

import orjson
from serving import disruption_budget

from muster import _native
from muster.config import Settings
from muster.inputs.manifest_file import objects_in
from muster.objects import manifests as made
from muster.objects.names import CLIQUE, HOLDER, HOSTNAME, QUEUE, RACK, SHARE_DEVICES, USER, ZONE
from muster.sandbox import device_manifests as dra
from muster.snapshots.owner_shapes import owner_kinds

EXAMPLES = Path(__file__).parents[2] / "examples"
NOW = 1_800_000_000_000
CANARY = "canary-hunter2"
_EARLIER = "2027-01-15T07:30:00Z"
_UNSCOPED = {
    *("Node", "Namespace", "PriorityClass", "Queue", "Reservation", "HyperNode", "Topology"),
    *("ClusterQueue", "Cohort", "ResourceFlavor", "WorkloadPriorityClass", "DeviceClass"),
    *("ClusterNetworkTopology", "ResourceSlice", "PersistentVolume", "StorageClass", "CSINode"),
}
_OWN_KIND = {
    "apiVersion": "example.com/v1",
    "kind": "Sweep",
    "plural": "sweeps",
    "suspend": "spec.paused",
    "roles": [
        {"each": "spec.crews", "replicas": ["size"], "template": "pod", "skipIf": ["vault"]},
    ],
}
SETTINGS = Settings.model_validate(
    {
        "takeOver": ["kai", "volcano", "koordinator", "kueue"],
        "owners": [_OWN_KIND],
        "topology": {"levels": [ZONE, RACK]},
    }
)
_OWNERS = {(row.api_version, row.kind) for row in owner_kinds(SETTINGS)}


def cluster():
    """As an API server would show it. Each example has a namespace of its own."""
    objects = [*_nodes(), *_running(), *_storage(), *_devices(), *_sweep()]
    for number, file in enumerate(sorted(EXAMPLES.rglob("*.yaml"))):
        for _, item in objects_in(file.read_text(), file, typed=True):
            item["metadata"]["namespace"] = f"example-{number}"
            objects.append(item)
    objects = [orjson.loads(orjson.dumps(each)) for each in objects]
    objects += [_queued(each) for each in objects if _is_owner(each)]
    unique = {}
    for number, item in enumerate(objects):
        meta = item["metadata"]
        if item["kind"] in _UNSCOPED:
            meta.pop("namespace", None)
        meta |= {"uid": f"uid-{number}", "resourceVersion": "1", "creationTimestamp": _EARLIER}
        unique[item["apiVersion"], item["kind"], meta.get("namespace"), meta["name"]] = item
    objects = list(unique.values())
    objects += [pod for each in objects if _is_owner(each) for pod in _pods_of(each)]
    for item in objects:
        _plant(item)
    return objects


def fed(objects):
    """An engine that has the objects whole."""
    engine = _native.Engine("muster-system", "snapshot")
    engine.configure(SETTINGS.to_json())
    for kind, path, _, _ in engine.sources():
        root, _, plural = path.rpartition("/")
        items = [
            each
            for each in objects
            if root.split("/", 2)[2] == each["apiVersion"]
            and plural.startswith(each["kind"].lower().removesuffix("y"))
            and len(plural) - len(each["kind"]) <= 2
        ]
        engine.begin_sync(kind)
        engine.sync(kind, orjson.dumps({"metadata": {}, "items": items}))
    return engine


def _is_owner(item):
    return (item["apiVersion"], item["kind"]) in _OWNERS


def _nodes():
    for index in range(40):
        labels = {ZONE: "a", RACK: f"r{index // 8}", CLIQUE: f"c{index // 4}"}
        taints = [{"key": "repair", "effect": "NoSchedule"}] * (index == 38)
        yield made.node(
            f"n{index}", 8, gpu_memory_mib=81920, labels=labels, taints=taints,
            unschedulable=index == 39,
        )  # fmt: skip


def _running():
    def started(pod, message=CANARY, phase="Running"):
        ended = {"terminated": {"exitCode": 0, "message": message, "finishedAt": _EARLIER}}
        pod["spec"] |= {"nodeName": "n0", "initContainers": [{"name": "first"}]}
        conditions = [
            {"type": "PodScheduled", "status": "True", "lastTransitionTime": _EARLIER},
            {"type": "Ready", "status": "False", "message": CANARY},
        ]
        status = {"phase": phase, "startTime": _EARLIER, "conditions": conditions}
        return pod | {
            "status": status | {"initContainerStatuses": [{"name": "first", "state": ended}]}
        }

    holder = made.pod("holder", 1, namespace="muster-system", labels={HOLDER: "true"})
    yield started(holder, "GPU-0a1b\n")
    yield started(made.pod("sharer", fraction=0.5, annotations={SHARE_DEVICES: "GPU-0a1b"}))
    yield started(made.pod("limited", 2, max_runtime="2h", labels={USER: "ada"}))
    yield started(made.pod("foreign", 1, schedulerName="default-scheduler"), f"GPU-{CANARY}")
    yield started(made.pod("done", 4), phase="Succeeded")
    blinded = made.pod("blinded", fraction=0.25)
    blinded["spec"]["containers"][0]["env"].append(
        {"name": "NVIDIA_VISIBLE_DEVICES", "value": CANARY}
    )
    yield blinded
    yield disruption_budget("careful", {USER: "ada"}, minAvailable=1)


def _storage():
    def item(version, kind, name, **body):
        metadata = {"name": name, "namespace": "default"}
        return {"apiVersion": version, "kind": kind, "metadata": metadata, **body}

    traits = {"storageClassName": "local", "accessModes": ["ReadWriteOnce"]}
    csi = {"driver": "disks", "volumeHandle": "h", "volumeAttributes": {"password": CANARY}}
    near = made.node_affinity(HOSTNAME, "In", "n7")["nodeAffinity"].popitem()[1]
    volume = {"capacity": {"storage": "1Gi"}, "csi": csi, "mountOptions": [f"pass={CANARY}"]}
    yield item(
        "storage.k8s.io/v1", "StorageClass", "local", parameters={"key": CANARY},
        provisioner="kubernetes.io/no-provisioner", volumeBindingMode="WaitForFirstConsumer",
    )  # fmt: skip
    yield item(
        "v1", "PersistentVolume", "disk", status={"phase": "Available"},
        spec=traits | volume | {"nodeAffinity": {"required": near}},
    )  # fmt: skip
    size = {"resources": {"requests": {"storage": "1Gi"}}}
    yield item("v1", "PersistentVolumeClaim", "data", spec=traits | size)
    claim = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
    yield made.pod("reader", 1, volumes=[claim])


def _devices():
    config = [{"opaque": {"driver": dra.DRIVER, "parameters": {"licence": CANARY}}}]
    yield made.node("dra")
    yield from dra.pool("dra", [dra.device("gpu-0"), dra.device("gpu-1")])
    yield dra.device_class(config=config)
    yield dra.claim("one", config=config)
    yield made.pod("claimant", claim="one")


def _sweep():
    template = {"spec": made.pod("any", 1)["spec"]}
    crews = {
        "Tuners": {"size": 3, "pod": template, "token": CANARY},
        "Idle": {"size": 500, "pod": template, "vault": {"token": CANARY}},
    }
    metadata = {"name": "sweep", "namespace": "default"}
    yield {
        "apiVersion": "example.com/v1",
        "kind": "Sweep",
        "metadata": metadata,
        "spec": {"crews": crews},
    }
    slot = {"template": template, "owners": [{"labelSelector": {"matchLabels": {"a": "b"}}}]}
    version = "scheduling.koordinator.sh/v1alpha1"
    yield {"apiVersion": version, "kind": "Reservation", "metadata": {"name": "kept"}, "spec": slot}


def _queued(owner):
    """A copy that waits to be admitted, so that the engine reads its templates."""
    queued = copy.deepcopy(owner)
    meta, spec = queued["metadata"], queued["spec"]
    meta |= {"name": f"queued-{meta['name']}", "labels": {QUEUE: "default"}}
    spec |= {"suspend": True, "paused": True, "shutdownAfterJobFinishes": True}
    spec.setdefault("runPolicy", {})["suspend"] = True
    return queued


def _pod_specs(value, template=None):
    """Each with the template that it is in."""
    if isinstance(value, dict):
        if "containers" in value:
            yield value, template
        for inner in value.values():
            yield from _pod_specs(inner, value)
    elif isinstance(value, list):
        for inner in value:
            yield from _pod_specs(inner)


def _pods_of(owner):
    meta = owner["metadata"]
    reference = {key: (owner | meta)[key] for key in ("apiVersion", "kind", "name", "uid")}
    templates = [] if owner["spec"].get("suspend") else list(_pod_specs(owner["spec"]))
    for role, (spec, template) in enumerate(templates):
        for index in range(owner["spec"].get("parallelism") or template.get("replicas", 1)):
            name = f"{meta['name']}-{role}-{index}"
            own = {"name": name, "uid": f"{meta['uid']}-{role}-{index}"}
            own |= {key: meta[key] for key in ("namespace", "creationTimestamp")}
            own["ownerReferences"] = [reference | {"controller": True}]
            metadata = template.get("metadata", {}) | own
            yield copy.deepcopy(
                {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
            )


def _plant(item):
    _plant_in_metadata(item["metadata"])
    for spec, template in list(_pod_specs(item)):
        _plant_in_metadata(template.setdefault("metadata", {}))
        spec["imagePullSecrets"] = [{"name": CANARY}]
        spec.setdefault("volumes", []).extend(
            [
                {"name": "keys", "secret": {"secretName": CANARY}},
                {"name": "bucket", "csi": {"driver": "fuse", "volumeAttributes": {"key": CANARY}}},
            ]
        )
        for container in (*spec["containers"], *spec.get("initContainers", ())):
            secret = {"valueFrom": {"secretKeyRef": {"name": CANARY, "key": CANARY}}}
            container.setdefault("env", []).extend(
                [{"name": "A", "value": CANARY}, {"name": "B"} | secret]
            )
            container |= {"command": [CANARY], "args": [CANARY], "image": CANARY}
            container["livenessProbe"] = {"exec": {"command": [CANARY]}}
            resources = container.setdefault("resources", {})
            asked = resources.get("limits", {}) | resources.get("requests", {})
            resources["requests"] = resources["limits"] = {k: str(v) for k, v in asked.items()}
    if _is_owner(item) or item["kind"] in ("Pod", "Node", "PersistentVolume"):
        for section in ("spec", "status"):
            item.setdefault(section, {}).update(
                entrypoint=CANARY, message=CANARY, sparkConf={"key": CANARY},
                arguments={"parameters": [{"name": "key", "value": CANARY}]},
            )  # fmt: skip


def _plant_in_metadata(meta):
    meta["managedFields"] = [{"manager": CANARY}]
    meta.setdefault("annotations", {}).update(
        {"kubectl.kubernetes.io/last-applied-configuration": CANARY, "example.com/token": CANARY}
    )
