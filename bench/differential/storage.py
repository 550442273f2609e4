"""Manifests of storage, in the states that controllers and drivers would have left them in."""

from typing import Any

from bench.differential.dice import Dice
from muster.objects import Object, Objects

UNLIMITED_DRIVER = "files.example.com"
LIMITED_DRIVER = "disks.example.com"
LEFTOVER_DRIVER = "tapes.example.com"
"""No running pod uses it, so only VolumeAttachments count against its limit."""
COUNTING_DRIVER = "pools.example.com"
"""The one that reports its capacity."""
MIGRATED_DISKS = {
    "gcePersistentDisk": "pd.csi.storage.gke.io",
    "awsElasticBlockStore": "ebs.csi.aws.com",
    "azureDisk": "disk.csi.azure.com",
    "cinder": "cinder.csi.openstack.org",
}
EXCLUSIVE_DISKS = ("gcePersistentDisk", "awsElasticBlockStore", "iscsi", "rbd")
"""Inline disks that two pods on one node may not both write to."""

LONG_AGO = "2020-01-01T00:00:00Z"
"""As a `deletionTimestamp`, asks the stage to delete the object and leave it terminating."""


def manifest(kind: str, name: str, metadata: Object | None = None, **fields: Any) -> Object:
    version = "v1" if kind.startswith("PersistentVolume") else "storage.k8s.io/v1"
    metadata = {"name": name, **(metadata or {})}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}


def storage_class(name: str, provisioner: str = UNLIMITED_DRIVER, **fields: Any) -> Object:
    fields = {"volumeBindingMode": "WaitForFirstConsumer", **fields}
    return manifest("StorageClass", name, provisioner=provisioner, **fields)


def volume(name: str, source: Object, gibibytes: int = 10, **spec: Any) -> Object:
    spec = {"capacity": {"storage": f"{gibibytes}Gi"}, "accessModes": ["ReadWriteMany"], **spec}
    return manifest("PersistentVolume", name, spec=source | spec)


def claim(name: str, namespace: str, gibibytes: int = 10, **spec: Any) -> Object:
    resources = {"requests": {"storage": f"{gibibytes}Gi"}}
    spec = {"resources": resources, "accessModes": ["ReadWriteMany"], **spec}
    return manifest("PersistentVolumeClaim", name, {"namespace": namespace}, spec=spec)


def bound_pair(
    name: str, namespace: str, source: Object, mode: str = "ReadWriteMany", **spec: Any
) -> Objects:
    """A claim and its volume, in that order. `spec` is the volume's."""
    user = claim(name, namespace, accessModes=[mode], volumeName=name)
    user["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    reference = {"namespace": namespace, "name": name}
    return [user, volume(name, source, accessModes=[mode], claimRef=reference, **spec)]


def csi(name: str, driver: str = UNLIMITED_DRIVER) -> Object:
    return {"csi": {"driver": driver, "volumeHandle": name}}


def disk(dice: Dice, kind: str, name: str) -> Object:
    """The source of an in-tree disk, for a pod or a volume."""
    fields: dict[str, Object] = {
        "gcePersistentDisk": {"pdName": name},
        "awsElasticBlockStore": {"volumeID": f"vol-{name}"},
        "azureDisk": {"diskName": name, "diskURI": f"/subscriptions/s/{name}", "kind": "Managed"},
        "cinder": {"volumeID": name},
        "iscsi": {"iqn": f"iqn.2020-01.com.example:{name}", "targetPortal": "example.com"},
        "rbd": {"image": name, "monitors": dice.some(("a.example.com", "b.example.com"))},
    }
    return {kind: fields[kind] | {"readOnly": dice.chance(0.6)}}


def attachment(name: str, volume_name: str, driver: str, node: str) -> Object:
    spec = {"attacher": driver, "nodeName": node, "source": {"persistentVolumeName": volume_name}}
    return manifest("VolumeAttachment", name, spec=spec)


def mount(name: str, claim_name: str | None = None) -> Object:
    """An entry of a pod's `volumes`."""
    return {"name": name, "persistentVolumeClaim": {"claimName": claim_name or name}}
