"""The settings for releasing suspended jobs and gated pods, and the flavors that they are given."""

# Pydantic copies a mutable default, and Ruff cannot see that a Section is one of its models.
# ruff: noqa: RUF012

from typing import Annotated, Literal

from pydantic import Field

from muster.config.section import Section
from muster.config.values import (
    Duration,
    LabelKey,
    LabelValue,
    ObjectName,
    PositiveDuration,
    Switch,
)


class Provisioning(Section):
    class_name: ObjectName
    """The class of the ProvisioningRequest, such as check-capacity.autoscaling.x-k8s.io."""

    parameters: dict[str, str] = {}
    """Its parameters, which the class defines."""


class Toleration(Section):
    key: LabelKey
    """The key of the taint."""

    operator: Literal["Equal", "Exists"] = "Equal"
    """With `Exists`, the taint may have any value."""

    value: LabelValue = ""
    """The value of the taint."""

    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    """The effect of the taint. By default any."""


class Taint(Section):
    key: LabelKey
    """The key of the taint."""

    value: LabelValue = ""
    """Its value."""

    effect: Literal["NoSchedule", "NoExecute"]
    """Its effect, which a toleration must match."""


class Flavor(Section):
    node_selector: dict[LabelKey, LabelValue] = {}
    """The labels that a node of this flavor has."""

    tolerations: list[Toleration] = []
    """What the pods of a job are given when it is admitted on this flavor."""

    taints: list[Taint] = []
    """What work must tolerate to use this flavor, whether its nodes have them or not."""

    check_fit: Switch | None = None
    """In place of `admission.checkFit`, for this flavor."""

    provisioning: Provisioning | None = None
    """In place of `admission.provisioning`, for this flavor."""


class Admission(Section):
    check_fit: Switch = True
    """Whether a job is admitted only if it fits the nodes that there are, and not just quota."""

    provisioning: Provisioning | None = None
    """How an autoscaler is asked for all the nodes of a job that fits its quota and no nodes."""

    allow_claims: Switch = False
    """Whether other schedulers' pods are admitted with resource claims, which no quota counts."""

    ready_timeout: Duration = "30m"
    """An admitted job whose pods are not ready for this long is requeued. With 0 it never is."""

    backoff: PositiveDuration = "1m"
    """How long a job waits after its first failed admission. It doubles each time."""

    max_backoff: PositiveDuration = "1h"
    """The longest that it waits. Must be above zero."""

    retry_limit: Annotated[int, Field(ge=0, le=1_000_000)] | None = None
    """How often a job is tried again before it is paused. By default without end."""
