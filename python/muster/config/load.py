"""The settings for going by what nodes really use."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from muster.config.section import Section
from muster.config.values import Duration, Percent, PositiveDuration, Switch


def _above_zero(percent: float) -> float:
    if not percent:
        raise ValueError("0 would keep every pod out, or count none; write a percent above zero")
    return percent


PositivePercent = Annotated[Percent, AfterValidator(_above_zero)]


class Thresholds(Section):
    cpu: PositivePercent = 65
    """The percent of a node's allocatable CPU."""

    memory: PositivePercent = 95
    """The percent of its allocatable memory."""


class Estimates(Section):
    cpu: PositivePercent = 85
    """The percent of a pod's request or limit for CPU, whichever is greater."""

    memory: PositivePercent = 70
    """The same, for memory."""


class Load(Section):
    source: Literal["none", "metrics", "agent"] = "none"
    """Where the figures come from: metrics.k8s.io, `muster agent`, or nowhere."""

    interval: PositiveDuration = "30s"
    """How often metrics.k8s.io is read. Must be above zero."""

    stale_after: PositiveDuration = "3m"
    """A node whose figures are this old counts as unmeasured. Must be above zero."""

    warm_up: Duration = "1m"
    """How long after its start a pod shows in its node's figures."""

    thresholds: Thresholds = Thresholds()
    """A node is hot above either of these, and takes no pod that would make it so."""

    estimates: Estimates = Estimates()
    """What a pod is taken to use until it is measured."""


class Rebalancing(Section):
    enabled: Switch = False
    """Whether pods are moved off nodes that stay hot. It needs a `load.source`."""

    dry_run: Switch = False
    """Whether a move is only told, in an Event and the log."""

    hot_for: Duration = "5m"
    """How long a node is hot before a pod is moved off it, and again before each further one."""

    margin: Percent = 10
    """With the moved pod, its destination stays this many points below `load.thresholds`."""

    max_moves_per_hour: Annotated[int, Field(ge=1, le=100_000)] = 10
    """The most moves in any hour, in the whole cluster."""

    no_return_for: Duration = "1d"
    """For this long, no pod is moved to a node that a pod of the same owner was moved off."""
