"""What the engine reads of any object's metadata, of pods, and of their templates."""

import re
from typing import Any

import orjson

from muster import _native
from muster.objects import Object
from muster.objects.names import HOLDER
from muster.snapshots.shapes import Shape, fields, merged, pick, whole

_VISIBLE_DEVICES = "NVIDIA_VISIBLE_DEVICES"
_CARD = re.compile(r"\s*GPU-[-\w]+\s*", re.ASCII)
_MEMO, _BOOKING = "muster.sh/suspended", "muster.sh/booking"


def _annotations(given: Any) -> Object:
    if not isinstance(given, dict):
        return {}
    kept = {key: value for key, value in given.items() if _native.reads_annotation(key)}
    for key in kept.keys() & _STORED.keys():
        try:
            kept[key] = orjson.dumps(pick(orjson.loads(kept[key]), _STORED[key])).decode()
        except (orjson.JSONDecodeError, orjson.JSONEncodeError, RecursionError):
            kept[key] = ""
    return kept


def _environment(given: Any) -> list[Object]:
    """Only whether a sharer is told its card. Of two entries with one name, the last counts."""
    entries = [each for each in given if isinstance(each, dict)] if isinstance(given, list) else []
    named = [each for each in entries if each.get("name") == _VISIBLE_DEVICES]
    return [pick(each, _VARIABLE) for each in named[-1:]]


def _volumes(given: Any) -> list[Object]:
    picked = pick(given, VOLUME) if isinstance(given, list) else []
    return [each for each in picked if isinstance(each, dict) and each.keys() - {"name"}]


def _conditions(given: Any) -> list[Object]:
    """Other messages than the scheduler's may quote what a container wrote."""
    return [
        pick(each, _VERDICT if each.get("type") in _SCHEDULERS_CONDITIONS else CONDITION)
        for each in given or ()
    ]


def _card(message: str) -> str:
    return message if _CARD.fullmatch(message) else ""


def _container_status(termination: Shape) -> Shape:
    state = fields(running=fields("startedAt"), terminated=termination)
    return fields("name", state=state, lastState=state, resources=whole, allocatedResources=whole)


METADATA = fields(
    "namespace name uid resourceVersion generation creationTimestamp deletionTimestamp finalizers",
    labels=whole,
    annotations=_annotations,
    ownerReferences=fields("apiVersion kind name uid controller"),
)
CONDITION = fields("type status reason lastTransitionTime")
_SCHEDULERS_CONDITIONS = ("PodScheduled", "DisruptionTarget")
_VERDICT = CONDITION | fields("message")
_VARIABLE = fields("name", valueFrom=fields(fieldRef=fields("fieldPath")))

_SOURCES = (
    "persistentVolumeClaim csi awsElasticBlockStore gcePersistentDisk azureDisk cinder "
    "vsphereVolume portworxVolume iscsi rbd"
)
_DISK = fields(
    "claimName volumeHandle volumeID pdName diskURI volumePath iqn image driver readOnly pool "
    "monitors"
)
VOLUME = fields("name ephemeral", **dict.fromkeys(_SOURCES.split(), _DISK))

_CLAIM = fields("name resourceClaimName resourceClaimTemplateName")
_CONTAINER = fields(
    "name restartPolicy",
    resources=fields(requests=whole, limits=whole),
    ports=fields("containerPort hostPort hostIP protocol"),
    env=_environment,
)
_SPEC = fields(
    "schedulerName nodeName runtimeClassName priority priorityClassName preemptionPolicy "
    "activeDeadlineSeconds terminationGracePeriodSeconds hostNetwork",
    schedulingGates=fields("name"),
    containers=_CONTAINER,
    initContainers=_CONTAINER,
    resources=fields(requests=whole, limits=whole),
    overhead=whole,
    nodeSelector=whole,
    affinity=whole,
    tolerations=whole,
    topologySpreadConstraints=whole,
    volumes=_volumes,
    resourceClaims=_CLAIM,
    schedulingGroup=whole,
    workloadRef=whole,
)
TEMPLATE = fields(metadata=METADATA, spec=_SPEC)

_END = fields("exitCode finishedAt")
_STATUS = fields(
    "phase qosClass startTime nominatedNodeName",
    conditions=_conditions,
    containerStatuses=_container_status(_END),
    initContainerStatuses=_container_status(_END),
    resourceClaimStatuses=_CLAIM,
)
_POD = TEMPLATE | fields(status=_STATUS)
_HOLDER = merged(
    _POD, fields(status=fields(initContainerStatuses=_container_status(fields(message=_card))))
)

_GRANT = fields(
    "id fellows since gangStart queue protected parallelism checks",
    roles=whole,
    provisioning=fields("className"),
)
_STORED: dict[str, Shape] = {
    _MEMO: fields("version pool since", parts=whole, pods=TEMPLATE),
    _BOOKING: fields("version uid pool serial phase retries notBefore expired", grant=_GRANT),
}
"""The annotations in which Muster keeps JSON."""


def pod(given: Object) -> Any:
    return pick(given, _HOLDER if HOLDER in (given["metadata"].get("labels") or ()) else _POD)
