"""What each admission webhook makes of a request. They are called in this order:

    /profile   changes a pod by the profiles that select it, so that the rest see it changed
    /user      labels work with its submitter
    /mutate    hands out cards to Muster's pods
    /queue     holds back work that carries a queue label
    /validate  refuses bad pods

The API server validates only after every mutation. A container that another webhook adds is there
by then, and so cannot be taken for a misspelt one.
"""

import base64
from typing import NamedTuple

import orjson

from muster import _native
from muster.config import Pool, Settings
from muster.config.systems import scheduler_names
from muster.objects import Object
from muster.server.attribution import attribute
from muster.server.copied_pods import forget_binding
from muster.server.delivery import deliver
from muster.server.gpu_dialects import Untranslatable
from muster.server.pods import Changes, containers_of
from muster.server.profiles.apply import apply_profiles
from muster.server.profiles.catalog import Catalog
from muster.server.qos_rules import contradiction
from muster.server.translation import translate

MOST_CONTAINERS = 256
"""Each may be given many times its own size in variables."""


class NotReady(Exception):
    """Its text is what Muster has not read yet."""


class Verdict(NamedTuple):
    outcome: str
    """As a metric's label."""
    fields: Object
    """Of the response."""


_PASSED = Verdict("passed", {})


def refusal(cause: str) -> Verdict:
    status = {"code": 400, "reason": "BadRequest", "message": cause}
    return Verdict("refused", {"allowed": False, "status": status})


class Judges:
    def __init__(self, pool: Pool, catalog: Catalog) -> None:
        self._pool = pool
        self._catalog = catalog
        self._door: tuple[Settings, _native.Door] | None = None

    async def profile(self, request: Object, settings: Settings) -> Verdict:
        if not _is_new_pod(request):
            return _PASSED
        if (book := await self._catalog.rulebook(settings, request["namespace"])) is None:
            raise NotReady("its profiles")
        return _changing(apply_profiles(request["object"], request["namespace"], book))

    async def user(self, request: Object, _: Settings) -> Verdict:
        return _changing(attribute(request["object"]["metadata"], request["userInfo"]["username"]))

    async def mutate(self, request: Object, settings: Settings) -> Verdict:
        if not self._is_ours(request, settings):
            return _PASSED
        pod, shares = request["object"], settings.shares
        if (count := len(containers_of(pod))) > MOST_CONTAINERS:
            return refusal(f"it has {count} containers, and at most {MOST_CONTAINERS}; divide it")
        try:
            return _changing(forget_binding(pod), translate(pod, shares), deliver(pod, shares))
        except Untranslatable as cause:
            return refusal(str(cause))

    async def queue(self, request: Object, settings: Settings) -> Verdict:
        if self._door is None or self._door[0] is not settings:
            self._door = settings, _native.Door(settings.to_json(), self._pool.name)
        is_new = request["operation"] == "CREATE"
        patch, warning = self._door[1].review(orjson.dumps(request["object"]), is_new)
        return _changing(Changes(orjson.loads(patch or "[]"), [warning] if warning else []))

    async def validate(self, request: Object, settings: Settings) -> Verdict:
        """A class matters on the node, whichever scheduler has put the pod there."""
        pod, is_ours = request["object"], self._is_ours(request, settings)
        cause = contradiction(pod, "koordinator" in settings.take_over)
        if cause is None and is_ours:
            cause = _native.check_pod(orjson.dumps(pod))
        return _PASSED if cause is None else refusal(cause)

    def _is_ours(self, request: Object, settings: Settings) -> bool:
        """The chart sends nothing else, unless its configuration or the settings were edited."""
        names = scheduler_names(settings.take_over)
        return _is_new_pod(request) and self._pool.binds(request["object"], names)


def _is_new_pod(request: Object) -> bool:
    return bool(request["operation"] == "CREATE" and request["kind"]["kind"] == "Pod")


def _changing(*steps: Changes) -> Verdict:
    patch = [operation for step in steps for operation in step.patch]
    warnings = [warning for step in steps for warning in step.warnings]
    if not patch:
        return Verdict("passed", {"warnings": warnings})
    encoded = base64.b64encode(orjson.dumps(patch)).decode()
    return Verdict("changed", {"patchType": "JSONPatch", "patch": encoded, "warnings": warnings})
