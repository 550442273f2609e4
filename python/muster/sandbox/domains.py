"""The required topology rules that bind a pod, read from it and from its PodGroup."""

from collections.abc import Iterator
from typing import NamedTuple

from muster.objects import Object, pods
from muster.objects.names import (
    GROUP,
    RANK,
    SEGMENT_REQUIRED,
    SEGMENT_SIZE,
    SUBGROUP,
    TOPOLOGY_REQUIRED,
)

_RANKS = (
    RANK,
    "batch.kubernetes.io/job-completion-index",
    "leaderworkerset.sigs.k8s.io/worker-index",
    "training.kubeflow.org/replica-index",
    "apps.kubernetes.io/pod-index",
)
_JOB_SET_INDEX = "jobset.sigs.k8s.io/job-global-index"


class Rule(NamedTuple):
    """All pods that have the same rule must share one value of the node label `level`."""

    part: str
    level: str


def required(pod: Object, group: Object) -> Iterator[Rule]:
    """`group` is the PodGroup's spec, and is empty if there is none."""
    labels, notes = pods.labels(pod), pods.annotations(pod)
    whole = f"pod {pods.title(pod)}"
    if GROUP in labels:
        whole = f"gang {pod['metadata']['namespace']}/{labels[GROUP]}"
    if level := group.get("topology", {"required": notes.get(TOPOLOGY_REQUIRED)}).get("required"):
        yield Rule(whole, level)

    annotated = {
        "size": notes.get(SEGMENT_SIZE),
        "topology": {"required": notes.get(SEGMENT_REQUIRED)},
    }
    leaf, segments = whole, group.get("segments", annotated)
    for depth, subgroup in enumerate(_lineage(labels.get(SUBGROUP), group)):
        part = f"subgroup {subgroup['name']} of {whole}"
        if level := subgroup.get("topology", {}).get("required"):
            yield Rule(part, level)
        if depth == 0:
            leaf, segments = part, subgroup.get("segments", {})

    level, rank = segments.get("topology", {}).get("required"), _rank(notes | labels)
    if level and segments["size"] and rank is not None:
        yield Rule(f"segment {rank // int(segments['size'])} of {leaf}", level)


def _lineage(name: str | None, group: Object) -> Iterator[Object]:
    """The subgroup and those above it, up to the top, a missing parent or a cycle."""
    left = {subgroup["name"]: subgroup for subgroup in group.get("subGroups", ())}
    while subgroup := left.pop(name, None):
        yield subgroup
        name = subgroup.get("parent")


def _rank(marks: dict[str, str]) -> int | None:
    """None also in a JobSet, where a pod alone does not tell its rank."""
    if _JOB_SET_INDEX in marks:
        return None
    return next((int(marks[key]) for key in _RANKS if marks.get(key, "").isdecimal()), None)
