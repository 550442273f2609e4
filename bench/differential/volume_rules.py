"""Rules of storage.

Placing a pod writes to its unbound claims or to their volumes, so those belong to one probe, as
does their class. Bound claims can be shared with the running pods.
"""

from bench.differential import storage
from bench.differential.cluster import BETA_ZONE
from bench.differential.dice import NODE_LABELS, POOL, RACK, ZONE, Dice
from bench.differential.rule import Rule, Setting
from muster.objects import Object, Objects

_CLAIM = "PersistentVolumeClaim"
_SIZES = (5, 10, 20)
_MEDIA = {"medium": ("ssd", "disk")}


def _using(*objects: Object, also: Objects | None = None) -> Object:
    """A part that brings these objects and mounts the claims among them."""
    mounts = [storage.mount(each["metadata"]["name"]) for each in objects if each["kind"] == _CLAIM]
    return {"objects": list(objects), "spec": {"volumes": mounts + (also or [])}}


def _bound_with_affinity(dice: Dice, at: Setting) -> Object:
    reach = {"required": dice.node_selector()}
    pair = storage.bound_pair(at.own, at.namespace, storage.csi(at.own), nodeAffinity=reach)
    return _using(*pair)


def _bound_with_zone(dice: Dice, at: Setting) -> Object:
    claim, volume = storage.bound_pair(at.own, at.namespace, storage.csi(at.own))
    key = dice.weighted({ZONE: 3, BETA_ZONE: 3, "topology.kubernetes.io/region": 1})
    volume["metadata"]["labels"] = {key: "__".join(dice.some(NODE_LABELS[ZONE]))}
    return _using(claim, volume)


def _free_volumes(dice: Dice, at: Setting) -> Object:
    def claim(name: str) -> Object:
        return storage.claim(
            name,
            at.namespace,
            dice.choice(_SIZES[:2]),
            storageClassName=at.own,
            **dice.perhaps(0.2, selector=dice.selector(_MEDIA)),
        )

    def volume(name: str) -> Object:
        wanted_by = dice.choice((f"{at.own}-0", "another"))
        item = storage.volume(
            name,
            storage.csi(name),
            dice.choice(_SIZES),
            storageClassName=at.own,
            **dice.perhaps(0.3, nodeAffinity={"required": dice.node_selector()}),
            **dice.perhaps(0.1, accessModes=["ReadWriteOnce"]),
            **dice.perhaps(0.1, volumeMode="Block"),
            **dice.perhaps(0.1, volumeAttributesClassName="fast"),
            **dice.perhaps(0.15, claimRef={"namespace": at.namespace, "name": wanted_by}),
        )
        item["metadata"]["labels"] = dice.labels(_MEDIA, 0.8)
        item["metadata"] |= dice.perhaps(0.05, deletionTimestamp=storage.LONG_AGO)
        return item | {"status": {"phase": dice.weighted({"Available": 12, "Released": 1})}}

    claims = dice.weighted({1: 3, 2: 1})
    return _using(
        storage.storage_class(at.own, "kubernetes.io/no-provisioner"),
        *(claim(f"{at.own}-{index}") for index in range(claims)),
        *(volume(f"{at.own}-{index}") for index in range(claims + dice.randint(0, 2))),
    )


def _allowed_topologies(dice: Dice, at: Setting) -> Object:
    def term(*keys: str) -> Object:
        wanted = [{"key": key, "values": dice.some(NODE_LABELS[key])} for key in keys]
        return {"matchLabelExpressions": wanted}

    terms = dice.some([term(ZONE), term(POOL), term(ZONE, RACK)])
    return _using(
        storage.storage_class(at.own, allowedTopologies=terms),
        storage.claim(at.own, at.namespace, storageClassName=at.own),
    )


def _capacity(dice: Dice, at: Setting) -> Object:
    def report(name: str) -> Object:
        free = dice.choice(_SIZES)
        reach = {} if dice.chance(0.3) else dice.selector(NODE_LABELS)
        return storage.manifest(
            "CSIStorageCapacity",
            name,
            {"namespace": dice.namespace()},
            storageClassName=at.own,
            **dice.perhaps(0.9, nodeTopology=reach),
            **dice.perhaps(0.9, capacity=f"{free}Gi"),
            **dice.perhaps(0.3, maximumVolumeSize=f"{min(free, dice.choice(_SIZES))}Gi"),
        )

    driver = dice.weighted({storage.COUNTING_DRIVER: 6, storage.LIMITED_DRIVER: 1})
    return _using(
        storage.storage_class(at.own, driver),
        storage.claim(at.own, at.namespace, dice.choice(_SIZES[:2]), storageClassName=at.own),
        *(report(f"{at.own}-{index}") for index in range(dice.randint(1, 2))),
    )


def _promised_elsewhere(dice: Dice, at: Setting) -> Object:
    """On the claim's own node a scheduler would only wait, which shows no verdict."""
    other = dice.choice([node for node in at.cluster.nodes if node is not at.node])
    claim = storage.claim(at.own, at.namespace, storageClassName=at.own)
    selected = {"volume.kubernetes.io/selected-node": other["metadata"]["name"]}
    claim["metadata"]["annotations"] = selected
    return _using(storage.storage_class(at.own), claim)


def _unusable_claim(dice: Dice, at: Setting) -> Object:
    claim, volume = storage.bound_pair(at.own, at.namespace, storage.csi(at.own))
    unbound = storage.claim(at.own, at.namespace, storageClassName=at.own)
    half_bound = storage.claim(at.own, at.namespace, storageClassName=at.own, volumeName=at.own)
    going = claim | {"metadata": claim["metadata"] | {"deletionTimestamp": storage.LONG_AGO}}
    faults: list[Objects] = [
        [],
        [claim],
        [claim | {"status": {"phase": "Lost"}}, volume],
        [going, volume],
        [unbound],
        [unbound, storage.storage_class(at.own, volumeBindingMode="Immediate")],
        [half_bound, volume, storage.storage_class(at.own)],
        [storage.claim(at.own, at.namespace)],
    ]
    return {"objects": dice.choice(faults), "spec": {"volumes": [storage.mount(at.own)]}}


def _single_pod_claim(dice: Dice, at: Setting) -> Object:
    mode = "ReadWriteOncePod"
    if (taken := at.cluster.claims(at.namespace, mode)) and dice.chance(0.7):
        return _using(also=[storage.mount(at.own, dice.choice(taken))])
    return _using(*storage.bound_pair(at.own, at.namespace, storage.csi(at.own), mode))


def _ephemeral(dice: Dice, at: Setting) -> Object:
    name = f"{at.pod}-{at.own}"
    unbound = [
        storage.claim(name, at.namespace, storageClassName=name),
        storage.storage_class(name),
    ]
    reach = dice.perhaps(0.5, nodeAffinity={"required": dice.node_selector()})
    bound = storage.bound_pair(name, at.namespace, storage.csi(name), **reach)
    objects = dice.choice((unbound, bound))
    owner = {"apiVersion": "v1", "kind": "Pod", "name": at.pod, "controller": True}
    # The stage fills in a missing UID. Another is that of an earlier pod of the same name.
    owners = [owner | dice.perhaps(0.15, uid="00000000-0000-0000-0000-000000000000")]
    objects[0]["metadata"] |= dice.perhaps(0.9, ownerReferences=owners)
    template = {"spec": unbound[0]["spec"]}
    volume = {"name": at.own, "ephemeral": {"volumeClaimTemplate": template}}
    return {"objects": objects if dice.chance(0.9) else [], "spec": {"volumes": [volume]}}


def _attach_limit(dice: Dice, at: Setting) -> Object:
    objects: Objects = []
    for name in (f"{at.own}-{index}" for index in range(dice.randint(1, 2))):
        bound = storage.bound_pair(name, at.namespace, storage.csi(name, storage.LIMITED_DRIVER))
        unbound = [
            storage.claim(name, at.namespace, storageClassName=name),
            storage.storage_class(name, storage.LIMITED_DRIVER),
        ]
        objects += dice.choice((bound, unbound))
    shared = at.cluster.claims(at.namespace, "ReadWriteMany")
    nearby = [name for name in shared if name.startswith(f"{at.node['metadata']['name']}-")]
    also = [storage.mount(at.own, name) for name in dice.some(nearby or shared, 1)]
    return _using(*objects, also=also if dice.chance(0.6) else None)


def _leftover_attachments(_: Dice, at: Setting) -> Object:
    source = storage.csi(at.own, storage.LEFTOVER_DRIVER)
    return _using(*storage.bound_pair(at.own, at.namespace, source))


def _migrated_disk(dice: Dice, at: Setting) -> Object:
    kind, claimed = dice.choice(list(storage.MIGRATED_DISKS)), f"{at.own}-claimed"
    inline = [{"name": at.own, **storage.disk(dice, kind, at.own)}]
    pair = storage.bound_pair(claimed, at.namespace, storage.disk(dice, kind, claimed))
    return dice.choice((_using(also=inline), _using(*pair), _using(*pair, also=inline)))


def _disk_in_use(dice: Dice, at: Setting) -> Object:
    volumes = [each for pod in at.cluster.residents(at.node) for each in pod["spec"]["volumes"]]
    there = [kind for kind in storage.EXCLUSIVE_DISKS if any(kind in each for each in volumes)]
    kind = dice.choice(there or ("iscsi", "rbd"))
    source = storage.disk(dice, kind, f"{at.node['metadata']['name']}-disk")
    return _using(also=[{"name": at.own, **source}])


RULES = (
    Rule("bound volume: node affinity", _bound_with_affinity, "nodeAffinity"),
    Rule("bound volume: zone labels", _bound_with_zone, "labels"),
    Rule("free volumes", _free_volumes, "status"),
    Rule("allowedTopologies", _allowed_topologies, "allowedTopologies"),
    Rule("storage capacity", _capacity, "nodeTopology"),
    Rule("claim with a selected node", _promised_elsewhere, "annotations"),
    Rule("unusable claim", _unusable_claim, "volumes"),
    Rule("ReadWriteOncePod", _single_pod_claim, "volumes"),
    Rule("ephemeral claim", _ephemeral, "ownerReferences"),
    Rule("attach limit", _attach_limit, "volumes"),
    Rule("attach limit: VolumeAttachments", _leftover_attachments, "volumes"),
    Rule("attach limit: in-tree disks", _migrated_disk, "volumes"),
    Rule("inline disk in use", _disk_in_use, "volumes"),
)
