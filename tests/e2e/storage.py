"""Storage objects, and a stand-in for a CSI provisioner that acts only when a test tells it to."""

from muster.objects import pods as facts
from muster.objects.names import HOSTNAME

DRIVER = "disks.example.com"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
CLAIM = "PersistentVolumeClaim"


def storage_class(name, provisioner=DRIVER):
    return {
        "kind": "StorageClass",
        "metadata": {"name": name},
        "provisioner": provisioner,
        "volumeBindingMode": "WaitForFirstConsumer",
    }


def claim_spec(class_name, size="1Gi", mode="ReadWriteOnce"):
    resources = {"requests": {"storage": size}}
    return {"storageClassName": class_name, "accessModes": [mode], "resources": resources}


def claim(name, *arguments, **options):
    return {"kind": CLAIM, "metadata": {"name": name}, "spec": claim_spec(*arguments, **options)}


def volume(name, class_name, node, size="1Gi", mode="ReadWriteOnce"):
    """A volume that only one node can reach."""
    term = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [node]}]}
    spec = {
        "storageClassName": class_name,
        "accessModes": [mode],
        "capacity": {"storage": size},
        "csi": {"driver": DRIVER, "volumeHandle": name},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    return {"kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}


def mounting(claim_name):
    return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim_name}}]}


class Provisioner:
    def __init__(self, cluster):
        self._cluster, self._api = cluster, cluster.api

    def asked(self, name):
        """Wait for the node that the claim is to be provisioned on."""

        def selected():
            found = self._api.find(CLAIM, name)
            return found and facts.annotations(found).get(SELECTED_NODE)

        return self._cluster.until(selected, f"a node to be selected for claim {name}")

    def provide(self, name):
        """Make the claim's volume, wait for Kubernetes to bind the two, and return the node."""
        node, found = self.asked(name), self._api.get(CLAIM, name)
        made = volume(f"for-{name}", found["spec"]["storageClassName"], node)
        reference = {key: found["metadata"][key] for key in ("namespace", "name", "uid")}
        made["spec"]["claimRef"] = reference
        self._cluster.add(made)
        self._cluster.eventually(lambda: self._api.get(CLAIM, name)["status"]["phase"], "Bound")
        return node

    def give_back(self, name):
        """Ask for another node, as a provisioner does that has no space. Return the first."""
        node = self.asked(name)
        self._api.patch(CLAIM, name, {"metadata": {"annotations": {SELECTED_NODE: None}}})
        return node
