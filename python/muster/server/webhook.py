"""Serves the admission webhooks: takes each review, has it judged, and answers."""

import re
import ssl
from collections.abc import Awaitable, Callable
from datetime import datetime
from functools import partial

import orjson
from aiohttp import web
from prometheus_client import Counter, Gauge

from muster.config import Pool, Settings
from muster.objects import Object
from muster.server.bodies import Bodies, TooLarge, TooSlow
from muster.server.judges import Judges, NotReady, Verdict, refusal
from muster.server.profiles.catalog import Catalog

ADMISSIONS = Counter(
    "muster_admissions_total",
    "Calls of the webhooks profile, user, mutate, validate and queue: passed, changed, refused,"
    " unreadable, or not-ready before the settings and profiles are read",
    ["webhook", "outcome"],
)
EXPIRY = Gauge(
    "muster_webhook_certificate_expiry_timestamp_seconds",
    "When the certificate that this replica serves expires; 0 while it has none",
)

# The API server takes a body of 3 MiB, which grows when it is defaulted and wrapped in a review.
LARGEST_REVIEW = 8 << 20

Judge = Callable[[Object, Settings], Awaitable[Verdict]]

_MISSHAPEN = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
_find_uid = re.compile(rb'"request":\{"uid":"([-\w]{1,64})"').search
"""As the API server writes it, near the start of a review."""


class Webhook:
    def __init__(
        self, settings: Callable[[], Settings | None], pool: Pool, catalog: Catalog
    ) -> None:
        """`settings` gives those in force, or None before there are any."""
        self._settings = settings
        self._bodies = Bodies("a review", LARGEST_REVIEW)
        self._certificate: ssl.SSLContext | None = None
        # A listener cannot change its context, but each handshake can.
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.sni_callback = self._choose_certificate
        self.application = web.Application()
        judges = Judges(pool, catalog)
        for judge in (judges.profile, judges.user, judges.mutate, judges.queue, judges.validate):
            name = judge.__name__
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
        try:
            async with self._bodies.read(call) as body:
                return await self._judge(name, judge, body)
        except TooLarge as error:
            return _unreadable(name, error.start, 413, str(error))
        except (TooSlow, ConnectionError) as error:
            return _unreadable(name, b"", 408, str(error))

    async def _judge(self, name: str, judge: Judge, body: bytes) -> web.Response:
        try:
            if (settings := self._settings()) is None:
                # The defaults would let a share run without the limits that the operator chose.
                raise NotReady("its settings")
            request = orjson.loads(body)["request"]
            return _answer(name, request["uid"], await judge(request, settings))
        except NotReady as missing:
            ADMISSIONS.labels(name, "not-ready").inc()
            return web.Response(status=503, text=f"Muster has not read {missing} yet\n")
        except _MISSHAPEN as error:
            cause = f"{type(error).__name__}: {str(error)[:200]!a}"
            return _unreadable(name, body, 400, f"not an AdmissionReview ({cause})")


def _answer(name: str, uid: str, verdict: Verdict) -> web.Response:
    response = {"uid": uid, "allowed": True} | verdict.fields
    review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
    body = orjson.dumps(review)
    ADMISSIONS.labels(name, verdict.outcome).inc()
    return web.Response(body=body, content_type="application/json")


def _unreadable(name: str, start: bytes, status: int, cause: str) -> web.Response:
    """An error leaves the object to the failure policy, which by default lets it in unchanged.

    A pod that got past /mutate in that way would see every card of its node, so it is refused.
    """
    if name == "mutate" and (uid := _find_uid(start, 0, 1024)):
        verdict = refusal(f"Muster cannot read this pod, so make it smaller or simpler: {cause}")
        return _answer(name, uid[1].decode(), verdict._replace(outcome="unreadable"))
    ADMISSIONS.labels(name, "unreadable").inc()
    return web.Response(status=status, text=f"{cause}\n")
