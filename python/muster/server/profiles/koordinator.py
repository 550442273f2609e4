"""Reads a ClusterColocationProfile."""

# Pydantic copies a mutable default, and Ruff cannot see that a Section is one of its models.
# ruff: noqa: RUF012

import json
import re
from dataclasses import replace
from typing import Any, Literal

from pydantic import ValidationError, field_validator

from muster.config import Section, qos
from muster.config.parsing import problem_of
from muster.config.profiles import Selector
from muster.config.values import LabelKey, LabelValue, ObjectName
from muster.objects import Object
from muster.server.profiles.profile import Edit, Profile, placing
from muster.server.profiles.strategic_merge import check_patch

API_VERSION = "config.koordinator.sh/v1alpha1"
KIND = "ClusterColocationProfile"
PATH = f"/apis/{API_VERSION}/clustercolocationprofiles"

_KEEP_RESOURCES = "config.koordinator.sh/skip-update-resources"
_CONTROLLED = "config.koordinator.sh/controller-managed"


class _Spec(Section):
    namespace_selector: Selector = Selector()
    selector: Selector = Selector()
    probability: int = 100
    qos_class: Literal["LSE", "LSR", "LS", "BE", "SYSTEM"] | None = None
    priority_class_name: ObjectName | None = None
    koordinator_priority: int | None = None
    scheduler_name: ObjectName | None = None
    labels: dict[LabelKey, LabelValue] = {}
    annotations: dict[LabelKey, str] = {}
    label_keys_mapping: dict[LabelKey, LabelKey] = {}
    annotation_keys_mapping: dict[LabelKey, LabelKey] = {}
    label_suffixes: dict[LabelKey, str] = {}
    patch: dict[str, Any] = {}

    @field_validator("probability", mode="before")
    @classmethod
    def _percent(cls, given: object) -> str:
        if not re.fullmatch("[0-9]{1,9}%?", str(given)):
            raise ValueError('must be a whole percentage, such as 20 or "20%"')
        return str(given).removesuffix("%")

    @field_validator("patch")
    @classmethod
    def _can_be_merged(cls, patch: Object) -> Object:
        check_patch(patch)
        return patch


_FIELDS = {field.alias for field in _Spec.model_fields.values()}


def read_koordinators(state: Object) -> Profile:
    """One that cannot be read has a flaw, and selects nothing."""
    metadata, given = state["metadata"], state.get("spec") or {}
    origin = {"apiVersion": API_VERSION, "kind": KIND}
    origin |= {key: metadata[key] for key in ("name", "uid")}
    blank = Profile(f"koordinator/{metadata['name']}", origin)
    if not isinstance(given, dict):
        return replace(blank, flaw="spec: not a mapping")
    try:
        # Go's clients write a name that is not set as "".
        spec = _Spec.model_validate(
            {key: given[key] for key in _FIELDS & given.keys() if given[key] != ""}
        )
    except ValidationError as error:
        key, complaint = problem_of(error.errors()[0])
        return replace(blank, flaw=f"spec.{key}: {complaint}")

    ignored = [f"spec.{key} is not known" for key in sorted(given.keys() - _FIELDS)]
    if (metadata.get("labels") or {}).get(_CONTROLLED) == "true":
        ignored.append(f"label {_CONTROLLED} is not honoured: only new pods are changed")
    stated = {
        qos.KOORDINATOR_QOS: spec.qos_class,
        qos.KOORDINATOR_PRIORITY: spec.koordinator_priority,
    }
    labels = {key: str(value) for key, value in stated.items() if value is not None}
    return replace(
        blank,
        namespace_selector=spec.namespace_selector,
        pod_selector=spec.selector,
        percent=spec.probability,
        labels=Edit(spec.labels, spec.label_keys_mapping, spec.label_suffixes),
        annotations=Edit(spec.annotations, spec.annotation_keys_mapping),
        patches=(placing(spec.scheduler_name, spec.priority_class_name, labels), spec.patch),
        trial=json.dumps(spec.patch).encode() if spec.patch else b"",
        keeps_resources=_KEEP_RESOURCES in (metadata.get("annotations") or {}),
        ignored=tuple(ignored),
    )
