"""A row of the table of kinds that own pods. The built-in rows have the same form."""

# Pydantic copies a mutable default, and Ruff cannot see that a Section is one of its models.
# ruff: noqa: RUF012

from typing import Annotated, Literal

from pydantic import Field

from muster.config.section import Section
from muster.config.values import (
    ApiVersion,
    Condition,
    FieldPath,
    KindName,
    LabelKey,
    LabelValue,
    ObjectName,
    Switch,
)


class Role(Section):
    name: LabelValue = ""
    """The role's name. Not needed with `each`, or if there is only one role."""

    at: FieldPath | None = None
    """Where the role is described; its other paths start there. Absent there, it is left out."""

    each: FieldPath | None = None
    """A map or list, each entry of which describes a role; the other paths start at the entry."""

    name_at: FieldPath = "name"
    """Where an entry of a list has its name."""

    labels: dict[LabelKey, LabelValue] = {}
    """The labels of its pods, if none of `roleLabels` gives its name."""

    template: FieldPath | None = None
    """Where it has its pod template. A kind can be admitted only if every role says."""

    replica_template: FieldPath | None = None
    """Where it has the template of the object that makes the pods of one replica."""

    scheduler: FieldPath | None = None
    """Where it names a scheduler, if not `template`. If only others name Muster, it is left out."""

    replicas: list[FieldPath] = []
    """How many replicas it has. Paths after the first only cap the number."""

    default_replicas: Annotated[int, Field(ge=0, le=1_000_000)] = 1
    """How many it has if the first of those is not there."""

    min_replicas: FieldPath | None = None
    """How many replicas must start, if that is above zero or `elasticIf` holds. Otherwise all."""

    pods_each: list[FieldPath] = []
    """How many pods make up one replica, by default 1. Paths after the first only cap it."""

    completions: FieldPath | None = None
    """How many pods of one replica must succeed, if that may be more than run at once."""

    statuses: FieldPath | None = None
    """A list in the whole object, with each role's `name` and its `succeeded` replicas."""

    replica_label: LabelKey | None = None
    """The label that numbers the replica of a pod."""

    skip_if: list[Condition] = []
    """If one of these holds, the role has no pods."""

    elastic_if: list[Condition] = []
    """If one of these holds, `minReplicas` counts even if it is zero."""

    later_if: list[Condition] = []
    """If one of these holds, its pods are made only once those of the earlier roles run."""

    after: FieldPath | None = None
    """What its pods wait for before they are made. Roles that wait for the same start together."""

    first_alone_if: list[Condition] = []
    """If one of these holds, only pods of rank 0 are made until those are placed."""


class Product(Section):
    kind: KindName
    """A kind that has a row with roles."""

    spec: FieldPath | None = None
    """Where the owner has that object's spec."""


class OwnerKind(Section):
    api_version: ApiVersion
    """The group and version in which the kind is served."""

    kind: KindName
    """The kind, as owner references name it."""

    plural: ObjectName
    """The name of its resource."""

    gang: Literal["always", "whenAddressed", "onRequest"] | None = None
    """When its pods are a gang: `always`, the default if it has roles; `onRequest`, only if a
    minimum or topology is stated; `whenAddressed`, always but for pods that name a scheduler that
    was taken over."""

    roles: list[Role] = []
    """The sets of like pods that it makes."""

    role_labels: list[LabelKey] = []
    """Labels that name a pod's role, in any letter case. The first that the pod has counts."""

    minimum: list[FieldPath] = []
    """How many pods must start in all, if not every role's: the first of these that is there."""

    gang_label: LabelKey | None = None
    """It makes a gang for each value of this label."""

    segment_size: FieldPath | None = None
    """Where it gives the size of segments. A pod that is left over is the first, and in none."""

    one_by_one_if: list[Condition] = []
    """If one of these holds, each pod is made only once the last runs, so no gang is possible."""

    queue: FieldPath | None = None
    """Where it names a Volcano queue."""

    priority_class: FieldPath | None = None
    """Where it names a PriorityClass for the gang."""

    suspend: FieldPath | None = None
    """The field that suspends it."""

    suspend_if: list[Condition] = []
    """It may be suspended only if all of these hold."""

    finished_if: list[Condition] = []
    """It has ended if one of these holds. By default, if its status has a true condition
    Complete, Completed, Succeeded or Failed."""

    managed_by: Condition | None = None
    """`PATH=VALUE`: what keeps its own controller away while it runs in another cluster."""

    makes: Product | None = None
    """The object that makes its pods, if it has no roles itself."""

    makes_jobs: Switch = False
    """What it owns, other than pods, are jobs of their own, as with a CronJob."""
