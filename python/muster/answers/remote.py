"""Puts a question to the scheduler: through the API server's service proxy, or else directly."""

import gzip
import os
import zlib
from collections.abc import Mapping

import anyio
import orjson

from muster.cluster.client import ApiError, Client, connect
from muster.cluster.credentials import CredentialsError
from muster.cluster.failures import BadQuestion, Unanswerable
from muster.cluster.response import NO_ANSWER, Response
from muster.cluster.signpost import NAME, Signpost, read_signpost
from muster.objects import Object

ASK = "/v1/ask"
PING = "/v1/ping"
TOKEN = "X-Muster-Token"
"""The service proxy removes `Authorization`."""
LARGEST_QUESTION = 4 << 20

_ANSWER_SECONDS = 90
_PING_SECONDS = 3
_NOT_HERE = ("NotReady", "Busy", "Unauthorized", "TooLarge")
"""Failures that say nothing of the question, so that another engine may yet answer it."""


class OutOfReach(Exception):
    """The scheduler gives no answer. The message says why."""


async def ask_scheduler(client: Client, namespace: str, question: Object) -> Object:
    """The answer may be a failure. Raises `Unanswerable` if the API server itself is away."""
    signpost = await _find_leader(client, namespace)
    token = os.environ.get("MUSTER_TOKEN", "").strip() or client.token
    if not token:
        raise OutOfReach("it takes a bearer token, and you have none; put one in $MUSTER_TOKEN")
    if not (token.isascii() and token.isprintable()):
        raise BadQuestion("$MUSTER_TOKEN holds a character that no token has")
    try:
        body = orjson.dumps(question | {"home": question.get("home") or client.namespace})
    except orjson.JSONEncodeError as error:
        raise BadQuestion(f"the question cannot be put as JSON: {error}") from error
    if len(body) > LARGEST_QUESTION:
        raise OutOfReach(f"it takes no question of more than {LARGEST_QUESTION >> 20} MiB")

    proxy = f"/api/v1/namespaces/{namespace}/services/https:muster:queries/proxy"
    response = await _post(client, proxy, body, {TOKEN: token})
    if _lacks_endpoints(response):
        response = await post_directly(signpost, body, {TOKEN: token})
    answer = _answer_in(response)
    if "error" in answer and answer["error"]["kind"] in _NOT_HERE:
        raise OutOfReach(answer["error"]["message"])
    return answer


async def post_directly(signpost: Signpost, body: bytes, headers: Mapping[str, str]) -> Response:
    """Nothing is sent to a server that lacks the signpost's certificate."""
    try:
        async with connect(signpost) as leader:
            return await _post(leader, "", body, headers)
    except (CredentialsError, ValueError) as error:
        return Response.unanswered(signpost.address, error)


async def _find_leader(client: Client, namespace: str) -> Signpost:
    try:
        signpost = await read_signpost(client, namespace)
    except ApiError as error:
        if error.response.status == NO_ANSWER:
            raise Unanswerable(f"cannot reach the cluster: {error}") from error
        if error.response.status == 401:
            raise Unanswerable(f"{client.server} does not accept your credentials") from error
        if error.response.status != 403:
            raise OutOfReach(str(error)) from error
        raise OutOfReach(
            f"you may not read the Lease {namespace}/{NAME}: "
            "check --muster-namespace, and the chart's value queries.enabled"
        ) from error
    if not signpost:
        raise OutOfReach(f"none has taken questions in {namespace} yet")
    return signpost


async def _post(client: Client, root: str, body: bytes, headers: Mapping[str, str]) -> Response:
    """A slow answer is waited for as long as the server shows signs of life."""
    response = Response(NO_ANSWER, b"")

    async def give_up_on_silence() -> None:
        nonlocal response
        while True:
            await anyio.sleep(1)
            response = await client.request("POST", root + PING, seconds=_PING_SECONDS)
            if response.status == NO_ANSWER:
                response = Response(NO_ANSWER, f"it is silent: {response.message}".encode())
                tasks.cancel_scope.cancel()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(give_up_on_silence)
        answer = await client.request(
            "POST", root + ASK, body, seconds=_ANSWER_SECONDS, headers=headers
        )
        tasks.cancel_scope.cancel()
        return answer
    return response


def _lacks_endpoints(response: Response) -> bool:
    return response.status == 404 or (
        response.status == 503 and response.message.startswith("no endpoints available")
    )


def _answer_in(response: Response) -> Object:
    try:
        answer = orjson.loads(gzip.decompress(response.body) if response.ok else response.body)
    except (ValueError, OSError, EOFError, zlib.error):
        answer = None
    match answer:
        case {"error": {"kind": str(), "message": str()}}:
            return dict(answer)
        case dict() if response.ok and "error" not in answer:
            return answer
    raise OutOfReach("what it sent is no answer" if response.ok else response.message)
