"""Finds what is wrong with profiles, and tells their owners: by an Event, the log and a metric."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import orjson
import structlog
from prometheus_client import Gauge

from muster.cluster.client import Client
from muster.cluster.events import warning_event
from muster.cluster.response import NO_ANSWER, Response
from muster.cluster.tally import count_request
from muster.objects import Object
from muster.server.profiles.apply import Rulebook
from muster.server.profiles.profile import Profile
from muster.server.profiles.strategic_merge import merged

log = structlog.get_logger()

VALID = Gauge(
    "muster_profile_valid", "1 for a profile in force, 0 for one with a flaw", ["profile"]
)

ANSWER_SECONDS = 5.0


class Inspector:
    def __init__(
        self, client: Client, namespace: str, identity: str, on_verdict: Callable[[], None]
    ) -> None:
        self._client = client
        self._namespace = namespace
        self._identity = identity
        self._on_verdict = on_verdict
        self._verdicts: dict[bytes, str | None] = {}
        """The flaw of each patch that was tried: "" if it has none, and None if no answer came."""
        self._logged: set[str] = set()
        self._announced: set[str] = set()

    def has_tried(self, profiles: Iterable[Profile]) -> bool:
        return all(each.trial in self._verdicts for each in profiles if each.trial)

    def judged(self, profile: Profile) -> Profile:
        flaw = self._verdicts.get(profile.trial)
        return replace(profile, flaw=flaw) if flaw else profile

    async def try_patches(self, profiles: Iterable[Profile]) -> None:
        """A value of the wrong type would make the API server refuse every pod that got it.

        It answers 400 to such a value, and 422 to a template that is only incomplete.
        """
        trials = {each.trial for each in profiles if each.trial}
        self._verdicts = {key: flaw for key, flaw in self._verdicts.items() if key in trials}
        path = (
            f"/api/v1/namespaces/{self._namespace}/podtemplates?dryRun=All&fieldValidation=Ignore"
        )
        for trial in sorted(each for each in trials if self._verdicts.get(each) is None):
            template = {"metadata": {"name": "trial"}, "template": merged({}, orjson.loads(trial))}
            flaw = None
            if response := await self._post(path, template, "profile"):
                flaw = f"spec.patch: {response.message}" if response.status == 400 else ""
            is_news = flaw is not None or trial not in self._verdicts
            self._verdicts[trial] = flaw
            if is_news:
                self._on_verdict()

    async def report(self, book: Rulebook) -> None:
        VALID.clear()
        findings: dict[str, tuple[Profile, str, str]] = {}
        for profile in book.profiles:
            flaw = profile.flaw_in(book.pool, book.priority_classes)
            VALID.labels(profile.name).set(not flaw)
            said = [("InvalidProfile", f" is not applied: {flaw}")] if flaw else []
            for reason, text in [*said, *(("FieldIgnored", f": {it}") for it in profile.ignored)]:
                message = f"profile {profile.name}{text}"
                findings[f"{profile.origin} {message}"] = profile, reason, message
        for occasion in sorted(findings.keys() - self._logged):
            log.warning("a profile is not honoured", cause=findings[occasion][2])
        self._logged = set(findings)
        self._announced &= self._logged
        for occasion in sorted(findings.keys() - self._announced):
            profile, reason, message = findings[occasion]
            path, event = warning_event(profile.origin, occasion, reason, message, self._identity)
            if await self._post(path, event, "event"):
                self._announced.add(occasion)

    async def _post(self, path: str, body: Object, purpose: str) -> Response | None:
        """None if it is worth another try."""
        response = await self._client.request(
            "POST", path, orjson.dumps(body), seconds=ANSWER_SECONDS
        )
        count_request(purpose, response.status)
        return None if response.status in (NO_ANSWER, 429) or response.status >= 500 else response
