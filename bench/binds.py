"""Sees binds from the outside, with a watch that costs the API server little."""

import time
from collections.abc import Generator

from muster.sandbox import SandboxError
from muster.sandbox.api import Api
from muster.sandbox.processes import Process

_METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_PATIENCE_SECONDS = 120


def watch_binds(api: Api, version: str, contender: Process) -> Generator[str, None, None]:
    """Yields the name of each pod, as a watch shows it bound."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        contender.check()
        for event in api.watch(
            "Pod", version, _METADATA_ONLY, fieldSelector="spec.nodeName!=", timeoutSeconds="5"
        ):
            if event["type"] == "ERROR":
                raise SandboxError(f"the watch of binds failed: {event['object']['message']}")
            version = event["object"]["metadata"]["resourceVersion"]
            if event["type"] == "ADDED":
                deadline = time.monotonic() + _PATIENCE_SECONDS
                yield event["object"]["metadata"]["name"]
    raise SandboxError(f"{contender.name} has bound no pod for {_PATIENCE_SECONDS} s")
