"""Chooses the engine that answers: a snapshot's, the scheduler's, or failing that a local one."""

import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import orjson

from muster.answers import Oracle, Target
from muster.answers.answerer import Answerer, checked
from muster.answers.local import LocalEngine
from muster.answers.objects import Objects
from muster.answers.remote import OutOfReach, ask_scheduler
from muster.cluster.client import Client, connect
from muster.cluster.credentials import CredentialSource
from muster.cluster.failures import Unanswerable
from muster.config import Pool
from muster.logs import silenced
from muster.objects import Object

RETRY_SECONDS = 30
"""How long answers are computed locally before the scheduler is tried again."""
_LOCAL_SECONDS = 600


@asynccontextmanager
async def open_oracle(target: Target) -> AsyncIterator[Oracle]:
    """Raises `CredentialsError`, or what a bad snapshot does. It serves many tasks at once."""
    if target.snapshot:
        yield _Offline(target.snapshot)
        return
    with silenced():
        async with connect(CredentialSource(target.kubeconfig, target.context)) as client:
            local = LocalEngine(client, target.muster_namespace)
            try:
                yield _Live(client, local, target)
            finally:
                with anyio.CancelScope(shield=True):
                    await local.stop()


class _Offline:
    source = "snapshot"
    namespace = "default"

    def __init__(self, file: Path) -> None:
        from muster.snapshots import load

        self._snapshot = snapshot = load(file)
        self._answerer = Answerer(snapshot.engine(), Pool(snapshot.pool), time=snapshot.time)

    async def ask(self, question: Object) -> Object:
        return await _ask_here(self._answerer, question) | {"source": self.source}

    async def find(self, api_version: str, kind: str, namespace: str, name: str) -> Object | None:
        return self._snapshot.find(api_version, kind, namespace, name)

    async def namespace_advice(self, namespace: str) -> str:
        return ""

    async def try_out(self, manifest: Object, exists: bool) -> Object | None:
        return None


class _Live(Objects):
    def __init__(self, client: Client, local: LocalEngine, target: Target) -> None:
        super().__init__(client)
        self.namespace = client.namespace
        self.source = "local" if target.local else "scheduler"
        self._local = local
        self._target = target
        self._retry_at = 0.0
        self._has_noted = False

    async def ask(self, question: Object) -> Object:
        if self._target.local or time.monotonic() < self._retry_at:
            return await self._ask_locally(question, None)
        try:
            answer = await ask_scheduler(self._client, self._target.muster_namespace, question)
        except OutOfReach as error:
            return await self._ask_locally(question, str(error))
        self.source = "scheduler"
        await self._local.stop()
        return checked(answer) | {"source": "scheduler"}

    async def _ask_locally(self, question: Object, why: str | None) -> Object:
        try:
            answerer = await self._local.answerer()
        except Unanswerable as error:
            self._retry_at = 0.0
            first = f"the scheduler gives no answer ({why}), and " if why else ""
            raise Unanswerable(f"{first}the answer cannot be computed locally: {error}") from error
        self.source = "local"
        if why:
            self._retry_at = time.monotonic() + RETRY_SECONDS
        self._note(why)
        return await _ask_here(answerer, question) | {"source": "local"}

    def _note(self, why: str | None) -> None:
        if self._has_noted or (self._local.has_settings and not why):
            return
        self._has_noted = True
        note = "computed locally"
        if not self._local.has_settings:
            note += f", with the default settings: {self._target.muster_namespace} has none"
        if why:
            note += f"; the scheduler gives no answer ({why})"
        print("muster:", "".join(c if c.isprintable() else " " for c in note), file=sys.stderr)


async def _ask_here(answerer: Answerer, question: Object) -> Object:
    return checked(orjson.loads(await answerer.answer(question, None, _LOCAL_SECONDS)))
