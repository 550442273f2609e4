"""Turns manifests into the question of what they would do if they were applied."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio

from muster.answers import Oracle, Target
from muster.cluster.failures import BadQuestion
from muster.config import Settings, SettingsError, parse_settings
from muster.inputs.files import origin_of
from muster.inputs.manifest_paths import objects_at, without_nulls
from muster.objects import Object

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_CLUSTER_SCOPED = {
    *("Node", "Namespace", "PriorityClass", "PersistentVolume", "StorageClass"),
    *("DeviceClass", "DeviceTaintRule", "ResourceSlice", "Queue", "Reservation"),
    *("ClusterQueue", "Cohort", "ResourceFlavor", "Topology", "WorkloadPriorityClass"),
    *("HyperNode", "ClusterNetworkTopology"),
}
_WRITTEN_BY_THE_SERVER = ("uid", "resourceVersion", "creationTimestamp", "managedFields")
_AT_ONCE = 16


@dataclass
class Document:
    place: str
    manifest: Object

    @property
    def identity(self) -> tuple[str, str, str, str]:
        meta = self.manifest["metadata"]
        kind = self.manifest["apiVersion"], self.manifest["kind"]
        return *kind, meta.get("namespace", ""), meta["name"]

    def refusal(self, cause: object) -> BadQuestion:
        return BadQuestion(f"{self.place}: {cause}")


@dataclass(frozen=True)
class Options:
    namespace: str | None
    """For the manifests that name none."""
    drain: Sequence[str]
    settings: Settings | None
    thorough: bool


def read_documents(paths: Sequence[Path], notes: list[str]) -> list[Document]:
    documents: list[Document] = []
    numbers: Counter[str] = Counter()
    for path in dict.fromkeys(paths):
        if not (found := list(objects_at(path, notes))):
            raise BadQuestion(f"{origin_of(path)}: there is no Kubernetes object in it")
        for place, item in found:
            numbers[file := place.rpartition(", line ")[0]] += 1
            documents.append(_document(f"{place}, document {numbers[file]}", item, len(documents)))
    return documents


async def what_if(
    oracle: Oracle, target: Target, documents: Sequence[Document], options: Options
) -> Object:
    namespace, settings = options.namespace, options.settings
    home = namespace or oracle.namespace
    latest: dict[tuple[str, ...], Document] = {}
    for each in documents:
        _, kind, _, name = each.identity
        stated = each.manifest["metadata"].get("namespace", target.muster_namespace)
        if kind in _CLUSTER_SCOPED:
            each.manifest["metadata"].pop("namespace", None)
        else:
            each.manifest["metadata"].setdefault("namespace", home)
        if (kind, stated, name) == ("ConfigMap", target.muster_namespace, "muster"):
            settings = _settings_in(each)
        else:
            latest[each.identity] = each
    # Pods may need the classes and namespaces that come with them.
    given = sorted(latest.values(), key=lambda it: it.manifest["kind"] not in _CLUSTER_SCOPED)
    objects = await _as_stored(oracle, given, offline=bool(target.snapshot))
    notes = [
        f"Pod/{it['metadata']['name']} exists, so of its spec only gates, tolerations and the "
        "deadline can change. To try another spec, give it another name."
        for it in objects
        if it["kind"] == "Pod" and "uid" in it["metadata"]
    ]
    question = {
        "ask": "what-if",
        "namespace": home,
        "objects": objects,
        "drain": list(options.drain),
        "thorough": options.thorough or None,
        "settings": settings and json.loads(settings.to_json()),
    }
    try:
        answer = await oracle.ask(question)
    except BadQuestion as error:
        raise (error if error.document is None else given[error.document].refusal(error)) from None
    return answer | {"notes": notes + answer["notes"]}


def applied(stored: Any, manifest: Any, last: Any) -> Any:
    """As `kubectl apply` merges: what it set last time and no longer does is removed."""
    if not isinstance(stored, dict) or not isinstance(manifest, dict):
        return manifest
    last = last if isinstance(last, dict) else {}
    kept = {key: value for key, value in stored.items() if key not in last}
    return kept | {key: applied(stored.get(key), it, last.get(key)) for key, it in manifest.items()}


def _document(place: str, item: Object, number: int) -> Document:
    manifest = without_nulls(item)
    meta = manifest.setdefault("metadata", {})
    if not isinstance(meta, dict):
        raise BadQuestion(f"{place}: metadata: it must be a mapping")
    if isinstance(stem := meta.get("generateName"), str):
        meta.setdefault("name", f"{stem}new{number}")
    fields = {
        "apiVersion": manifest.get("apiVersion"),
        "metadata.name": meta.get("name"),
        "metadata.namespace": meta.get("namespace", "default"),
    }
    for field, value in fields.items():
        if not value or not isinstance(value, str):
            raise BadQuestion(f"{place} ({manifest['kind']}): {field}: it must be given, as text")
    for field in _WRITTEN_BY_THE_SERVER:
        meta.pop(field, None)
    if manifest["kind"] != "Node":
        manifest.pop("status", None)
    return Document(f"{place} ({manifest['kind']} {meta['name']})", manifest)


def _settings_in(document: Document) -> Settings:
    data = document.manifest.get("data")
    if not isinstance(text := isinstance(data, dict) and data.get("config.yaml"), str):
        raise document.refusal("data: Muster's settings are the text under config.yaml")
    try:
        return parse_settings(text)
    except SettingsError as error:
        raise document.refusal(f"data.config.yaml: {error}") from None


async def _as_stored(oracle: Oracle, documents: list[Document], offline: bool) -> list[Object]:
    results: list[Object | BadQuestion] = [{}] * len(documents)
    beside = {(it.manifest["kind"], it.manifest["metadata"]["name"]) for it in documents}
    turns = anyio.CapacityLimiter(_AT_ONCE)

    async def work(index: int, document: Document) -> None:
        async with turns:
            try:
                results[index] = await _stored(oracle, document, beside, offline)
            except BadQuestion as error:
                results[index] = document.refusal(error)

    async with anyio.create_task_group() as tasks:
        for index, document in enumerate(documents):
            tasks.start_soon(work, index, document)
    for result in results:
        if isinstance(result, BadQuestion):
            raise result
    return [each for each in results if isinstance(each, dict)]


async def _stored(
    oracle: Oracle, document: Document, beside: set[tuple[str, str]], offline: bool
) -> Object:
    """One that is new has no UID."""
    manifest, kind = document.manifest, document.manifest["kind"]
    if existing := await oracle.find(*document.identity):
        manifest = applied(existing, manifest, _last_applied(existing, offline))
        if kind == "Pod":
            manifest["spec"] = _edited(existing["spec"], document.manifest.get("spec"))
    elif kind == "Node" and "status" not in manifest:
        raise BadQuestion("status.allocatable: a new node needs it. To empty a node, use --drain")
    if beside.isdisjoint(_prerequisites(manifest)):
        tried = await oracle.try_out(manifest, exists=bool(existing))
        # The server taints a new node until its kubelet reports.
        manifest = tried if tried and (existing or kind != "Node") else manifest
    unwanted = ("managedFields",) if existing else _WRITTEN_BY_THE_SERVER
    meta = {key: value for key, value in manifest["metadata"].items() if key not in unwanted}
    return manifest | {"metadata": meta}


def _edited(stored: Object, given: object) -> Object:
    """Little of a pod's spec can change, and the server has added much to it."""
    if not isinstance(given, dict):
        return stored
    spec = {key: it for key, it in stored.items() if key != "schedulingGates"}
    spec |= {
        key: given[key] for key in ("schedulingGates", "activeDeadlineSeconds") if key in given
    }
    if isinstance(more := given.get("tolerations"), list):
        before = stored.get("tolerations", [])
        spec["tolerations"] = before + [each for each in more if each not in before]
    return spec


def _last_applied(existing: Object, offline: bool) -> object:
    """A snapshot does not keep it, and there a custom resource's spec is taken to be all of it."""
    with suppress(KeyError, TypeError, ValueError, RecursionError):
        return json.loads(existing["metadata"]["annotations"][_LAST_APPLIED])
    is_custom = "." in existing["apiVersion"].rpartition("/")[0]
    return {"spec": existing.get("spec")} if offline and is_custom else None


def _prerequisites(manifest: Object) -> Iterator[tuple[str, str]]:
    """What a dry run would miss, since that is not made first."""
    yield "Namespace", manifest["metadata"].get("namespace", "")
    if isinstance(spec := manifest.get("spec"), dict):
        yield "PriorityClass", str(spec.get("priorityClassName"))
