"""Where a replica takes questions. The leader answers them, and a standby passes them to it."""

import gzip
import os
import re
import socket
import ssl
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import anyio
import anyio.to_thread
import orjson
import structlog
from aiohttp import web
from prometheus_client import Counter

from muster.answers.access import Access, Forbidden, User
from muster.answers.answerer import Answerer, failure
from muster.answers.copying import Crashed, Outgrown
from muster.answers.remote import ASK, LARGEST_QUESTION, PING, TOKEN, post_directly
from muster.answers.turns import Busy, Turns
from muster.cluster.client import JSON, ApiError, Client
from muster.cluster.failures import BadQuestion, Unanswerable
from muster.cluster.response import NO_ANSWER
from muster.cluster.signpost import SERVER_NAME, Signpost, keep_signpost, read_signpost
from muster.controllers.replica import Replica
from muster.objects import Object
from muster.server.bodies import Bodies, TooLarge, TooSlow

log = structlog.get_logger()

QUERIES = Counter(
    "muster_queries_total",
    "Questions put to this replica: answered (also with not found or a bad manifest), forwarded to"
    " the leader, refused, unreadable, busy, not-ready or failed. The question is unknown if it was"
    " not read",
    ["question", "outcome"],
)

QUESTIONS = ("queues", "jobs", "nodes", "overview", "explain", "what-if", "forecast", "usage")
MOST_COPIES = 2
COPY_SECONDS = 30
COPY_BYTES = 256 << 20
TURN_SECONDS = 80
"""For waiting, reading the question, answering it and handing the answer over."""

_FORWARDED = "X-Muster-Forwarded"
_GZIP = "application/gzip"
_is_namespace = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?").fullmatch
_pack = partial(gzip.compress, compresslevel=1)

_REFUSALS = {
    "BadInput": (400, "unreadable"),
    "Unauthorized": (401, "refused"),
    "Forbidden": (403, "refused"),
    "TooLarge": (413, "unreadable"),
    "Busy": (429, "busy"),
    "Failed": (500, "failed"),
    "NotReady": (503, "not-ready"),
}
"""Each kind's status and its outcome in the metric."""


class _NotReady(Exception):
    pass


class Endpoint:
    def __init__(self, client: Client, namespace: str, replica: Replica) -> None:
        self._client = client
        self._namespace = namespace
        self._replica = replica
        self._access = Access(client)
        self._turns = Turns()
        self._bodies = Bodies("a question", LARGEST_QUESTION)
        self._copies = anyio.Semaphore(MOST_COPIES)
        self._signpost: Signpost | None = None
        self._opened = anyio.Event()
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        """It has no certificate until `open` has made one."""
        # A token with many groups is longer than the usual limit of a header.
        self.application = web.Application(
            handler_args={"handler_cancellation": True, "max_field_size": 1 << 16}
        )
        self.application.add_routes([web.post(ASK, self._take), web.post(PING, _ping)])

    async def open(self, host: str, port: int) -> None:
        """Not before scheduling has begun, because `cryptography` is slow to import."""
        while not self._replica.readiness()[0]:  # noqa: ASYNC110
            await anyio.sleep(0.05)
        try:
            certificate = await anyio.to_thread.run_sync(_certify, self.tls)
        except ValueError as error:
            log.error("cannot take questions", cause=str(error))
            return
        if host in ("", "0.0.0.0", "::"):
            host = os.environ.get("POD_IP") or socket.gethostname()
        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        self._signpost = Signpost(address, certificate, self._replica.pool.name)
        self._opened.set()
        log.info("taking questions", address=address)

    async def announce(self) -> None:
        """To be run while the replica leads."""
        await self._opened.wait()
        assert self._signpost
        await keep_signpost(self._client, self._namespace, self._signpost, self._replica.identity)

    async def _take(self, request: web.Request) -> web.StreamResponse:
        asked = "unknown"
        try:
            token = request.headers.get(TOKEN, "")
            user = await self._access.user_of(token) if token and token.isascii() else None
            if not user:
                return _refuse(asked, "Unauthorized", "the cluster does not accept the token")
            with anyio.fail_after(TURN_SECONDS):
                async with self._turns.of(user["username"]), self._bodies.read(request) as body:
                    question = _question_in(body)
                    asked = question["ask"]
                    if self._replica.term or _FORWARDED in request.headers:
                        outcome, response = "answered", await self._answer(question, user)
                    else:
                        outcome, response = "forwarded", await self._forward(body, token)
                    QUERIES.labels(asked, outcome).inc()
                    # Within the turn, so that answers which nobody reads cannot pile up.
                    with suppress(ConnectionError), anyio.move_on_after(COPY_SECONDS):
                        await response.prepare(request)
                        await response.write_eof()
                    return response
        except TooLarge as error:
            return _refuse(asked, "TooLarge", str(error))
        except BadQuestion as error:
            return _refuse(asked, "BadInput", str(error))
        except Forbidden as error:
            return _refuse(asked, "Forbidden", str(error))
        except (Busy, TooSlow, TimeoutError) as error:
            return _refuse(asked, "Busy", str(error) or "the question waited too long; try again")
        except _NotReady as error:
            return _refuse(asked, "NotReady", str(error))
        except ApiError as error:
            log.warning("cannot take a question", status=error.response.status, cause=str(error))
            return _refuse(asked, "NotReady", "it cannot ask the API server; its log says why")
        except Outgrown as error:
            log.warning("a question ran out of memory", question=asked)
            return _refuse(asked, "TooLarge", str(error))
        except Crashed as error:
            log.error("cannot answer a question", question=asked, cause=str(error))
            return _refuse(asked, "Failed", "a fault in Muster spoilt the answer; its log has more")
        except Unanswerable as error:
            return _refuse(asked, "Failed", str(error))

    async def _answer(self, question: Object, user: User) -> web.Response:
        named = question.get("namespace")
        home = named or question.get("home") or "default"
        needed = _namespaces_of_objects(question) or ([named] if named else [])
        for namespace in (*needed, home):
            if not (isinstance(namespace, str) and _is_namespace(namespace)):
                raise BadQuestion(f"{str(namespace)[:80]!r} is not the name of a namespace")
        visible = await self._access.visible_to(user, needed, home)
        async with self._copies:
            term = self._replica.term
            if not term or term.unsynced():
                raise _NotReady(f"it is not ready: {self._replica.readiness()[1]}")
            answerer = Answerer(
                term.engine, self._replica.pool, self._client, term.recorder, room=COPY_BYTES
            )
            body = await answerer.answer(question, visible, COPY_SECONDS, _pack)
        return web.Response(body=body, content_type=_GZIP)

    async def _forward(self, body: bytes, token: str) -> web.Response:
        signpost = await read_signpost(self._client, self._namespace)
        if not signpost or signpost == self._signpost:
            raise _NotReady("no replica leads")
        response = await post_directly(signpost, body, {TOKEN: token, _FORWARDED: "true"})
        if response.status == NO_ANSWER:
            raise _NotReady(f"a standby cannot reach the leader: {response.message}")
        content_type = _GZIP if response.ok else JSON
        return web.Response(status=response.status, body=response.body, content_type=content_type)


async def _ping(_: web.Request) -> web.Response:
    return web.Response(text="ok\n")


def _refuse(asked: str, kind: str, message: str) -> web.Response:
    status, outcome = _REFUSALS[kind]
    QUERIES.labels(asked, outcome).inc()
    return web.Response(status=status, body=failure(kind, message), content_type=JSON)


def _question_in(body: bytes) -> Object:
    with suppress(ValueError):
        question = orjson.loads(body)
        if isinstance(question, dict) and question.get("ask") in QUESTIONS:
            return question
    raise BadQuestion(f'a question is a JSON object whose "ask" is one of {", ".join(QUESTIONS)}')


def _namespaces_of_objects(question: Object) -> list[str]:
    objects = question.get("objects")
    found: set[str] = set()
    for each in objects if isinstance(objects, list) else ():
        match each:
            case {"metadata": {"namespace": str(namespace)}} if namespace:
                found.add(namespace)
    return sorted(found)


def _certify(tls: ssl.SSLContext) -> str:
    """The key never leaves this process, and is good for as long as a process can live."""
    from muster.controllers.key_pair import LIFETIME, KeyPair

    pair = KeyPair.make([SERVER_NAME], datetime.now(UTC), 20 * LIFETIME)
    pair.load_into(tls)
    return pair.certificate.decode()
