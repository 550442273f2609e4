"""Reads the Nodes, Queues, PriorityClasses and settings that a replay takes from manifests.

No API server stands in the way here, so this refuses what one would.
"""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, AliasPath, BaseModel, Field, ValidationError

from muster.config import (
    Duration,
    PositiveDuration,
    Section,
    Settings,
    SettingsError,
    parse_settings,
)
from muster.config.pool import LABEL as POOL
from muster.inputs import InputError, limits
from muster.inputs.files import origin_of
from muster.inputs.manifest_paths import objects_at
from muster.objects import Object, manifests, quantities
from muster.objects.amounts import quantity
from muster.objects.names import GPU
from muster.simulator.packing import gpus_on
from muster.simulator.replay.queue_tree import queue_name

_KINDS = ("Node", "Queue", "PriorityClass", "ConfigMap")
M = TypeVar("M", bound=BaseModel)


def _from_zero(text: str) -> str:
    if quantities.quantity(text) is None:
        raise ValueError(f"{text[:80]!r} is not a quantity from 0 up")
    return text.strip()


_Quantity = Annotated[str, AfterValidator(_from_zero)]
_Int32 = Annotated[int, Field(ge=-(2**31), lt=2**31)]


class _Terms(Section):
    guarantee: dict[str, _Quantity] | None = None
    limit: dict[str, _Quantity] | None = None
    lending_limit: dict[str, _Quantity] | None = None


class _QueueSpec(_Terms):
    parent: str | None = None
    weight: _Quantity | None = None
    priority: _Int32 | None = None
    order: Literal["FirstFit", "StrictFIFO"] | None = None
    share_between: Literal["None", "Namespaces", "Users"] | None = None
    min_runtime: Duration | None = None
    default_runtime: PositiveDuration | None = None
    max_runtime: PositiveDuration | None = None
    state: Literal["Open", "Hold", "Drain"] | None = None
    flavors: dict[str, _Terms] | None = None
    flavor_order: list[str] | None = None
    namespaces: list[str] | None = Field(None, exclude=True)
    """A trace has no namespaces, so every queue admits its jobs."""


class _Named(BaseModel):
    name: str = Field(validation_alias=AliasPath("metadata", "name"), pattern=r"^[^\s/?]+$")


class _Node(_Named):
    labels: dict[str, str | None] | None = Field(
        None, validation_alias=AliasPath("metadata", "labels")
    )
    room: dict[str, _Quantity] = Field(validation_alias=AliasPath("status", "allocatable"))


class _PriorityClass(_Named):
    value: _Int32
    policy: Literal["Never", "PreemptLowerPriority"] = Field(
        "PreemptLowerPriority", validation_alias="preemptionPolicy"
    )


class _ConfigMap(BaseModel):
    text: str | None = Field(validation_alias=AliasPath("data", "config.yaml"))


@dataclass
class Declared:
    """Objects by name. One that is declared again replaces the first, as with `kubectl apply`."""

    nodes: dict[str, Object] = field(default_factory=dict)
    queues: dict[str, Object] = field(default_factory=dict)
    """Their specs."""
    priority_classes: dict[str, Object] = field(default_factory=dict)
    """What each adds to the spec of a pod."""
    settings: Settings | None = None
    ignored: Counter[str] = field(default_factory=Counter)
    """Other objects, by kind."""
    remarks: list[str] = field(default_factory=list)
    """On the files of a folder that were passed over."""


def read_manifests(paths: Sequence[Path]) -> Declared:
    declared = Declared()
    for path in paths:
        items = list(objects_at(path, declared.remarks, typed=False))
        if not items:
            raise InputError(f"{origin_of(path)}: there is no Kubernetes object in it")
        for place, item in items:
            _take(declared, item, place)
        limits.NODES.check(len(declared.nodes), origin_of(path))
        limits.GPUS.check(gpus_on(list(declared.nodes.values())), origin_of(path))
    return declared


def queue_spec(given: object, place: str) -> Object:
    spec = _checked(_QueueSpec, given or {}, place)
    return spec.model_dump(by_alias=True, exclude_none=True)


def _take(declared: Declared, item: Object, place: str) -> None:
    kind = item["kind"]
    name = _checked(_Named, item, f"{place}: {kind}").name
    place = f"{place}: {kind} {name}"
    match kind:
        case "Node":
            declared.nodes[name] = _node(_checked(_Node, item, place), place)
        case "Queue" if str(item.get("apiVersion")).startswith("muster.sh/"):
            if name != queue_name(name):
                raise InputError(f"{place}: no Queue can have that name; write {queue_name(name)}")
            declared.queues[name] = queue_spec(item.get("spec"), f"{place}: spec")
        case "Queue":
            raise InputError(
                f"{place}: only Muster's are read; write apiVersion: muster.sh/v1alpha1"
            )
        case "PriorityClass":
            each = _checked(_PriorityClass, item, place)
            declared.priority_classes[name] = {
                "priority": each.value,
                "preemptionPolicy": each.policy,
            }
        case "ConfigMap" if name == "muster":
            try:
                declared.settings = parse_settings(_checked(_ConfigMap, item, place).text or "")
            except SettingsError as error:
                raise InputError(f"{place}: {error}") from error
        case _:
            for meant in _KINDS:
                if meant != kind and _loosely(meant) == _loosely(kind):
                    raise InputError(f"{place}: there is no such kind; did you mean {meant}?")
            declared.ignored[kind] += 1


def _loosely(kind: str) -> str:
    return unicodedata.normalize("NFKC", kind).lower().strip(" .").rstrip("es")


def _node(node: _Node, place: str) -> Object:
    """Taints, cordons and conditions are of today, not of the time that the trace covers."""
    gpus = quantity(node.room.get(GPU, 0))
    if gpus.denominator != 1:
        raise InputError(f"{place}: {GPU} counts whole cards")
    limits.NODE_GPUS.check(gpus.numerator, place)
    labels = {key: value or "" for key, value in (node.labels or {}).items()}
    # A replay is of one Muster, which has all the nodes that it is given.
    labels.pop(POOL, None)
    made = manifests.node(node.name, labels=labels)
    room = {"pods": made["status"]["allocatable"]["pods"], **node.room}
    made["status"] |= {"capacity": room, "allocatable": room}
    return made


def _checked(model: type[M], given: object, place: str) -> M:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        path = ".".join(map(str, filter(None, (*first["loc"], first.get("ctx", {}).get("key")))))
        complaint = first["msg"].removeprefix("Value error, ")
        if isinstance(first["input"], str) and first["type"] != "value_error":
            complaint = f"cannot use {first['input'][:80]!r}: {complaint}"
        raise InputError(": ".join(filter(None, (place, path, complaint)))) from None
