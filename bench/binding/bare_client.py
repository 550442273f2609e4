"""Posts ready-made Bindings and does nothing else: the most that a scheduler could reach.

It uses Muster's own connections. A dearer client would take CPU from the API server, and so
lower the mark that Muster is held to.
"""

import asyncio
import json
import signal
import ssl
import sys
from pathlib import Path

import uvloop

from muster.cluster.connections import Connections
from muster.cluster.credentials import Credentials

IN_FLIGHT = 32


async def _bind_all(plan_file: Path) -> None:
    plan = json.loads(await asyncio.to_thread(plan_file.read_text))
    remaining = iter([(path, json.dumps(binding).encode()) for path, binding in plan["bindings"]])
    tls = ssl.create_default_context(cafile=plan["authority"])
    connections = Connections(
        Credentials(plan["server"], tls), {"Authorization": f"Bearer {plan['token']}"}
    )

    async def keep_posting() -> None:
        for path, body in remaining:
            response = await connections.send("POST", path, body, "application/json", lambda: True)
            if not response.ok:
                raise RuntimeError(f"{path}: {response.message}")

    await asyncio.gather(*(keep_posting() for _ in range(IN_FLIGHT)))


if __name__ == "__main__":
    uvloop.run(_bind_all(Path(sys.argv[1])))
    # Stays, as a scheduler does, so that its CPU time is read in the same way.
    signal.pause()
