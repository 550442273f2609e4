"""Keeps of each kind what the engine reads. A field that is not named here is not saved.

So a field that `rust/kube` begins to read must be added here too.
"""

from muster.config import Settings
from muster.objects import Object
from muster.snapshots.owner_shapes import owner_kinds, owner_shape
from muster.snapshots.pod_shapes import CONDITION, METADATA, TEMPLATE, VOLUME, pod
from muster.snapshots.shapes import Shape, fields, pick, whole

_TRAITS = fields("storageClassName accessModes volumeMode volumeAttributesClassName")
_RESULT = fields("request driver pool device adminAccess shareID", consumedCapacity=whole)
_BY_PLURAL: dict[str, dict[str, Shape]] = {
    "nodes": fields(
        spec=fields("unschedulable", taints=fields("key value effect")),
        status=fields(allocatable=whole, conditions=fields("type status")),
    ),
    "namespaces": {},
    "priorityclasses": fields("value preemptionPolicy globalDefault"),
    "poddisruptionbudgets": fields(
        spec=fields(selector=whole), status=fields("disruptionsAllowed observedGeneration")
    ),
    "persistentvolumeclaims": fields(
        spec=_TRAITS | fields("volumeName", resources=whole, selector=whole), status=fields("phase")
    ),
    "persistentvolumes": fields(
        spec=_TRAITS
        | VOLUME
        | fields(capacity=whole, claimRef=fields("namespace name uid"), nodeAffinity=whole),
        status=fields("phase"),
    ),
    "storageclasses": fields("provisioner volumeBindingMode", allowedTopologies=whole),
    "csinodes": fields(spec=fields(drivers=fields("name", allocatable=fields("count")))),
    "csidrivers": fields(spec=fields("storageCapacity")),
    "csistoragecapacities": fields(
        "storageClassName capacity maximumVolumeSize", nodeTopology=whole
    ),
    "volumeattachments": fields(spec=fields("nodeName", source=fields("persistentVolumeName"))),
    "noderesourcetopologies": fields(
        "topologyPolicies",
        attributes=fields("name value"),
        zones=fields("name type", resources=fields("name capacity allocatable available")),
    ),
    "deviceclasses": fields(spec=fields("extendedResourceName", selectors=whole)),
    "resourceslices": fields(spec=whole),
    "resourceclaims": fields(
        spec=fields(devices=fields(requests=whole, constraints=whole)),
        status=fields(
            allocation=fields(devices=fields(results=_RESULT), nodeSelector=whole),
            reservedFor=fields("apiGroup resource name uid"),
        ),
    ),
    "devicetaintrules": fields(spec=whole),
    "provisioningrequests": fields(status=fields(conditions=CONDITION | fields("message"))),
}
_PROVISIONING = fields(provisioning=fields("className"))


def _without_template(spec: Object) -> Object:
    """Koordinator's Reservation holds a pod's."""
    if isinstance(spec, dict) and "template" in spec:
        return spec | {"template": pick(spec["template"], TEMPLATE)}
    return spec


_SCHEDULERS_OWN = fields("value", spec=_without_template, status=whole)
"""Muster's kinds and other schedulers'. The engine tells of every field that it does not know."""


def shapes(settings: Settings, sources: list[tuple[str, str, bool, bool]]) -> dict[str, Shape]:
    """By the path of each source's collection."""
    table = owner_kinds(settings)
    owners = {f"/apis/{row.api_version}/{row.plural}": owner_shape(row, table) for row in table}

    def shape(path: str, is_foreign: bool) -> Shape:
        plural = path.rpartition("/")[2]
        if path in owners:
            return owners[path]
        if plural == "pods":
            return pod
        is_schedulers = plural not in _BY_PLURAL and (is_foreign or "/muster.sh/" in path)
        body = _SCHEDULERS_OWN if is_schedulers else _BY_PLURAL[plural]
        return fields(metadata=METADATA) | body

    return {path: shape(path, is_foreign) for _, path, _, is_foreign in sources}


def scrubbed_settings(settings: Settings) -> Object:
    """Those that differ from the defaults, without the free text that an autoscaler is handed."""
    given = settings.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    for section in (given.get("admission", {}), *given.get("flavors", {}).values()):
        section |= pick(section, _PROVISIONING)
    return given
