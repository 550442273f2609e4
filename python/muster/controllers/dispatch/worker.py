"""The manager's line to one worker: its Secret, a connection, and a view of the copies there.

Whenever the worker stops answering or its Secret changes, the view and the requests under way are
dropped. So a worker that returns is identified and listed afresh before anything is concluded.
"""

import asyncio
import base64
import time
from functools import partial
from typing import Protocol

import anyio
import structlog
from prometheus_client import Gauge

from muster.cluster.client import Client, connect
from muster.cluster.credentials import CredentialsError
from muster.cluster.decoded import Mirror, Name, NamedObject
from muster.cluster.discovery import Discovery
from muster.cluster.embedded_kubeconfig import EmbeddedKubeconfig
from muster.cluster.response import NO_ANSWER, Response
from muster.cluster.tally import count_request
from muster.cluster.watch import Source, Watch
from muster.controllers.dispatch.case import Identity, Sight, Trouble
from muster.controllers.dispatch.copies import ORIGIN, Copy
from muster.controllers.dispatch.jobs import Key, Kind, field
from muster.controllers.dispatch.outbox import Outbox
from muster.objects import Object

log = structlog.get_logger()

KEY = "kubeconfig"
LANDMARK = "/api/v1/namespaces/kube-system"
"""It cannot be deleted, so its UID names a cluster whatever its address and certificates are."""

REACHABLE = Gauge(
    "muster_dispatch_worker_reachable", "1 while the leader can see its copies there", ["worker"]
)


class Manager(Protocol):
    client: Client
    namespace: str
    origin: str
    kinds: list[Kind]

    def stir(self, key: Key) -> None: ...

    def stir_kind(self, kind: Kind) -> None: ...

    def outbox_for(self, worker: str, client: Client) -> Outbox: ...


class Worker:
    def __init__(self, manager: Manager, name: str, secret: str) -> None:
        self.secret = secret
        self._manager = manager
        self._name = name
        self._kubeconfig: bytes | None = None
        self._secret_changed = asyncio.Event()
        self._answers = asyncio.Event()
        self._life = anyio.CancelScope()
        self._contact = anyio.CancelScope()
        self._mirrors: dict[Kind, Mirror[Copy]] = {}
        self._outbox: Outbox | None = None
        self._troubles: dict[Kind, Trouble] = {}
        """Each lasts until its kind has been listed, whatever else goes wrong in between."""
        self._identity: Identity | None = None
        self._distrusted: set[str] = set()
        """The namespaces in which a copy has started unbidden."""
        self._complaint: str | None = None
        self._show_reach()

    async def run(self) -> None:
        path = f"/api/v1/namespaces/{self._manager.namespace}/secrets"
        source = Source(f"{self._name}/secret", path, name=self.secret)
        sink = NamedObject(self._on_secret)
        watch = Watch(self._manager.client, source, sink, on_failure=self._on_unreadable_secret)
        with self._life:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(watch.run)
                tasks.start_soon(self._follow_secret)

    def stop(self) -> None:
        self._life.cancel()
        self._mirrors = {}
        REACHABLE.remove(self._name)

    def stir(self, key: Key) -> None:
        if self._outbox:
            self._outbox.stir(key)

    def copies(self, kind: Kind) -> list[Name]:
        return list(self._mirrors[kind].items) if kind in self._mirrors else []

    def sight(self, key: Key) -> Sight:
        mirror = self._mirrors.get(key.kind)
        if not (mirror and mirror.is_current and self._outbox):
            return Sight(trouble=self._troubles.get(key.kind))
        copy = mirror.items.get((key.namespace, key.name))
        return Sight(
            self._identity,
            copy,
            failure=self._outbox.complaint(key),
            failing_since=self._outbox.failing_since(key),
            is_distrusted=key.namespace in self._distrusted,
        )

    def _on_secret(self, secret: Object | None) -> None:
        encoded = (secret.get("data") or {}).get(KEY) if secret else None
        kubeconfig = None if encoded is None else base64.b64decode(encoded)
        if kubeconfig != self._kubeconfig:
            self._kubeconfig = kubeconfig
            self._secret_changed.set()
        if kubeconfig is None:
            self._lose_contact(
                self._about_secret(f"it has no key `{KEY}`" if secret else "not found")
            )

    def _on_unreadable_secret(self, response: Response) -> None:
        if self._kubeconfig is None:
            self._lose_contact(self._about_secret(response.message))

    def _about_secret(self, complaint: str) -> str:
        return f"Secret {self._manager.namespace}/{self.secret}: {complaint}"

    async def _follow_secret(self) -> None:
        while True:
            self._secret_changed.clear()
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._connect)
                await self._secret_changed.wait()
                tasks.cancel_scope.cancel()

    async def _connect(self) -> None:
        if self._kubeconfig is None:
            return
        try:
            credentials = EmbeddedKubeconfig(self._kubeconfig)
        except CredentialsError as error:
            self._lose_contact(self._about_secret(str(error)))
            return
        self._answers.clear()
        async with connect(credentials) as client, anyio.create_task_group() as tasks:
            discovery = Discovery(client, self._on_look)
            tasks.start_soon(discovery.run)
            while await self._answers.wait():
                with anyio.CancelScope() as self._contact:
                    if await self._identify(client):
                        await self._keep_in_touch(client, discovery)

    def _on_look(self, response: Response) -> None:
        if self._secret_changed.is_set():
            return
        if response.status == 401:
            self._lose_contact(self._about_secret("the worker does not accept its credentials"))
        elif response.status == NO_ANSWER or response.status >= 500:
            self._lose_contact(response.message)
        else:
            self._answers.set()

    async def _identify(self, client: Client) -> bool:
        """After a failure the next look brings another try."""
        response = await client.request("GET", LANDMARK)
        count_request("dispatch-identify", response.status)
        try:
            cluster = field(response.json(), "metadata.uid") if response.ok else None
        except ValueError:
            cluster = None
        if not (cluster and isinstance(cluster, str)):
            self._lose_contact(f"cannot tell which cluster it is: {response.message}")
            return False
        if self._identity is None or self._identity.cluster != cluster:
            self._identity, self._distrusted = Identity(cluster, time.time()), set()
        return True

    async def _keep_in_touch(self, client: Client, discovery: Discovery) -> None:
        self._outbox = self._manager.outbox_for(self._name, client)
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._outbox.run)
                for kind in self._manager.kinds:
                    tasks.start_soon(self._watch(client, discovery, kind).run)
        finally:
            self._mirrors, self._outbox = {}, None

    def _watch(self, client: Client, discovery: Discovery, kind: Kind) -> Watch:
        mirror = self._mirrors[kind] = Mirror(
            partial(self._read_copy, kind),
            lambda: self._on_list(kind, mirror),
            lambda name: self._manager.stir(Key(kind, *name)),
        )
        path = f"{kind.path()}?labelSelector={ORIGIN}%3D{self._manager.origin}"
        source = Source(f"{self._name}/{kind.resource}", path, optional=True, foreign=True)

        def on_failure(response: Response) -> None:
            self._note_trouble(kind, f"cannot list {kind.resource}: {response.message}")

        return Watch(client, source, mirror, discovery, on_failure=on_failure)

    def _read_copy(self, kind: Kind, state: Object) -> Copy | None:
        """Sees every state. A plan might miss one that the worker's own Muster undoes at once."""
        copy, namespace = Copy.read(kind, state), state["metadata"]["namespace"]
        if copy and copy.started_unbidden and namespace not in self._distrusted:
            log.warning(
                "a worker starts copies by itself, so it gets no more from this namespace",
                worker=self._name,
                job=str(Key(kind, namespace, copy.metadata["name"])),
                fix="stop what unsuspends jobs there, such as Kueue, then restart this Muster",
            )
            self._distrusted.add(namespace)
            for each in self._manager.kinds:
                self._manager.stir_kind(each)
        return copy

    def _on_list(self, kind: Kind, mirror: Mirror[Copy]) -> None:
        if self._contact.cancel_called:
            return
        if not mirror.is_current:
            # An API server that has just started may say so too, while the copies still run.
            self._note_trouble(kind, f"it does not serve {kind.name} in {kind.api_version}")
            return
        self._troubles.pop(kind, None)
        self._manager.stir_kind(kind)
        self._show_reach()
        if self._complaint:
            log.info("a worker is in reach again", worker=self._name)
            self._complaint = None

    def _lose_contact(self, cause: str) -> None:
        if cause != self._complaint:
            log.warning("a worker is out of reach", worker=self._name, cause=cause)
        self._complaint = cause
        self._answers.clear()
        self._contact.cancel()
        self._mirrors = {}
        for kind in self._manager.kinds:
            self._note_trouble(kind, cause)

    def _note_trouble(self, kind: Kind, cause: str) -> None:
        earlier = self._troubles.get(kind)
        self._troubles[kind] = Trouble(cause, earlier.since if earlier else time.time())
        if self._troubles[kind] != earlier:
            self._manager.stir_kind(kind)
            self._show_reach()

    def _show_reach(self) -> None:
        if not self._life.cancel_called:
            is_seen = any(each.is_current for each in self._mirrors.values())
            REACHABLE.labels(self._name).set(is_seen)
