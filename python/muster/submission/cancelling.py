"""Finds the jobs to cancel, all of them before any is touched, and deletes them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from muster.answers import NotFound
from muster.answers.objects import Objects
from muster.cluster.calls import body_of, call, delete, for_each, listed, served_kinds
from muster.cluster.client import Client
from muster.cluster.failures import BadQuestion, Unanswerable
from muster.cluster.kinds import Kind, Kinds, UnknownKind
from muster.cluster.response import Response
from muster.config.values import hint, quote
from muster.objects import Object
from muster.objects.names import GROUP, QUEUE

_NAME = re.compile("[a-z0-9]([-a-z0-9.]*[a-z0-9])?")
_BUILT_IN = ("Pod", "Job", "CronJob", "Deployment", "ReplicaSet", "StatefulSet")


@dataclass
class Doomed:
    """A job or pod that is to be cancelled."""

    kind: Kind
    item: Object
    failure: str | None = None

    @property
    def name(self) -> str:
        return str(self.item["metadata"]["name"])

    @property
    def title(self) -> str:
        return f"{self.kind.kind}/{self.name}"

    @property
    def controller(self) -> str | None:
        owners = self.item["metadata"].get("ownerReferences", ())
        return next((f"{it['kind']}/{it['name']}" for it in owners if it.get("controller")), None)


async def named(client: Client, namespace: str, names: Sequence[str], kind: str) -> list[Doomed]:
    """Each is `NAME` or `KIND/NAME`. Raises `NotFound` if any is missing."""
    kinds = await served_kinds(client)
    wanted: dict[tuple[Kind, str], None] = {}
    for text in names:
        word, _, name = text.rpartition("/")
        if not name or text.startswith("/"):
            raise BadQuestion(f"{quote(text)}: write NAME or KIND/NAME")
        wanted[_job_kind(kinds, word or kind), name] = None
    found: dict[tuple[Kind, str], Doomed] = {}

    async def find(key: tuple[Kind, str]) -> None:
        # What is no name could be a path to something else.
        if _NAME.fullmatch(key[1]):
            response = await call(client, "GET", key[0].path(namespace, key[1]))
            if response.status != 404:
                found[key] = Doomed(key[0], body_of(response, f"read {key[0].kind} {key[1]}"))

    await for_each(list(wanted), find)
    if missing := [key for key in wanted if key not in found]:
        (absent, name), others = missing[0], len(missing) - 1
        if name == names[0] and names[1:] and any(name in it.words() for it in kinds.served):
            raise NotFound(f"nothing is cancelled; for a kind, write {quote(f'{name}/{names[1]}')}")
        raise NotFound(
            f"{absent.kind} {quote(name)} not found in namespace {namespace}"
            + (f", nor {others} more of those named" if others else "")
            + f", so nothing is cancelled{await _suggestion(client, absent, namespace, name)}"
        )
    return [found[key] for key in wanted]


async def selected(
    client: Client, namespace: str, kind: str, selector: str, queue: str | None
) -> list[Doomed]:
    served = _job_kind(await served_kinds(client), kind)
    items = await listed(client, served.path(namespace), selector)
    matching = [item for item in items if queue is None or _queue_of(item) == queue]
    if QUEUE in selector and not items:
        raise NotFound(f"no {served.kind} has those labels; --queue also reads pod templates")
    if queue and not matching:
        advice = hint(queue, sorted(set(filter(None, map(_queue_of, items)))))
        if advice.endswith("?"):
            raise NotFound(f"no {served.kind} here names the queue {quote(queue)}; {advice}")
    return [Doomed(served, item) for item in matching]


async def cancel(client: Client, namespace: str, targets: Sequence[Doomed]) -> None:
    """Notes each failure on its target. One that went meanwhile has none."""

    async def remove(target: Doomed) -> None:
        response = await delete(client, target.kind.path(namespace, target.name), target.item)
        target.failure = _failure(response)

    await for_each(targets, remove)


def _failure(response: Response) -> str | None:
    if response.status == 409:
        return "another of that name has taken its place, and is left alone"
    return None if response.ok or response.status == 404 else response.message


def _job_kind(kinds: Kinds, word: str) -> Kind:
    if word.lower().partition(".")[0].removesuffix("s") in ("gang", "podgroup"):
        raise BadQuestion(f"cancel a gang's job, or its pods with --kind pod -l {GROUP}=NAME")
    try:
        kind = kinds.named(word)
    except UnknownKind as error:
        raise BadQuestion(str(error)) from error
    is_added = "." in kind.group and not f".{kind.group}".endswith((".k8s.io", ".muster.sh"))
    if not (kind.namespaced and (is_added or kind.kind in _BUILT_IN)):
        raise BadQuestion(f"a {kind.kind} is no job; `kubectl delete` removes one")
    return kind


async def _suggestion(client: Client, kind: Kind, namespace: str, name: str) -> str:
    try:
        known = [each["metadata"]["name"] for each in await listed(client, kind.path(namespace))]
    except (BadQuestion, Unanswerable):
        return ""
    advice = hint(name, known) if known else await Objects(client).namespace_advice(namespace)
    return f"; {advice}" if advice.endswith("?") else ""


def _queue_of(item: Object) -> str | None:
    """A template's label is nearer to the pods than the job's own."""
    return next(_queue_labels(item), None)


def _queue_labels(value: object) -> Iterator[str]:
    """The deepest first."""
    if isinstance(value, dict):
        for inner in value.values():
            yield from _queue_labels(inner)
        match value:
            case {"metadata": {"labels": dict(labels)}} if labels.get(QUEUE):
                yield str(labels[QUEUE])
    elif isinstance(value, list):
        for inner in value:
            yield from _queue_labels(inner)
