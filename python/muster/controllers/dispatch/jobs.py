"""The kinds of job that can be dispatched, and what admission has written on one."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self
from urllib.parse import quote

from muster import _native
from muster.cluster.nesting import ENGINE_LEVELS, is_within
from muster.config import ORDINARY, Pool, Settings
from muster.objects import Object
from muster.objects.times import read_timestamp, timestamp

ADMISSION = "muster.sh/admission"
BOOKING = "muster.sh/booking"
REASON = "muster.sh/reason"
CHECKS = "check.muster.sh/"
CHECK = f"{CHECKS}dispatch"
WORKER = "muster.sh/worker"
CLUSTER = "muster.sh/worker-cluster"
PASSED_OVER = "muster.sh/passed-over"
PROBLEM = "muster.sh/worker-problem"
UNREACHABLE_SINCE = "muster.sh/worker-unreachable-since"

MANAGERS = ("muster.sh/dispatch", "kueue.x-k8s.io/multikueue")
_DAY = 86400
"""No bar is this long, so one that ends later was not written here."""
_ENDINGS = ("Complete", "Completed", "Succeeded", "Failed")


class Kind(NamedTuple):
    api_version: str
    name: str
    plural: str
    suspend: str
    managed_by: str
    finished_if: tuple[str, ...] = ()

    @property
    def resource(self) -> str:
        """The same in every version."""
        return f"{self.plural}.{self.api_version.partition('/')[0]}"

    @property
    def is_batch_job(self) -> bool:
        return self.resource == "jobs.batch"

    def path(self, namespace: str = "", name: str = "") -> str:
        scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
        return f"/apis/{self.api_version}{scope}/{self.plural}/{quote(name, safe='')}".rstrip("/")


def dispatched_kinds(settings: Settings) -> list[Kind]:
    rows = _native.dispatched_kinds(settings.to_json())
    return [
        Kind(version, name, plural, suspend, managed_by, tuple(finished_if))
        for version, name, plural, suspend, managed_by, *finished_if in rows
    ]


class Key(NamedTuple):
    """A job and its copies all have the same."""

    kind: Kind
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind.name} {self.namespace}/{self.name}"


class Bar(NamedTuple):
    """Keeps a job from a worker that has let it down."""

    cause: str
    until: float


@dataclass(frozen=True)
class Queued:
    """An object that goes through admission, on the manager or on a worker."""

    kind: Kind
    state: Object

    def __post_init__(self) -> None:
        # Often the larger part of it.
        self.metadata.pop("managedFields", None)

    @property
    def metadata(self) -> Object:
        metadata: Object = self.state["metadata"]
        return metadata

    @property
    def path(self) -> str:
        return self.kind.path(self.metadata["namespace"], self.metadata["name"])

    @property
    def uid(self) -> str:
        return str(self.metadata["uid"])

    @property
    def version(self) -> str:
        return str(self.metadata["resourceVersion"])

    @property
    def labels(self) -> dict[str, str]:
        return self.metadata.get("labels") or {}

    @property
    def annotations(self) -> dict[str, str]:
        return self.metadata.get("annotations") or {}

    @property
    def status(self) -> Object:
        status = self.state.get("status")
        return status if isinstance(status, dict) else {}

    @cached_property
    def booking(self) -> Object:
        """Empty until its cluster's Muster has written one."""
        try:
            booking: Object = json.loads(self.annotations[BOOKING])
            is_own = booking["uid"] == self.uid
        except (ValueError, KeyError, TypeError, RecursionError):
            return {}
        # The rest names a node for each pod, and may be large.
        return {key: booking.get(key) for key in ("phase", "expired", "pool")} if is_own else {}

    @property
    def phase(self) -> str | None:
        """Anyone can set the label, so that is believed only when it pauses."""
        phase: str | None = self.booking.get("phase")
        return "Paused" if phase and self.labels.get(ADMISSION) == "Paused" else phase

    @property
    def has_place(self) -> bool:
        return self.phase in ("Reserved", "Admitted")

    @property
    def verdict(self) -> str:
        """That of the check `dispatch`, without its words."""
        return _verdict(self.annotations.get(CHECK, "Pending"))

    @property
    def is_suspended(self) -> bool:
        return bool(field(self.state, self.kind.suspend))

    @property
    def is_deleted(self) -> bool:
        return "deletionTimestamp" in self.metadata

    @property
    def is_finished(self) -> bool:
        if self.kind.finished_if:
            return any(_holds(self.state, each) for each in self.kind.finished_if)
        return any(has_condition(self.status, ending) for ending in _ENDINGS)


class Job(Queued):
    """The original, on the manager."""

    @classmethod
    def read(cls, kind: Kind, state: Object, pool: Pool = ORDINARY) -> Self | None:
        """None if it is not ours to dispatch, or only waits: a long queue takes no memory here."""
        # Admission has not read a deeper one as it is now, and a copy might lack a part of it.
        if field(state, kind.managed_by) not in MANAGERS or not is_within(state, ENGINE_LEVELS):
            return None
        job = cls(kind, state)
        is_ours = job.phase is not None and (job.booking["pool"] or "") == pool.name
        return job if is_ours and (job.has_place or job.worker is not None) else None

    @property
    def worker(self) -> str | None:
        return self.annotations.get(WORKER)

    @property
    def cluster(self) -> str | None:
        """The one that its worker was when it was chosen."""
        return self.annotations.get(CLUSTER)

    def bars(self, now: float) -> dict[str, Bar]:
        """Those that still hold, by worker."""
        try:
            stored = json.loads(self.annotations[PASSED_OVER])
            bars = {
                worker: Bar(str(each["cause"]), read_timestamp(each["until"]) or 0)
                for worker, each in stored.items()
            }
            return {worker: bar for worker, bar in bars.items() if now < bar.until < now + _DAY}
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            return {}

    @property
    def is_leaving(self) -> bool:
        """Whether it must give up its worker."""
        return self.is_deleted or not self.has_place or self.verdict in ("Retry", "Rejected")

    @property
    def may_start(self) -> bool:
        """Whether nothing but dispatch itself holds it back."""
        others = (
            value
            for key, value in self.annotations.items()
            if key.startswith(CHECKS) and key != CHECK
        )
        is_cleared = all(_verdict(each) == "Ready" for each in others)
        return is_cleared and not self.is_leaving and not self.is_finished

    @property
    def is_on_offer(self) -> bool:
        is_waiting = self.phase == "Reserved" and self.verdict != "Ready"
        return is_waiting and self.worker is None and self.may_start


def stored_bars(bars: dict[str, Bar]) -> str:
    return json.dumps(
        {name: {"cause": bar.cause, "until": timestamp(bar.until)} for name, bar in bars.items()}
    )


def field(state: Any, path: str) -> Any:
    for key in path.split("."):
        state = state.get(key) if isinstance(state, dict) else None
    return state


def has_condition(status: Object, name: str) -> bool:
    conditions = status.get("conditions")
    return isinstance(conditions, list) and any(
        (field(each, "type"), field(each, "status")) == (name, "True") for each in conditions
    )


def _verdict(check: str) -> str:
    return check.partition(":")[0].strip()


def _holds(state: Object, condition: str) -> bool:
    """`PATH`, `!PATH` or `PATH=VALUE`, as in the setting `owners`."""
    path, _, wanted = condition.removeprefix("!").partition("=")
    found = field(state, path)
    text = str(found).lower() if isinstance(found, bool) else str(found)
    return (text == wanted if wanted else bool(found)) != condition.startswith("!")
