"""Makes, stores, publishes and renews the webhook's certificate, on every replica.

    store in the Secret -> add to each caBundle -> serve it -> drop the others from each caBundle
                                        SETTLE_SECONDS   RETIRE_SECONDS

The old certificate is served until the API servers trust the new one, and trusted until every
replica serves the new one, so no call fails in between. There is no leader: each write names the
version that it was made from, so one replica's stands, and the others take it up from their watch.
"""

import asyncio
import base64
import json
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

import anyio
import structlog
from yarl import URL

from muster.cluster.client import MERGE_PATCH, Client
from muster.cluster.decoded import NamedObject
from muster.cluster.tally import count_request
from muster.cluster.watch import Source, Watch
from muster.config import ORDINARY, Pool
from muster.controllers.key_pair import CERTIFICATE_FILE, KEY_FILE, KeyPair, Serve, certificates_in
from muster.objects import Object

log = structlog.get_logger()


SECRET = "muster-webhook"
ADMISSION = "admissionregistration.k8s.io/v1"
CONFIGURATIONS = {
    kind: f"/apis/{ADMISSION}/{kind.lower()}s"
    for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
}
APPLY = "application/apply-patch+yaml"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

SETTLE_SECONDS = 3.0
RETIRE_SECONDS = 300.0
LOOK_SECONDS = 1.0
WRITE_PAUSE_SECONDS = 0.1
RETRY_SECONDS = 5.0
MOST_TRUSTED = 8


class CertificateKeeper:
    def __init__(self, client: Client, namespace: str, serve: Serve, pool: Pool = ORDINARY) -> None:
        self._name = pool.release_name
        self._client = client
        self._serve = serve
        self._secrets = f"/api/v1/namespaces/{namespace}/secrets"
        self._seen: dict[str, Object | None] = {}
        self._stirred = asyncio.Event()
        self._stored: KeyPair | None = None
        self._flaw = ""
        self._served: KeyPair | None = None
        self._bundles: list[list[bytes]] = []
        self._bundles_since = 0.0
        self._complaint: str | None = None

    async def run(self) -> None:
        sources = [Source(kind, path, name=self._name) for kind, path in CONFIGURATIONS.items()]
        sources.append(Source("Secret", self._secrets, name=SECRET))
        async with anyio.create_task_group() as tasks:
            for source in sources:
                sink = NamedObject(partial(self._observe, source.kind))
                tasks.start_soon(Watch(self._client, source, sink).run)
            while True:
                with anyio.move_on_after(LOOK_SECONDS):
                    await self._stirred.wait()
                self._stirred.clear()
                if len(self._seen) == len(sources):
                    await self._advance()

    def _observe(self, kind: str, state: Object | None) -> None:
        self._seen[kind] = state
        self._stirred.set()
        if kind == "Secret":
            data = (state or {}).get("data") or {}
            files = [base64.b64decode(data.get(key) or "") for key in (CERTIFICATE_FILE, KEY_FILE)]
            try:
                self._stored = KeyPair.read(*files)
            except ValueError as error:
                self._stored, self._flaw = None, str(error) if data else "there is none"

    async def _advance(self) -> None:
        """Take the next step, if there is one. A write's watch event brings the one after."""
        present = {kind: state for kind in CONFIGURATIONS if (state := self._seen[kind])}
        hooks = [hook for state in present.values() for hook in state.get("webhooks") or ()]
        secret, pair = self._seen["Secret"], self._stored
        if not hooks:
            self._complain(
                f'there is no webhook configuration named "{self._name}"',
                "install the Helm chart with webhook.enabled=true",
            )
            return
        hosts = {_host(hook) for hook in hooks}
        if secret is None:
            await self._create_secret(*next(iter(present.items())))
        elif pair is None:
            await self._store(secret, hosts, self._flaw)
        elif not hosts <= pair.hosts:
            await self._store(secret, hosts, "the webhook has another address")
        elif pair.is_due():
            await self._store(secret, hosts, "it is due for renewal")
        # Also after a renewal that failed, since a certificate that is due is still good.
        if pair and pair is self._stored and pair.is_good_for(hosts):
            await self._roll_out(pair, present, hooks)

    async def _roll_out(
        self, pair: KeyPair, present: dict[str, Object], hooks: list[Object]
    ) -> None:
        def works(each: KeyPair) -> bool:
            return all(
                each.is_good_for({_host(hook)}) and each.own_certificate in _trusted(hook)
                for hook in hooks
            )

        # Any change starts the wait anew, so that a replica whose view of the Secret lags cannot
        # take another's new certificate for an old one, and drop it.
        if (bundles := [_trusted(hook) for hook in hooks]) != self._bundles:
            self._bundles, self._bundles_since = bundles, time.monotonic()
        unchanged_for = time.monotonic() - self._bundles_since
        if not works(pair):
            for kind, state in present.items():
                await self._publish(kind, state, partial(_including, pair.own_certificate))
        elif pair != self._served:
            if unchanged_for >= SETTLE_SECONDS or not (self._served and works(self._served)):
                self._served = pair
                self._serve(pair.context, pair.expires)
                log.info("serving the webhook", certificate_expires=pair.expires.isoformat())
        elif unchanged_for >= RETIRE_SECONDS:
            for kind, state in present.items():
                await self._publish(kind, state, lambda _: [pair.own_certificate])

    async def _create_secret(self, kind: str, configuration: Object) -> None:
        """Empty, because an apply cannot be made to fail when another replica came first.

        Unlike a POST it needs rights to this one name only. The owner takes it along on uninstall.
        """
        uid = configuration["metadata"]["uid"]
        owner = {"apiVersion": ADMISSION, "kind": kind, "name": self._name, "uid": uid}
        metadata = {"name": SECRET, "ownerReferences": [owner]}
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata}
        await self._patch(f"{self._secrets}/{SECRET}?fieldManager=muster", APPLY, secret)

    async def _store(self, secret: Object, hosts: set[str], cause: str) -> None:
        try:
            pair = KeyPair.make(hosts, datetime.now(UTC))
        except ValueError as error:
            self._complain(f"cannot make one for {', '.join(sorted(hosts))}: {error}", None)
            return
        data = {CERTIFICATE_FILE: _encoded(pair.certificate), KEY_FILE: _encoded(pair.key)}
        patch = {"metadata": _version_of(secret), "data": data}
        if await self._patch(f"{self._secrets}/{SECRET}", MERGE_PATCH, patch):
            log.info("made a new certificate for the webhook", cause=cause)

    async def _publish(
        self, kind: str, configuration: Object, wanted: Callable[[list[bytes]], list[bytes]]
    ) -> None:
        """Writes nothing but caBundle, which the chart leaves out, so Helm never disputes it."""
        changes = [
            {"name": hook["name"], "clientConfig": {"caBundle": _encoded(b"".join(bundle))}}
            for hook in configuration.get("webhooks") or ()
            if (bundle := wanted(_trusted(hook))) != _trusted(hook)
        ]
        if changes:
            patch = {"metadata": _version_of(configuration), "webhooks": changes}
            await self._patch(f"{CONFIGURATIONS[kind]}/{self._name}", STRATEGIC_PATCH, patch)

    async def _patch(self, path: str, content_type: str, body: Object) -> bool:
        response = await self._client.request(
            "PATCH", path, json.dumps(body).encode(), content_type
        )
        count_request("certificate", response.status)
        if response.ok or response.status in (404, 409):
            self._complaint = None
            # Time for the watch to show it, and a bound on the rate if something keeps undoing it.
            await anyio.sleep(WRITE_PAUSE_SECONDS)
        else:
            fixes = {
                403: "grant this right, as the Helm chart's roles do",
                422: f"if the Secret {SECRET} was made immutable, delete it",
            }
            self._complain(response.message, fixes.get(response.status))
            await anyio.sleep(response.retry_after or RETRY_SECONDS)
        return response.ok

    def _complain(self, cause: str, fix: str | None) -> None:
        if cause != self._complaint:
            self._complaint = cause
            fields = {"cause": cause, "fix": fix} if fix else {"cause": cause}
            log.warning("cannot keep the webhook's certificate; retrying", **fields)


def _host(hook: Object) -> str:
    """The name that the API server expects in the certificate."""
    address = hook["clientConfig"]
    if service := address.get("service"):
        return f"{service['name']}.{service['namespace']}.svc"
    return URL(address["url"]).raw_host or ""


def _trusted(hook: Object) -> list[bytes]:
    return certificates_in(base64.b64decode(hook["clientConfig"].get("caBundle") or ""))


def _including(certificate: bytes, trusted: list[bytes]) -> list[bytes]:
    return trusted if certificate in trusted else [*trusted, certificate][-MOST_TRUSTED:]


def _version_of(state: Object) -> Object:
    return {"resourceVersion": state["metadata"]["resourceVersion"]}


def _encoded(content: bytes) -> str:
    return base64.b64encode(content).decode()
