"""The settings for running batch work on what services reserve and do not use."""

from typing import Annotated

from pydantic import AfterValidator

from muster.config.section import Section
from muster.config.values import Duration, Percent, PositiveDuration, Switch, quote, seconds


class Overcommit(Section):
    enabled: Switch = False
    """Whether each node's reclaimable CPU and memory are published as batch resources."""

    stale_after: PositiveDuration = "15m"
    """A node's batch resources are withdrawn when its figures are this old. Must be above zero."""

    least_change: Percent = 10
    """A node's batch resources are written again when they have changed by this many percent."""

    cpu_target: Percent = 75
    """The percent of a node's CPU that services at their predicted peak and batch pods may fill."""

    memory_target: Percent = 75
    """The same, for memory."""

    margin: Percent = 10
    """The percent that is added to the services' predicted peak."""

    peak_window: PositiveDuration = "10m"
    """A prediction starts from the services' peak over this long. Must be above zero."""

    cpu_horizon: Duration = "30m"
    """How far ahead the services' daily rise in CPU is allowed for. Make it as long as most batch
    pods run."""

    memory_horizon: Duration = "6h"
    """The same, for memory, which can be taken back only by evicting."""

    warm_up: Duration = "5m"
    """How long a new service counts at its request, and a new node is watched before it lends."""


def _fit_for_a_pass(duration: str) -> str:
    if not 0.05 <= seconds(duration) <= 10:
        raise ValueError(f"{quote(duration)} is out of range; write from 50ms to 10s")
    return duration


class Agent(Section):
    enforce: Switch = True
    """Whether the agent changes cgroups and evicts. If not, it only measures."""

    interval: Annotated[PositiveDuration, AfterValidator(_fit_for_a_pass)] = "500ms"
    """How often it looks at the node's CPU and memory, from 50ms to 10s."""

    report_interval: PositiveDuration = "1m"
    """How often it writes its NodeUsage. Must be above zero."""

    cpu_threshold: Percent = 80
    """Batch pods are squeezed to keep the node's CPU use under this percent."""

    least_batch_cpu: Percent = 5
    """The percent of the node's CPU below which batch pods together are never squeezed."""

    memory_threshold: Percent = 85
    """Batch pods are evicted when the node's memory is fuller than this percent."""

    kill_threshold: Percent = 95
    """When memory is fuller than this percent, evicted pods are killed with no grace."""

    grace_period: Duration = "10s"
    """The longest grace period of a pod that the agent evicts."""

    idle_class: Switch = True
    """Whether batch pods run in the kernel's idle scheduling class."""

    protect_memory: Switch = True
    """Whether the memory that LatencySensitive and Exclusive pods request is reclaimed last."""

    cpu_burst: Percent = 100
    """The percent of its CPU limit that a LatencySensitive pod may save up and spend at once."""
