"""Changes a new pod by the profiles that select it.

The API server calls again when anything else has changed the pod. Neither a draw nor a suffix may
be repeated, so the first call lists its profiles on the pod, and a later one only rewrites the
resources that have been added since.
"""

import random
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import orjson

from muster.config import Pool, Settings, qos
from muster.config.pool import LABEL as POOL
from muster.config.pool import named_pool
from muster.config.qos import Qos
from muster.config.systems import scheduler_names
from muster.config.values import LABEL_VALUE_PATTERN
from muster.objects import Object
from muster.objects.names import HOLDER, QUEUE
from muster.server.pods import Changes, path_to, quoted
from muster.server.profiles.batch import has_huge_pages, make_batch
from muster.server.profiles.profile import Profile
from muster.server.profiles.strategic_merge import merged
from muster.server.qos_rules import stated_class
from muster.server.translation import note_not_honoured

PROFILES_KEY = "muster.sh/profiles"
_NOT_DRAWN = " (not drawn)"
_ADMITTED = "muster.sh/admitted"
_ADMISSION = "muster.sh/admission"
_UNGATE = {
    "metadata": {"labels": {_ADMISSION: None}},
    "spec": {"schedulingGates": [{"name": _ADMISSION, "$patch": "delete"}]},
}


class Rulebook(NamedTuple):
    settings: Settings
    pool: Pool
    own_namespace: str
    profiles: Sequence[Profile]
    """In the order in which they are applied."""
    namespaces: Mapping[str, Mapping[str, str]]
    """Their labels."""
    priority_classes: Mapping[str, Object]
    """The fields that each gives a pod's spec."""


class _Unfit(Exception):
    """The profile cannot be applied to this pod. Its text is the cause."""


def apply_profiles(before: Object, namespace: str, book: Rulebook) -> Changes:
    if _is_exempt(before, namespace, book):
        return Changes([], [])
    koordinator = "koordinator" in book.settings.take_over
    listed = (before["metadata"].get("annotations") or {}).get(PROFILES_KEY)
    if listed is None:
        pod, chosen, notes = _choose(before, namespace, book, koordinator)
    else:
        names = {each.removesuffix(_NOT_DRAWN) for each in listed.split(", ")}
        pod, chosen, notes = before, [each for each in book.profiles if each.name in names], []
    if not chosen and not notes:
        return Changes([], [])
    # It shares parts with `before` and the profiles, and from here on is changed in place.
    pod = orjson.loads(orjson.dumps(pod))
    if chosen and not any(each.keeps_resources for each in chosen):
        notes += _rewrite_resources(pod, koordinator)
    annotations = pod["metadata"].get("annotations") or {}
    if warnings := note_not_honoured(annotations, notes):
        pod["metadata"]["annotations"] = annotations
    return Changes(_differences(before, pod), warnings)


def _is_exempt(pod: Object, namespace: str, book: Rulebook) -> bool:
    """The chart's `muster.profileCall` keeps most of these from being sent."""
    metadata = pod["metadata"]
    labels = metadata.get("labels") or {}
    return bool(
        namespace in (book.own_namespace, "kube-system")
        # Other pools' replicas and holders are in namespaces that this Muster does not know.
        or labels.get("app.kubernetes.io/name") == "muster"
        or HOLDER in labels
        # As a mirror pod has. Nothing has checked that this node has batch resources.
        or pod["spec"].get("nodeName")
        or any(each.get("kind") == "DaemonSet" for each in metadata.get("ownerReferences") or ())
        or _pool_of(pod) not in (None, book.pool.name)
    )


def _pool_of(pod: Object) -> str | None:
    """None if any may take it. A pool gives the jobs that it admits a selector of its nodes."""
    if (named := named_pool(pod)) is not None:
        return named
    is_admitted = (pod["metadata"].get("annotations") or {}).get(_ADMITTED)
    selector: dict[str, str] = pod["spec"].get("nodeSelector") or {}
    return selector.get(POOL, "" if is_admitted else None)


def _choose(
    before: Object, namespace: str, book: Rulebook, koordinator: bool
) -> tuple[Object, list[Profile], list[str]]:
    """Each selects by the pod as it came, so that one profile's labels cannot set off another."""
    stated = stated_class(before, koordinator)
    is_service = stated and stated[1] not in (Qos.BEST_EFFORT, "BE")
    pod, chosen, entries, notes = before, [], [], []
    for profile in book.profiles:
        is_selected = profile.selects(namespace, book.namespaces.get(namespace, {}), before)
        if not is_selected or (is_service and profile.spares_services):
            continue
        is_drawn = random.randrange(100) < profile.percent
        try:
            pod = _changed(pod, profile, book, _has_queue(before)) if is_drawn else pod
        except _Unfit as cause:
            notes.append(f"profile {profile.name} is not applied: {cause}")
            continue
        chosen.append(profile)
        entries.append(profile.name if is_drawn else profile.name + _NOT_DRAWN)
    if book.pool.name and pod is not before:
        pod = _handed_over(pod, book)
    if chosen:
        pod = merged(pod, {"metadata": {"annotations": {PROFILES_KEY: ", ".join(entries)}}})
    return pod, chosen, notes


def _has_queue(pod: Object) -> bool:
    """The pod of an admitted job is in the queue that has booked its room."""
    labels, annotations = (pod["metadata"].get(key) or {} for key in ("labels", "annotations"))
    return QUEUE in labels or bool(annotations.get(_ADMITTED))


def _changed(pod: Object, profile: Profile, book: Rulebook, has_queue: bool) -> Object:
    if flaw := profile.flaw_in(book.pool, book.priority_classes):
        # In the pod's annotation a semicolon parts one note from the next.
        raise _Unfit(flaw.replace("; ", ", "))
    own = pod["metadata"].get("labels") or {}
    labels = profile.labels.applied_to(own)
    if profile.queue and not has_queue:
        labels[QUEUE] = profile.queue
    annotations = profile.annotations.applied_to(pod["metadata"].get("annotations") or {})
    pod = merged(pod, {"metadata": {"labels": labels, "annotations": annotations}})
    for patch in profile.patches:
        pod = merged(pod, patch)
    if priority_class := profile.sets("priorityClassName"):
        # The API server has filled these in from the pod's own class, and refuses a mismatch.
        pod = merged(pod, {"spec": book.priority_classes[priority_class]})
    for key, value in (pod["metadata"].get("labels") or {}).items():
        if value != own.get(key) and not re.fullmatch(LABEL_VALUE_PATTERN, str(value)):
            raise _Unfit(f"it would make label {key} {quoted(str(value))}, which is no valid value")
    return pod


def _rewrite_resources(pod: Object, koordinator: bool) -> list[str]:
    stated = stated_class(pod, koordinator)
    # Under Koordinator's labels the band decides, and of the bands only one has batch resources.
    band = qos.band_of(pod) if koordinator and not (stated and stated[0] == qos.LABEL) else None
    if band == "koord-mid":
        return ["the pod keeps its cpu and memory: Muster has no mid resources for koord-mid"]
    is_batch = qos.qos_of(pod, koordinator) == Qos.BEST_EFFORT and band in (None, "koord-batch")
    if is_batch and has_huge_pages(pod):
        return ["the pod keeps its cpu and memory: Kubernetes allows huge pages only beside those"]
    return make_batch(pod) if is_batch else []


def _handed_over(pod: Object, book: Rulebook) -> Object:
    """Makes the pod a named pool's. The ordinary Muster's webhooks have had their turn by then."""
    if named_pool(pod) is None:
        pod = merged(pod, {"metadata": {"labels": {POOL: book.pool.name}}})
    is_gated = {"name": _ADMISSION} in (pod["spec"].get("schedulingGates") or ())
    if is_gated and book.pool.binds(pod, scheduler_names(book.settings.take_over)):
        pod = merged(pod, _UNGATE)
    return pod


def _differences(before: Object, after: Object, path: str = "") -> list[Object]:
    """As a JSON Patch. A list is replaced whole."""
    patch: list[Object] = []
    for key in before | after:
        at = path_to(key, path)
        old, new = before.get(key), after.get(key)
        if key not in after:
            patch.append({"op": "remove", "path": at})
        elif isinstance(old, dict) and isinstance(new, dict):
            patch += _differences(old, new, at)
        elif old != new:
            patch.append({"op": "add", "path": at, "value": new})
    return patch
