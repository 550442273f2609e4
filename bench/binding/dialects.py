"""How each scheduler is told which pods are its own, and which start together."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

from muster.objects import Object, Objects
from muster.objects.names import GROUP, MIN_MEMBER


@dataclass(frozen=True)
class Gang:
    """Like pods that start together. A single pod is a gang of one."""

    name: str
    pods: Objects


@dataclass(frozen=True)
class Dialect:
    scheduler_name: str
    marks: Callable[[Gang], Object] = lambda _: {}
    """The labels and annotations that each member gets."""
    groups: Callable[[Gang], Objects] = lambda _: []
    """What must exist beside the pods."""

    def pods(self, gang: Gang) -> Objects:
        members = copy.deepcopy(gang.pods)
        for pod in members:
            pod["spec"]["schedulerName"] = self.scheduler_name
            for field, marks in self.marks(gang).items():
                pod["metadata"][field] |= marks
        return members


def muster_marks(gang: Gang) -> Object:
    if len(gang.pods) == 1:
        return {}
    return {"labels": {GROUP: gang.name}, "annotations": {MIN_MEMBER: str(len(gang.pods))}}


def with_pod_groups(
    scheduler_name: str, annotation: str, api_version: str, fields: Callable[[Gang], Object]
) -> Dialect:
    """For a scheduler that needs a PodGroup for every pod, even a single one."""

    def groups(gang: Gang) -> Objects:
        metadata = {"name": gang.name, "namespace": "default"}
        group = {"apiVersion": api_version, "kind": "PodGroup", "metadata": metadata}
        return [group | fields(gang)]

    return Dialect(scheduler_name, lambda gang: {"annotations": {annotation: gang.name}}, groups)
