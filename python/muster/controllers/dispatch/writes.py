"""The requests of dispatch. Each takes effect only on an object that is still as it was seen."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from muster.cluster.client import JSON, JSON_PATCH, MERGE_PATCH
from muster.controllers.dispatch.copies import Copy
from muster.controllers.dispatch.jobs import Job, Queued
from muster.objects import Object

Purpose = Literal[
    "offer", "choose", "start", "edit", "note", "status", "retry", "reject", "withdraw", "delete"
]


class Write(NamedTuple):
    purpose: Purpose
    method: str
    path: str
    content_type: str
    body: Any
    version: str | None = None
    """That of the object to be changed."""

    @property
    def annotations(self) -> Mapping[str, str | None]:
        """Those that a write made by `annotate` changes."""
        return dict(self.body["metadata"]["annotations"])


def create(job: Job, manifest: Object) -> Write:
    return Write("offer", "POST", job.kind.path(job.metadata["namespace"]), JSON, manifest)


def annotate(purpose: Purpose, item: Queued, wanted: Mapping[str, str | None]) -> list[Write]:
    """None removes an annotation. There is no write if all are as wanted."""
    changes = {key: value for key, value in wanted.items() if item.annotations.get(key) != value}
    patch = {"metadata": {"resourceVersion": item.version, "annotations": changes}}
    return [Write(purpose, "PATCH", item.path, MERGE_PATCH, patch, item.version)] if changes else []


def edit(copy: Copy, operations: list[Object]) -> list[Write]:
    patch = [_precondition(copy), *operations]
    return (
        [Write("edit", "PATCH", copy.path, JSON_PATCH, patch, copy.version)] if operations else []
    )


def set_status(job: Job, status: Object) -> list[Write]:
    if status == job.status:
        return []
    # An empty status may lack fields that its kind requires, but none at all is always allowed.
    is_removed = not status and not job.kind.is_batch_job
    patch = [
        _precondition(job),
        {"op": "remove", "path": "/status"}
        if is_removed
        else {"op": "add", "path": "/status", "value": status},
    ]
    return [Write("status", "PATCH", f"{job.path}/status", JSON_PATCH, patch, job.version)]


def delete(copy: Copy, *, may_have_pods: bool) -> Write:
    """A copy that may have pods stays until they are gone, which is how their end is seen."""
    options = {
        "preconditions": {"uid": copy.uid, "resourceVersion": copy.version},
        "propagationPolicy": "Foreground" if may_have_pods else "Background",
    }
    return Write("delete", "DELETE", copy.path, JSON, options, copy.version)


def _precondition(item: Queued) -> Object:
    return {"op": "replace", "path": "/metadata/resourceVersion", "value": item.version}
