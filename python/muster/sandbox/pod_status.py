"""The statuses that a kubelet reports for a pod, as strategic merge patches."""

import time

from muster.objects import Object
from muster.objects.times import timestamp


def running(pod: Object, termination_message: str = "") -> Object:
    """Every container has started. The first init container ended with the message."""
    now = _now()
    started = {"running": {"startedAt": now}}

    def init_state(index: int, container: Object) -> Object:
        if container.get("restartPolicy") == "Always":
            return started
        message = termination_message if index == 0 else ""
        return {"terminated": {"exitCode": 0, "reason": "Completed", "message": message}}

    return {
        "phase": "Running",
        "startTime": pod["status"].get("startTime", now),
        "conditions": [
            {"type": kind, "status": "True", "lastTransitionTime": now}
            for kind in ("Initialized", "ContainersReady", "Ready")
        ],
        "initContainerStatuses": [
            _container(each, init_state(index, each))
            for index, each in enumerate(pod["spec"].get("initContainers", ()))
        ],
        "containerStatuses": [_container(each, started) for each in pod["spec"]["containers"]],
    }


def resized(pod: Object) -> Object:
    return running(pod) | {"conditions": [{"type": "PodResizePending", "$patch": "delete"}]}


def resize_pending(reason: str) -> Object:
    return {"conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}]}


def ended(pod: Object, exit_code: int, seconds_ago: float = 0) -> Object:
    now = _now(-seconds_ago)
    reason = "Error" if exit_code else "Completed"
    state = {"terminated": {"exitCode": exit_code, "reason": reason, "finishedAt": now}}
    return {
        "phase": "Failed" if exit_code else "Succeeded",
        "conditions": [
            {"type": kind, "status": "False", "lastTransitionTime": now}
            for kind in ("ContainersReady", "Ready")
        ],
        "containerStatuses": [_container(each, state) for each in pod["spec"]["containers"]],
    }


def refused(reason: str) -> Object:
    return {"phase": "Failed", "reason": reason, "message": f"Pod was rejected: {reason}"}


def _container(container: Object, state: Object) -> Object:
    resources = container.get("resources", {})
    return {
        "name": container["name"],
        "image": container["image"],
        "imageID": "",
        "ready": "running" in state,
        "restartCount": 0,
        "state": state,
        "resources": resources,
        "allocatedResources": resources.get("requests", {}),
    }


def _now(shift: float = 0) -> str:
    return timestamp(time.time() + shift)
