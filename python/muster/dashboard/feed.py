"""The newest overview, shared by every tab. It is renewed only when a tab asks for it."""

import hashlib
from time import monotonic

import anyio
import orjson

from muster.answers import Oracle
from muster.cluster.failures import BadQuestion, Unanswerable
from muster.objects import Object

LEAST_PAUSE_SECONDS = 2.0
MOST_WAITING_JOBS = 1000
_PAUSE_PER_SECOND_ASKED = 5
_MOST_PAUSE_SECONDS = 60.0


class Feed:
    def __init__(self, oracle: Oracle, home: str) -> None:
        """`home` is the namespace by whose rights a restricted user asks."""
        self._oracle = oracle
        self._question = {
            "ask": "overview",
            "namespace": None,
            "home": home,
            "limit": MOST_WAITING_JOBS,
        }
        self._turn = anyio.Lock()
        self._overview = b"null"
        self._about: Object = {"version": None}
        self._answered = self._due = 0.0

    async def refresh(self) -> None:
        """Raises as the oracle does, and keeps the last overview then."""
        start = monotonic()
        try:
            answer = await self._oracle.ask(self._question)
        finally:
            now = monotonic()
            pause = min(_PAUSE_PER_SECOND_ASKED * (now - start), _MOST_PAUSE_SECONDS)
            self._due = now + max(pause, LEAST_PAUSE_SECONDS)
        self._answered = now
        self._overview = orjson.dumps(
            {part: answer[part] | {"time": None} for part in ("queues", "nodes", "waiting")}
        )
        self._about = {key: answer.get(key) for key in ("time", "source", "onlyNamespaces")}
        self._about["version"] = hashlib.sha256(self._overview).hexdigest()

    async def read(self, known_version: str | None) -> bytes:
        """JSON. The overview can be megabytes, so it is left out for a tab that has it."""
        async with self._turn:
            if monotonic() >= self._due:
                try:
                    await self.refresh()
                except (Unanswerable, BadQuestion) as error:
                    self._about["error"] = str(error)
        now = monotonic()
        reply = self._about | {"age": now - self._answered, "pause": max(self._due - now, 0)}
        if known_version != reply["version"]:
            reply["overview"] = orjson.Fragment(self._overview)
        return orjson.dumps(reply)
