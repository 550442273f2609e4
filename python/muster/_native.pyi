"""The Rust engine. It does no I/O and never calls back: bytes and the time in, requests out.

Times are milliseconds since the Unix epoch. Every method releases the GIL, and one `Engine` takes
one call at a time.
"""

from typing import Literal, TypeAlias, final

__all__ = [
    "Door",
    "Engine",
    "Leaving",
    "__version__",
    "check_pod",
    "dispatched_kinds",
    "migrate",
    "migrated_kinds",
    "owner_kinds",
    "reads_annotation",
]

__version__: str

Source: TypeAlias = tuple[str, str, bool, bool]
"""A kind to list and watch, its collection's path, whether the cluster may lack it, and whether it
is one to `do_without` while it cannot be listed."""

Request: TypeAlias = tuple[int, str, str, str, str, bytes]
"""Id, purpose (a metric label such as `bind`), method, path with query, content type, body."""

Reply: TypeAlias = tuple[int, int, bytes]
"""A request's id, the HTTP status (0 if no answer came), and the body."""

LogLine: TypeAlias = tuple[Literal["info", "warning"], str, list[tuple[str, str]]]
"""Level, what happened, and fields."""

def migrate(objects: bytes) -> str:
    """Muster's equivalent of other schedulers' objects, which are given as a JSON array.

    Returns JSON: `queues` (manifests, parents first), `settings`, and `notes` of
    `{kind, namespace, name, field, message}` on all that is not carried over.
    """

def dispatched_kinds(settings: str) -> list[list[str]]:
    """Of each kind that can run in another cluster: `apiVersion`, kind and plural, the dotted
    paths of the fields that suspend it and that name its manager, and then its `finishedIf`.
    """

def migrated_kinds() -> list[tuple[str, str, str]]:
    """The API version, kind and plural of what `migrate` should be given from a cluster."""

def owner_kinds() -> str:
    """The built-in rows of the setting `owners`, as JSON."""

def reads_annotation(key: str) -> bool: ...
def check_pod(pod: bytes) -> str | None:
    """Why a pod, as JSON, would wait with `InvalidRequest` for what it says itself.

    Raises ValueError if it is no pod.
    """

@final
class Door:
    def __new__(cls, settings: str, pool: str = "") -> Door: ...
    def review(self, manifest: bytes, is_new: bool) -> tuple[str | None, str | None]:
        """The JSON patch that keeps a job or pod from starting unadmitted, and a warning for it."""

@final
class Leaving:
    def __new__(cls, settings: str, pool: str) -> Leaving: ...
    def job_kinds(self) -> list[tuple[str, str]]:
        """The API version and kind of each that Muster can suspend."""

    def part_with(self, manifest: bytes) -> tuple[str, list[tuple[str, str, str, bytes]]] | None:
        """How a job, pod or node will stand without this Muster. None if that has no hold on it.

        The first part names a `Fate` of `rust/kube/src/leaving.rs`. The second has the method,
        path, content type and body of the next requests. Ask again with the answer to the last.
        """

@final
class Engine:
    def __new__(cls, namespace: str, instance: str, pool: str = "") -> Engine:
        """`namespace` is where holder pods live; `instance` signs Events.

        `pool` is empty for the ordinary Muster.
        """

    def configure(self, settings: str) -> None:
        """Apply settings: JSON with every key of `config.yaml`. On ValueError nothing changed.

        Call this first. That call fixes `owners` and `takeOver`; changing them takes a new engine.
        """

    def sources(self) -> list[Source]:
        """Everything that it must be fed."""

    def begin_sync(self, kind: str) -> None:
        """Declare a kind out of date. Nothing is decided until a whole list of it has come."""

    def do_without(self, kind: str) -> None:
        """Stop waiting for the list of a kind, and go on with what is known until it has come."""

    def sync(self, kind: str, page: bytes | None) -> tuple[str, str]:
        """Take one page of a list, or None if the cluster does not serve the kind.

        Returns the list's resource version and its continue token. An empty token ends the sync:
        whatever was not listed since `begin_sync` is gone. Raises ValueError if `page` is no list.
        """

    def ingest(self, kind: str, lines: bytes) -> tuple[str | None, tuple[int, str] | None]:
        """Take whole lines of a watch.

        Returns the last resource version in them, and the code and message of an ERROR event, which
        ends the watch. Raises ValueError if a line is no watch event; list afresh after that.
        """

    def step(
        self, now: int, replies: list[Reply], room: int
    ) -> tuple[list[Request], int | None, list[LogLine]]:
        """Take replies, decide, and hand over at most `room` requests, the most urgent first.

        Requests that did not fit stay inside, where they can still be merged or withdrawn. Each
        one handed over must be answered exactly once; the engine does its own retrying. Call again
        after any input, when there is room again, and at the returned time, which may be `now`.
        """

    def answer(self, now: int, question: bytes) -> bytes:
        """A person's question and its answer, both JSON. `rust/kube/src/answer` has their forms.

        This rehearses the future, and so spoils the engine: call it in a copy of the process. One
        that has only been fed answers as a scheduler would that had just started. A failure is
        `{error: {kind, message, document}}`, of kind `BadInput`, `NotFound` or `NotReady`.
        """

    def start_meter(self, checkpoint: str) -> None:
        """Count GPU time anew, from JSON `{until, believedUntil, rates}` as it was last read.

        Pods that run count from `until`, or from their bind if that is later. The part of `rates`
        that no pod explains any more counts up to `believedUntil`.
        """

    def read_meter(self, now: int) -> str | None:
        """Take what has been counted since the last call. None unless started and in sync.

        JSON `{until, rates, cells}`. Both lists go by `queue`, `namespace`, `user` and `flavor`. A
        rate has `gpus`. A cell has an `hour`, and GPU-seconds `guaranteed`, `borrowed` and `lost`.
        What is lost has been counted as one of the others too, perhaps in an earlier reading.
        """

    def meter_changes(self) -> int:
        """Grows whenever a pod begins or ceases to be counted."""

    def query(self, question: Literal["metrics"]) -> str:
        """JSON. `metrics` is a list of `{name, help, type, samples: [{labels, value}]}`.

        `type` is `gauge` or `counter`, and a counter's name ends in `_total`.
        """
