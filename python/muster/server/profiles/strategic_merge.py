"""Kubernetes' strategic merge patch, for a pod. Neither argument of a merge is changed."""

from typing import Any

from muster.objects import Object

_DIRECTIVE = "$patch"

_MERGE_KEYS = {
    **dict.fromkeys(("containers", "initContainers", "ephemeralContainers", "env"), "name"),
    **dict.fromkeys(("volumes", "imagePullSecrets", "schedulingGates", "resourceClaims"), "name"),
    "volumeMounts": "mountPath",
    "volumeDevices": "devicePath",
    "ports": "containerPort",
    "hostAliases": "ip",
    "topologySpreadConstraints": "topologyKey",
    "ownerReferences": "uid",
}
"""The lists whose entries are merged, each with the field that tells them apart."""


def merged(own: Object, patch: Object) -> Object:
    """`patch` must have passed `check_patch`."""
    if patch.get(_DIRECTIVE) == "delete":
        return {}
    result = {} if _DIRECTIVE in patch else dict(own)
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        elif key != _DIRECTIVE:
            result[key] = _merged_field(key, result.get(key), value)
    return result


def _merged_field(field: str, own: Any, patch: Any) -> Any:
    if isinstance(patch, dict):
        return merged(own if isinstance(own, dict) else {}, patch)
    if isinstance(patch, list) and field in _MERGE_KEYS:
        return _merged_entries(own or [], patch, _MERGE_KEYS[field])
    if isinstance(patch, list) and field == "finalizers":
        return list(dict.fromkeys([*patch, *(own or ())]))
    return patch


def _merged_entries(own: list[Object], patch: list[Object], key: str) -> list[Object]:
    """New entries come first, as with kubectl, and the others keep their places."""
    if any(each.get(_DIRECTIVE) == "replace" for each in patch):
        own = []
    deleted = [each[key] for each in patch if each.get(_DIRECTIVE) == "delete"]
    own = [each for each in own if each.get(key) not in deleted]
    changes = {each[key]: each for each in patch if _DIRECTIVE not in each}
    kept = [merged(each, changes.pop(each.get(key), {})) for each in own]
    return [*(merged({}, each) for each in changes.values()), *kept]


def check_patch(patch: Object) -> None:
    """Raises ValueError for what `merged` cannot do. Types are for the API server to judge."""
    if _DIRECTIVE in patch:
        raise ValueError("a pod cannot be replaced or deleted whole")
    for part in ("metadata", "spec"):
        if not isinstance(patch.get(part, {}), dict):
            raise ValueError(f"{part} must be a mapping")
    _check(patch, "")


def _check(patch: Any, field: str) -> None:
    if isinstance(patch, dict):
        for key, value in patch.items():
            if key.startswith("$") and (key != _DIRECTIVE or value not in ("replace", "delete")):
                raise ValueError(f"{key} is not honoured, only $patch: replace and $patch: delete")
            _check(value, key)
    elif isinstance(patch, list):
        for entry in patch:
            if field in _MERGE_KEYS and not _is_entry(entry, _MERGE_KEYS[field]):
                raise ValueError(f"each entry of {field} needs its {_MERGE_KEYS[field]}")
            if field == "finalizers" and not isinstance(entry, str):
                raise ValueError("each entry of finalizers must be a name")
            _check(entry, "")


def _is_entry(entry: object, key: str) -> bool:
    return isinstance(entry, dict) and (
        isinstance(entry.get(key), str | int) or entry.get(_DIRECTIVE) == "replace"
    )
