"""Changes a new pod so that each container sees the cards that it was given, and no others.

NVIDIA's runtime gives a container the cards in NVIDIA_VISIBLE_DEVICES, and CUDA images set that to
`all`. So every container gets one of three: the cards of its share, the device plugin's, or none.

The API server calls again when another webhook has changed the pod, so what is already right stays.
"""

import re
from contextlib import suppress
from typing import NamedTuple

from muster.config import Shares
from muster.objects import Object
from muster.objects.names import SHARE_COUNT, SHARE_DEVICES, SHARE_FRACTION, SHARE_MEMORY
from muster.server.enforcement import Kit, from_annotation, kit_for, literal
from muster.server.pods import Changes, containers_of, quoted

VISIBLE = "NVIDIA_VISIBLE_DEVICES"
SHARED_CARDS = from_annotation(VISIBLE, SHARE_DEVICES)
NO_CARDS = literal(VISIBLE, "void")
CONTAINER_KEY = "muster.sh/gpu-container"
MOST_CARDS = 1024
PLUGIN_RESOURCES = re.compile(r"nvidia\.com/(gpu|gpu\.shared|mig-.+)")


def deliver(pod: Object, shares: Shares) -> Changes:
    """Bad annotations are passed over: refusing them is for the validating webhook."""
    annotations, spec = pod["metadata"].get("annotations") or {}, pod["spec"]
    containers = containers_of(pod)
    sharers = _sharers(annotations, containers)
    cards = _card_count(annotations)
    volumes: list[Object] = []
    changes = Changes([], [])
    for path, container in containers.items():
        edit = _Edit(changes, path, container)
        if path in sharers:
            kit = kit_for(shares, cards, container["name"])
            edit.share(kit)
            volumes += kit.volumes
        elif _uses_plugin(container, shares):
            edit.leave_to_plugin()
        else:
            edit.hide_cards()
    if sharers:
        _set(changes, "/spec", spec, "volumes", _merged(spec.get("volumes"), volumes, "name"))
        if shares.runtime_class_name and not spec.get("runtimeClassName"):
            # The API server runs its own plugins again after a change, and they add the class's
            # overhead, node selector and tolerations.
            _set(changes, "/spec", spec, "runtimeClassName", shares.runtime_class_name)
    return changes


def _sharers(annotations: dict[str, str], containers: dict[str, Object]) -> set[str]:
    """One that has the variable keeps it, as it would with no webhook, and so gets the limits."""
    if SHARE_FRACTION not in annotations and SHARE_MEMORY not in annotations:
        return set()
    named = annotations[CONTAINER_KEY].strip() if CONTAINER_KEY in annotations else None
    found = [
        path
        for path, container in containers.items()
        if container.get("name") == named or _entries(container, VISIBLE)[-1:] == [SHARED_CARDS]
    ]
    return set(found if found or named is not None else list(containers)[:1])


def _card_count(annotations: dict[str, str]) -> int:
    with suppress(ValueError):
        return min(max(int(annotations.get(SHARE_COUNT, 1)), 1), MOST_CARDS)
    return 1


def _uses_plugin(container: Object, shares: Shares) -> bool:
    # An extended resource always has a limit, and the API server has made a zero read "0".
    limits = container.get("resources", {}).get("limits") or {}
    return any(
        amount != "0" and (PLUGIN_RESOURCES.fullmatch(name) or name in shares.plugin_resources)
        for name, amount in limits.items()
    )


class _Edit(NamedTuple):
    changes: Changes
    path: str
    container: Object

    def share(self, kit: Kit) -> None:
        why = "Muster sets it from the pod's share"
        env = self._env_with([SHARED_CARDS, *kit.env], why, kit.overrides)
        self._set("env", _preloading(env, kit.preload) if kit.preload else env)
        own = self.container.get("volumeMounts") or []
        mounts = _merged(own, kit.mounts, "mountPath")
        for mount, kept in zip(own, mounts, strict=False):
            if mount != kept:
                self._warn(f"mount at {quoted(mount['mountPath'])}", "the share's limits need it")
        self._set("volumeMounts", mounts)

    def leave_to_plugin(self) -> None:
        # The kubelet puts the pod's variables after the plugin's, so even `void` would win.
        if _entries(self.container, VISIBLE):
            self._warn(VISIBLE, "the device plugin sets it to the container's own GPUs")
            self._set("env", [each for each in self.container["env"] if each["name"] != VISIBLE])

    def hide_cards(self) -> None:
        why = f"it has no NVIDIA GPU; request one, or name it in {CONTAINER_KEY} beside a share"
        self._set("env", self._env_with([NO_CARDS], why))

    def _env_with(
        self, wanted: list[Object], why: str, unwanted: str | None = None
    ) -> list[Object]:
        """`wanted` goes first, since `$(NAME)` can refer only to an earlier entry."""
        env: list[Object] = self.container.get("env") or []
        names = {each["name"] for each in wanted}

        def is_musters(entry: Object) -> bool:
            return entry["name"] in names or bool(
                unwanted and re.fullmatch(unwanted, entry["name"])
            )

        present = list(filter(is_musters, env))
        if present == wanted:
            return env
        for name in dict.fromkeys(each["name"] for each in present if each not in wanted):
            self._warn(name, why)
        return [*wanted, *(each for each in env if not is_musters(each))]

    def _set(self, field: str, value: list[Object]) -> None:
        _set(self.changes, self.path, self.container, field, value)

    def _warn(self, what: str, why: str) -> None:
        name = quoted(self.container["name"])
        self.changes.warnings.append(f"container {name}: its own {what} is dropped: {why}")


def _preloading(env: list[Object], library: str) -> list[Object]:
    """Puts `library` before whatever the container preloads."""
    name = "LD_PRELOAD"
    last = next((each for each in reversed(env) if each["name"] == name), None)
    if last is None:
        return [*env, literal(name, library)]
    if "valueFrom" in last:
        return [*env, literal(name, f"{library}:$({name})")]
    own = last.get("value", "")
    if library in re.split("[: ]", own):
        return env
    both = literal(name, f"{library}:{own}" if own else library)
    return [both if each is last else each for each in env]


def _entries(container: Object, name: str) -> list[Object]:
    return [each for each in container.get("env") or () if each["name"] == name]


def _merged(own: list[Object] | None, wanted: list[Object], key: str) -> list[Object]:
    """`own`, with each of `wanted` in place of the one with its key, or else at the end."""
    missing = {each[key]: each for each in wanted}
    return [*(missing.pop(each[key], each) for each in own or ()), *missing.values()]


def _set(changes: Changes, path: str, owner: Object, field: str, value: object) -> None:
    if (owner.get(field) or None) != (value or None):
        changes.patch.append({"op": "add", "path": f"{path}/{field}", "value": value})
