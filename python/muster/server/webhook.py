"""The admission webhooks.

For Muster's pods, /mutate hands out cards and /validate refuses. They are two because the API
server validates only after every mutation. A container that another webhook adds is there by then,
and so cannot be taken for a misspelt one. /queue holds back work that carries a queue label.
/profile comes before all three, so that they see a pod as its profiles have left it.
"""

import base64
import ssl
from collections.abc import Awaitable, Callable
from datetime import datetime
from functools import partial
from typing import Any

import orjson
from aiohttp import web
from prometheus_client import Counter, Gauge

from muster import _native
from muster.config import Pool, Settings
from muster.config.systems import scheduler_names
from muster.server.copies import forget_booking
from muster.server.delivery import deliver
from muster.server.gpu_dialects import Untranslatable
from muster.server.profiles.apply import apply_profiles
from muster.server.profiles.catalog import Catalog
from muster.server.qos_rules import contradiction
from muster.server.translation import translate

ADMISSIONS = Counter(
    "muster_admissions_total",
    "Calls of the webhooks profile, mutate, validate and queue: passed, changed, refused,"
    " unreadable, or not-ready before the settings and profiles are read",
    ["webhook", "outcome"],
)
EXPIRY = Gauge(
    "muster_webhook_certificate_expiry_timestamp_seconds",
    "When the certificate that this replica serves expires; 0 while it has none",
)

# The API server takes a body of 3 MiB, which grows when it is defaulted and wrapped in a review.
LARGEST_REVIEW = 8 << 20

Object = dict[str, Any]
Verdict = tuple[str, Object]
"""The outcome, as a metric's label, and the fields of the response."""
Judge = Callable[[Object, Settings], Verdict | Awaitable[Verdict]]


class _NotReady(Exception):
    """Its text is what Muster has not read yet."""


class Webhook:
    def __init__(
        self, settings: Callable[[], Settings | None], pool: Pool, catalog: Catalog
    ) -> None:
        """`settings` gives those in force, or None before there are any."""
        self._settings = settings
        self._pool = pool
        self._catalog = catalog
        self._certificate: ssl.SSLContext | None = None
        # A listener cannot change its context, but each handshake can.
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.sni_callback = self._choose_certificate
        self.application = web.Application(client_max_size=LARGEST_REVIEW)
        self._door: tuple[Settings, _native.Door] | None = None
        judges: dict[str, Judge] = {
            "profile": self._profile,
            "mutate": partial(_mutate, pool),
            "validate": partial(_validate, pool),
            "queue": self._queue,
        }
        for name, judge in judges.items():
            self.application.router.add_post(f"/{name}", partial(self._review, name, judge))

    def use_certificate(self, context: ssl.SSLContext, expires: datetime) -> None:
        self._certificate = context
        EXPIRY.set(expires.timestamp())

    def has_certificate(self) -> bool:
        return self._certificate is not None

    def _choose_certificate(
        self, connection: ssl.SSLObject | ssl.SSLSocket, _name: str | None, _listener: object
    ) -> int | None:
        if self._certificate is None:
            return ssl.ALERT_DESCRIPTION_HANDSHAKE_FAILURE
        connection.context = self._certificate
        return None

    async def _review(self, name: str, judge: Judge, call: web.Request) -> web.Response:
        body = await call.read()
        try:
            if (settings := self._settings()) is None:
                # The defaults would let a share run without the limits that the operator chose.
                raise _NotReady("its settings")
            request = orjson.loads(body)["request"]
            response = {"uid": request["uid"], "allowed": True}
            verdict = judge(request, settings)
            outcome, fields = verdict if isinstance(verdict, tuple) else await verdict
        except _NotReady as missing:
            ADMISSIONS.labels(name, "not-ready").inc()
            return web.Response(status=503, text=f"Muster has not read {missing} yet\n")
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            ADMISSIONS.labels(name, "unreadable").inc()
            return web.Response(status=400, text=f"not an AdmissionReview: {error!r}\n")
        ADMISSIONS.labels(name, outcome).inc()
        review = {
            "apiVersion": "admission.k8s.io/v1",
            "kind": "AdmissionReview",
            "response": response | fields,
        }
        return web.Response(body=orjson.dumps(review), content_type="application/json")

    async def _profile(self, request: Object, settings: Settings) -> Verdict:
        if not _is_new_pod(request):
            return "passed", {}
        if (book := await self._catalog.rulebook(settings, request["namespace"])) is None:
            raise _NotReady("its profiles")
        patch, warnings = apply_profiles(request["object"], request["namespace"], book)
        return _change(orjson.dumps(patch), warnings) if patch else ("passed", {})

    def _queue(self, request: Object, settings: Settings) -> Verdict:
        if self._door is None or self._door[0] is not settings:
            self._door = settings, _native.Door(settings.to_json(), self._pool.name)
        is_new = request["operation"] == "CREATE"
        patch, warning = self._door[1].review(orjson.dumps(request["object"]), is_new)
        warnings = [warning] if warning else []
        return _change(patch.encode(), warnings) if patch else ("passed", {"warnings": warnings})


def _is_new_pod(request: Object) -> bool:
    return bool(request["operation"] == "CREATE" and request["kind"]["kind"] == "Pod")


def _is_ours(pool: Pool, request: Object, settings: Settings) -> bool:
    """The chart sends nothing else, unless its configuration or the settings were edited."""
    names = scheduler_names(settings.take_over)
    return _is_new_pod(request) and pool.binds(request["object"], names)


def _mutate(pool: Pool, request: Object, settings: Settings) -> Verdict:
    if not _is_ours(pool, request, settings):
        return "passed", {}
    pod = request["object"]
    try:
        steps = forget_booking(pod), translate(pod, settings.shares), deliver(pod, settings.shares)
    except Untranslatable as cause:
        return _refusal(str(cause))
    patch = [operation for step in steps for operation in step.patch]
    warnings = [warning for step in steps for warning in step.warnings]
    return _change(orjson.dumps(patch), warnings) if patch else ("passed", {})


def _validate(pool: Pool, request: Object, settings: Settings) -> Verdict:
    """A class matters on the node, whichever scheduler has put the pod there."""
    pod, is_ours = request["object"], _is_ours(pool, request, settings)
    cause = contradiction(pod, "koordinator" in settings.take_over)
    if cause is None and is_ours:
        cause = _native.check_pod(orjson.dumps(pod))
    return ("passed", {}) if cause is None else _refusal(cause)


def _change(patch: bytes, warnings: list[str]) -> Verdict:
    encoded = base64.b64encode(patch).decode()
    return "changed", {"patchType": "JSONPatch", "patch": encoded, "warnings": warnings}


def _refusal(cause: str) -> Verdict:
    status = {"code": 400, "reason": "BadRequest", "message": cause}
    return "refused", {"allowed": False, "status": status}
