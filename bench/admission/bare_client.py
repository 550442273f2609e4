"""Unsuspends every Job at once, with one write and whatever its quota, and does nothing else."""

import asyncio
import json
import signal
import sys
from pathlib import Path
from typing import Any

import uvloop

from bench.admission.client import Access, JobClient
from bench.binding.bare_client import IN_FLIGHT

_METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_UNSUSPEND = b'{"spec":{"suspend":false}}', "application/merge-patch+json"


async def _admit_all(plan: dict[str, Any]) -> None:
    client = JobClient(Access(**plan["access"]))
    waiting: asyncio.Queue[tuple[str, str]] = asyncio.Queue()
    for job in plan["backlog"]:
        waiting.put_nowait(job)

    async def keep_admitting() -> None:
        while not (plan["backlog"] and waiting.empty()):
            namespace, name = await waiting.get()
            response = await client.send("PATCH", namespace, f"/{name}", *_UNSUSPEND)
            if not response.ok:
                raise RuntimeError(f"{name}: {response.message}")

    async with asyncio.TaskGroup() as tasks:
        for _ in range(IN_FLIGHT):
            tasks.create_task(keep_admitting())
        if not plan["backlog"]:
            async for change, job in client.changes(plan["version"], _METADATA_ONLY):
                if change == "ADDED":
                    waiting.put_nowait((job["metadata"]["namespace"], job["metadata"]["name"]))


if __name__ == "__main__":
    uvloop.run(_admit_all(json.loads(Path(sys.argv[1]).read_text())))
    # Stays, as the others do, so that its CPU time is read in the same way.
    signal.pause()
