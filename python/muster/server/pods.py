"""What the webhook's steps share: the parts of a pod, and how a change is told."""

import json
from typing import NamedTuple

from muster.objects import Object


class Changes(NamedTuple):
    patch: list[Object]
    """JSON Patch operations."""
    warnings: list[str]


def containers_of(pod: Object) -> dict[str, Object]:
    """By their paths in a patch, app containers first."""
    return {
        f"/spec/{field}/{index}": container
        for field in ("containers", "initContainers")
        for index, container in enumerate(pod["spec"].get(field) or ())
    }


def lasting_containers(pod: Object) -> list[Object]:
    """Those that run side by side: the app containers, and then the sidecars."""
    spec = pod["spec"]
    early = spec.get("initContainers") or ()
    sidecars = (each for each in early if each.get("restartPolicy") == "Always")
    return [*(spec.get("containers") or ()), *sidecars]


def path_to(key: str, parent: str) -> str:
    """Of a mapping's entry, in a patch."""
    return f"{parent}/{key.replace('~', '~0').replace('/', '~1')}"


def quoted(text: str) -> str:
    """Nothing in a pod has been validated when it is mutated."""
    return json.dumps(text[:63])
