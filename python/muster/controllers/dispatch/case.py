"""One job and its copies, as the manager sees them at one moment.

A worker is a name in the settings, and its Secret leads to a cluster. Either can change while a job
runs, so a job belongs to the cluster that was chosen, under whichever name that is seen.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from muster.controllers.dispatch.copies import Copy
from muster.controllers.dispatch.jobs import Job
from muster.controllers.dispatch.writes import Purpose

_ANOTHER_CLUSTER = (
    "its Secret now leads to another cluster than the one that has the job; "
    "put the earlier kubeconfig back, or add it as another worker"
)


class Trouble(NamedTuple):
    cause: str
    since: float


class Identity(NamedTuple):
    cluster: str
    """The UID of its namespace kube-system."""
    since: float
    """When the worker was first found to be this cluster."""


class Sight(NamedTuple):
    """What is known of the job on one worker. One that is just being listed has only defaults."""

    identity: Identity | None = None
    """Given while the worker's copies can be seen."""
    copy: Copy | None = None
    trouble: Trouble | None = None
    """Why the worker cannot be seen."""
    failure: str | None = None
    """Why the last write for this job failed there."""
    failing_since: Mapping[Purpose, float] = {}
    is_distrusted: bool = False
    """A copy in the job's namespace has started there unbidden."""

    @property
    def cluster(self) -> str | None:
        return self.identity.cluster if self.identity else None


@dataclass(frozen=True)
class Case:
    job: Job | None
    workers: dict[str, Sight]
    """With the one that the job names."""
    origin: str
    now: float
    lost_timeout: float
    status_refusal: str | None = None

    @cached_property
    def home(self) -> str | None:
        """The worker under whose name the chosen cluster is seen, if it is."""
        if self.job is None or self.job.worker is None:
            return None
        wanted = self.job.cluster or self.workers[self.job.worker].cluster
        names = (self.job.worker, *self.workers)
        return next(
            (name for name in names if wanted and self.workers[name].cluster == wanted), None
        )

    @cached_property
    def trouble(self) -> Trouble | None:
        """Why the chosen cluster cannot be seen."""
        if self.job is None or self.job.worker is None or self.home is not None:
            return None
        named = self.workers[self.job.worker]
        return Trouble(_ANOTHER_CLUSTER, named.identity.since) if named.identity else named.trouble

    @cached_property
    def sights(self) -> dict[str, Sight]:
        """Each cluster once. Taking a copy for a second one would delete the only one."""
        sights = dict(self.workers)
        first = {} if self.home is None else {sights[self.home].cluster: self.home}
        for name, sight in self.workers.items():
            if sight.cluster and first.setdefault(sight.cluster, name) != name:
                same = f"it is the same cluster as worker {first[sight.cluster]}"
                sights[name] = Sight(failure=same)
        return sights

    @cached_property
    def copies(self) -> dict[str, Copy]:
        """By worker. Those of an earlier job of this name are left out."""
        return {
            name: sight.copy
            for name, sight in self.sights.items()
            if self.job and sight.copy and sight.copy.mark.uid == self.job.uid
        }
