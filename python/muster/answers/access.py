"""Who is asking, and which namespaces they may see. The API server decides both."""

import hashlib
import json
import re
import time
from collections.abc import Sequence
from typing import Any, TypeAlias

import anyio

from muster.answers.turns import Busy
from muster.cluster.client import ApiError, Client
from muster.cluster.tally import count_request

User: TypeAlias = dict[str, Any]
"""As a TokenReview gives it: `username`, `uid`, `groups` and `extra`."""

REMEMBER_SECONDS = 10
MOST_NAMESPACES = 32
_MOST_REMEMBERED = 1024
_AT_ONCE = 4
_MOST_WAITING = 64
_ANSWER_SECONDS = 10
_service_account = re.compile(r"system:serviceaccount:([^:]+):[^:]+").fullmatch


class Forbidden(Exception):
    """The message is written for the user."""


class Access:
    """Its methods raise `ApiError` if a review fails, and `Busy`."""

    def __init__(self, client: Client) -> None:
        self._client = client
        # Anyone who can reach the port can cause a review, and reviews compete with binds.
        self._sending = anyio.Semaphore(_AT_ONCE)
        self._remembered: dict[bytes, tuple[float, dict[str, Any]]] = {}

    async def user_of(self, token: str) -> User | None:
        status = await self._review("authentication.k8s.io/v1/tokenreviews", {"token": token})
        return status["user"] if status.get("authenticated") else None

    async def visible_to(self, user: User, needed: Sequence[str], home: str) -> list[str] | None:
        """None is everything. Raises `Forbidden` unless that has all of `needed`, and something.

        Nothing lists a user's namespaces, so if none is needed, `home` and a ServiceAccount's own
        are tried.
        """
        if await self._may_list_pods(user, ""):
            return None
        if len(needed) > MOST_NAMESPACES:
            raise Forbidden(f"you may ask about at most {MOST_NAMESPACES} namespaces at once")
        tried = {*needed, home}
        if not needed and (account := _service_account(user["username"])):
            tried.add(account[1])
        visible = [each for each in sorted(tried) if await self._may_list_pods(user, each)]
        if refused := [each for each in needed if each not in visible] or (
            [] if visible else [home]
        ):
            raise Forbidden(
                f'{user["username"]} may not list pods in namespace "{refused[0]}"; '
                "name one of yours with -n, or in the kubeconfig's context"
            )
        return visible

    async def _may_list_pods(self, user: User, namespace: str) -> bool:
        spec = {key: user[key] for key in ("uid", "groups", "extra") if key in user} | {
            "user": user["username"],
            "resourceAttributes": {"verb": "list", "resource": "pods", "namespace": namespace},
        }
        status = await self._review("authorization.k8s.io/v1/subjectaccessreviews", spec)
        return status.get("allowed") is True

    async def _review(self, path: str, spec: dict[str, Any]) -> dict[str, Any]:
        body = json.dumps({"spec": spec}).encode()
        key, now = hashlib.sha256(body).digest(), time.monotonic()
        if (known := self._remembered.get(key)) and now < known[0]:
            return known[1]
        if self._sending.statistics().tasks_waiting >= _MOST_WAITING:
            raise Busy("it is checking too many credentials; try again")
        async with self._sending:
            response = await self._client.request(
                "POST", f"/apis/{path}", body, seconds=_ANSWER_SECONDS
            )
        count_request("review", response.status)
        if not response.ok:
            raise ApiError(response)
        status: dict[str, Any] = response.json()["status"]
        self._remembered.pop(key, None)
        self._remembered[key] = now + REMEMBER_SECONDS, status
        if len(self._remembered) > _MOST_REMEMBERED:
            del self._remembered[next(iter(self._remembered))]
        return status
