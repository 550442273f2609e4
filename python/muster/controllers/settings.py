"""Follows the settings in the ConfigMap, on every replica.

Good settings are applied at once. Bad ones are refused whole, and the last good ones stay. For that
to hold across a restart too, the last good text is copied to an annotation on the ConfigMap.
"""

import asyncio
import json
from collections.abc import Callable
from typing import Any, NamedTuple

import anyio
import structlog
from prometheus_client import Gauge

from muster.cluster.client import JSON, MERGE_PATCH, Client
from muster.cluster.decoded import NamedObject
from muster.cluster.events import warning_event
from muster.cluster.response import NO_ANSWER
from muster.cluster.tally import count_request
from muster.cluster.watch import Source, Watch
from muster.config import ORDINARY, Pool, Problem, Settings, SettingsError, parse_settings
from muster.config.pool import LABEL as POOL

log = structlog.get_logger()

NAME = "muster"
KEY = "config.yaml"
LAST_GOOD = "muster.sh/last-good-config"
RETRY_SECONDS = 5

VALID = Gauge("muster_settings_valid", "0 while the ConfigMap holds settings that were refused")
VALID.set(1)
REFUSED = Gauge("muster_settings_refused", "1 for each key at fault in refused settings", ["key"])


class _Write(NamedTuple):
    method: str
    path: str
    content_type: str
    body: dict[str, Any]


class SettingsFollower:
    def __init__(
        self,
        client: Client,
        namespace: str,
        identity: str,
        apply: Callable[[Settings], None],
        pool: Pool = ORDINARY,
        read_only: bool = False,
    ) -> None:
        """`apply` is first called when the ConfigMap has been looked for. It may refuse."""
        self._read_only = read_only
        self._client = client
        self._namespace = namespace
        self._identity = identity
        self._apply = apply
        self._pool = pool
        self._path = f"/api/v1/namespaces/{namespace}/configmaps"
        self._data: dict[str, str] | None = None
        self._good: str | None = None
        self._missing = False
        self._refused = False
        self._writes: dict[str, _Write] = {}
        self._has_writes = asyncio.Event()

    async def run(self) -> None:
        source = Source("configmaps", self._path, name=NAME)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(Watch(self._client, source, NamedObject(self._observe)).run)
            if not self._read_only:
                tasks.start_soon(self._write)

    def _observe(self, configmap: dict[str, Any] | None) -> None:
        if configmap is None:
            self._on_missing()
            return
        self._missing = False
        metadata, data = configmap["metadata"], configmap.get("data") or {}
        if (pool := metadata.get("labels", {}).get(POOL, self._pool.name)) != self._pool.name:
            # It would take that release's lease, and schedule beside this pool's own Muster.
            log.error(
                "the settings are another pool's; not using them",
                cause=f"ConfigMap {self._namespace}/{NAME} has the label {POOL}={pool!r}",
                fix=f"run with --pool={pool!r}, or correct --namespace",
            )
            return
        saved = metadata.get("annotations", {}).get(LAST_GOOD)
        if data != self._data:
            self._data = data
            self._on_change(data, metadata, saved)
        self._save_good(metadata, saved)

    def _on_missing(self) -> None:
        if not self._missing:
            log.warning(
                "the settings ConfigMap is missing",
                configmap=f"{self._namespace}/{NAME}",
                using=self._fall_back(None),
                fix="install the Helm chart, or check --namespace",
            )
        self._missing, self._data = True, None
        self._show([])

    def _on_change(self, data: dict[str, str], metadata: dict[str, Any], saved: str | None) -> None:
        try:
            if data and KEY not in data:
                raise SettingsError([Problem(KEY, f"missing; the ConfigMap has {sorted(data)}")])
            self._use(data.get(KEY, ""))
        except SettingsError as error:
            using = self._fall_back(saved)
            self._show(error.problems)
            log.error("settings refused", key=error.problems[0].key, cause=str(error), using=using)
            self._announce(metadata, f"Settings refused; using {using}. {error}")
        else:
            self._show([])
            log.info("settings applied", version=metadata["resourceVersion"])

    def _use(self, text: str) -> None:
        self._apply(parse_settings(text))
        self._good = text

    def _fall_back(self, saved: str | None) -> str:
        """See that some settings are in force, and say which."""
        if self._good is None:
            try:
                self._use(saved or "")
            except SettingsError:
                self._use("")
        return "the last good settings" if self._good else "the defaults"

    def _show(self, problems: list[Problem]) -> None:
        self._refused = bool(problems)
        VALID.set(not problems)
        REFUSED.clear()
        for problem in problems[:20]:
            REFUSED.labels(problem.key).set(1)

    def _save_good(self, metadata: dict[str, Any], saved: str | None) -> None:
        # Replicas can remember different texts, so while the settings are bad, any copy stands.
        self._writes.pop("settings", None)
        if saved == self._good or (saved is not None and self._refused):
            return
        if saved is None and parse_settings(self._good or "") == Settings():
            return
        patch = {
            "resourceVersion": metadata["resourceVersion"],
            "annotations": {LAST_GOOD: self._good},
        }
        write = _Write("PATCH", f"{self._path}/{NAME}", MERGE_PATCH, {"metadata": patch})
        self._writes["settings"] = write
        self._has_writes.set()

    def _announce(self, metadata: dict[str, Any], message: str) -> None:
        about = {"apiVersion": "v1", "kind": "ConfigMap", "namespace": self._namespace}
        about |= {"name": NAME, "uid": metadata["uid"]}
        revision = f"{metadata['uid']}/{metadata['resourceVersion']}"
        path, event = warning_event(about, revision, "InvalidSettings", message, self._identity)
        self._writes["event"] = _Write("POST", path, JSON, event)
        self._has_writes.set()

    async def _write(self) -> None:
        """Send the latest write of each purpose. Both are safe to repeat, and need no lease."""
        while await self._has_writes.wait():
            self._has_writes.clear()
            while self._writes:
                purpose, write = self._writes.popitem()
                body = json.dumps(write.body).encode()
                response = await self._client.request(
                    write.method, write.path, body, write.content_type
                )
                count_request(purpose, response.status)
                if response.status in (NO_ANSWER, 429) or response.status >= 500:
                    self._writes.setdefault(purpose, write)
                    await anyio.sleep(response.retry_after or RETRY_SECONDS)
                elif not response.ok and response.status != 409:
                    log.warning("cannot write", path=write.path, cause=response.message)
