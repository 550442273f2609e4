"""The settings of a manager, which sends jobs to other clusters."""

# Pydantic copies a mutable default, and Ruff cannot see that a Section is one of its models.
# ruff: noqa: RUF012

from muster.config.section import Section
from muster.config.values import ObjectName, PositiveDuration, ScopedName


class Worker(Section):
    secret: ObjectName
    """The Secret, in Muster's namespace, whose key `kubeconfig` gives access to the cluster."""


class Dispatch(Section):
    workers: dict[ObjectName, Worker] = {}
    """The clusters to which jobs are sent, by name."""

    queues: list[ScopedName] = []
    """The queues whose jobs are dispatched, as their queue label names them, which for Kueue's
    label is the LocalQueue. `namespace/name` means that namespace only."""

    lost_timeout: PositiveDuration = "15m"
    """How long a worker may be unreachable before its jobs are requeued. Must be above zero."""
