"""A random cluster: nodes, the pods that run on them, and their storage."""

from bench.differential import storage
from bench.differential.dice import (
    HOST,
    NAMESPACE_LABELS,
    NAMESPACES,
    NODE_LABELS,
    POD_LABELS,
    REQUIRED,
    VERSION,
    VERSIONS,
    ZONE,
    Dice,
)
from muster.objects import Object, Objects, manifests, pods
from muster.sandbox.device_manifests import ADMIN_ACCESS

CPUS_A_NODE = 8
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
CORDONED = "node.kubernetes.io/unschedulable"
NOT_READY = "node.kubernetes.io/not-ready"
TAINTS = {"example.com/dedicated": ("gpu", "batch"), "example.com/repair": ("", "soon")}
EFFECTS = ("NoSchedule", "NoExecute", "PreferNoSchedule")


def pin_to(node: str) -> dict[str, int]:
    """A resource that only this node has. Unlike a selector, it changes nothing for spread."""
    return {f"example.com/only-{node}": 1}


def host_port(dice: Dice) -> Object:
    port = dice.choice((80, 80, 443))
    return {
        "containerPort": port,
        "hostPort": port,
        "protocol": dice.weighted({"TCP": 4, "UDP": 1}),
        **dice.perhaps(0.5, hostIP=dice.choice(("0.0.0.0", "127.0.0.1", "127.0.0.2"))),
    }


class Cluster:
    def __init__(self, seed: int) -> None:
        self.seed = seed
        dice = self._dice = Dice(seed)
        self.namespaces = [
            manifests.namespace(name, dice.labels(NAMESPACE_LABELS, 0.8) | {ADMIN_ACCESS: "true"})
            for name in NAMESPACES
        ]
        self.storage = [
            storage.manifest("CSIDriver", storage.COUNTING_DRIVER, spec={"storageCapacity": True}),
            storage.manifest("CSIDriver", storage.LIMITED_DRIVER, spec={"storageCapacity": False}),
        ]
        self.nodes = [self._node(f"node-{index}") for index in range(dice.randint(6, 12))]
        cordoned, unready = dice.sample(self.nodes, 2)
        # The taints are those that the node lifecycle controller adds.
        cordoned["spec"]["unschedulable"] = True
        cordoned["spec"]["taints"].append({"key": CORDONED, "effect": "NoSchedule"})
        unready["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
        unready["spec"]["taints"] += [{"key": NOT_READY, "effect": each} for each in EFFECTS[:2]]
        self.pods: Objects = []
        for node in self.nodes:
            name = node["metadata"]["name"]
            for index in range(dice.randint(1, 6)):
                self.pods.append(self._resident(f"{name}-pod-{index}", name))
            self._add_drivers(name)

    def residents(self, node: Object) -> Objects:
        return [pod for pod in self.pods if pods.node_of(pod) == node["metadata"]["name"]]

    def claims(self, namespace: str, mode: str) -> list[str]:
        return [
            item["metadata"]["name"]
            for item in self.storage
            if item["metadata"].get("namespace") == namespace
            and item["spec"]["accessModes"] == [mode]
        ]

    def _node(self, name: str) -> Object:
        dice = self._dice
        labels = dice.labels(NODE_LABELS, 0.85)
        if ZONE in labels and dice.chance(0.3):
            labels[BETA_ZONE] = labels[ZONE]
        taints = [
            {"key": key, "value": dice.choice(values), "effect": dice.choice(EFFECTS)}
            for key, values in TAINTS.items()
            if dice.chance(0.25)
        ]
        return manifests.node(
            name, cpu=CPUS_A_NODE, resources=pin_to(name), labels=labels, taints=taints
        )

    def _resident(self, name: str, node: str) -> Object:
        dice = self._dice
        namespace = dice.namespace()
        pod = manifests.pod(
            name,
            cpu=dice.choice(("500m", 1)),
            namespace=namespace,
            labels=dice.labels({**POD_LABELS, VERSION: VERSIONS}, 0.85),
            nodeName=node,
            schedulerName=dice.choice(("muster", "default-scheduler")),
            affinity=self._affinity(),
            volumes=self._volumes(name, namespace, node),
            terminationGracePeriodSeconds=3600,
        )
        pod["spec"]["containers"][0] |= dice.perhaps(0.4, ports=[host_port(dice)])
        pod["metadata"] |= dice.perhaps(0.15, deletionTimestamp=storage.LONG_AGO)
        if "deletionTimestamp" not in pod["metadata"]:
            pod |= dice.perhaps(0.08, status={"phase": dice.choice(("Succeeded", "Failed"))})
        if "status" in pod:
            # This leaves out the one known difference: if a probe mounts a volume that is attached
            # but that no pod uses, kube-scheduler counts it twice, and Muster once.
            own = storage.attachment(name, name, storage.LIMITED_DRIVER, node)
            self.storage = [item for item in self.storage if item != own]
        return pod

    def _affinity(self) -> Object:
        dice = self._dice
        repelling = dice.pod_term()
        # Wide terms on many pods would keep nearly every probe off nearly every node.
        if dice.chance(0.85):
            repelling["labelSelector"] = {"matchLabels": {"role": dice.choice(POD_LABELS["role"])}}
        else:
            repelling["topologyKey"] = HOST
        return {
            **dice.perhaps(0.3, podAntiAffinity={REQUIRED: [repelling]}),
            **dice.perhaps(0.2, podAffinity={REQUIRED: [dice.pod_term()]}),
        }

    def _volumes(self, pod: str, namespace: str, node: str) -> Objects:
        dice = self._dice
        volumes = []
        if (shared := self.claims(namespace, "ReadWriteMany")) and dice.chance(0.15):
            volumes.append(storage.mount("shared", dice.choice(shared[-3:])))
        if dice.chance(0.4):
            mode = dice.weighted({"ReadWriteMany": 2, "ReadWriteOncePod": 1})
            source = storage.csi(pod, storage.LIMITED_DRIVER)
            self.storage += storage.bound_pair(pod, namespace, source, mode)
            volumes.append(storage.mount("own", pod))
            if dice.chance(0.5):
                self.storage.append(storage.attachment(pod, pod, storage.LIMITED_DRIVER, node))
        if dice.chance(0.5):
            kind = dice.choice((*storage.MIGRATED_DISKS, *storage.EXCLUSIVE_DISKS))
            volumes.append({"name": "inline", **storage.disk(dice, kind, f"{node}-disk")})
        return volumes

    def _add_drivers(self, node: str) -> None:
        dice = self._dice
        for index in range(dice.randint(0, 2)):
            name = f"{node}-leftover-{index}"
            self.storage += [
                storage.volume(name, storage.csi(name, storage.LEFTOVER_DRIVER)),
                storage.attachment(name, name, storage.LEFTOVER_DRIVER, node),
            ]
        limits = {
            storage.LIMITED_DRIVER: dice.randint(1, 4),
            storage.LEFTOVER_DRIVER: dice.randint(1, 2),
            **{driver: dice.randint(0, 2) for driver in storage.MIGRATED_DISKS.values()},
        }
        drivers = [
            {"name": driver, "nodeID": node, **dice.perhaps(0.9, allocatable={"count": limit})}
            for driver, limit in limits.items()
        ]
        if dice.chance(0.9):
            self.storage.append(storage.manifest("CSINode", node, spec={"drivers": drivers}))
