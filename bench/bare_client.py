"""Posts ready-made Bindings and does nothing else: the most that a scheduler could reach."""

import asyncio
import json
import signal
import ssl
import sys
from pathlib import Path

import aiohttp
import uvloop

IN_FLIGHT = 32


async def _bind_all(plan_file: Path) -> None:
    plan = json.loads(await asyncio.to_thread(plan_file.read_text))
    remaining = iter(plan["bindings"])
    tls = ssl.create_default_context(cafile=plan["authority"])
    headers = {"Authorization": f"Bearer {plan['token']}"}

    async def keep_posting(session: aiohttp.ClientSession) -> None:
        for path, binding in remaining:
            async with session.post(path, json=binding, ssl=tls) as response:
                await response.read()

    async with aiohttp.ClientSession(
        plan["server"], headers=headers, raise_for_status=True
    ) as session:
        await asyncio.gather(*(keep_posting(session) for _ in range(IN_FLIGHT)))


if __name__ == "__main__":
    uvloop.run(_bind_all(Path(sys.argv[1])))
    # Stays, as a scheduler does, so that its CPU time is read in the same way.
    signal.pause()
