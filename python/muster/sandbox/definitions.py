"""Minimal CustomResourceDefinitions, which stand in for those that other projects install.

Where several groups have a kind, name it in full to the `Api`: `scheduling.run.ai/v2/Queue`.
A group that is built in, such as `scheduling.k8s.io`, takes a definition and never serves it.
"""

from collections.abc import Iterable
from functools import partial

from muster.objects import Object
from muster.objects import pods as facts
from muster.sandbox.api import Api, ApiError
from muster.sandbox.polling import wait_for

CRD = "CustomResourceDefinition"
LONG_AGO = "2020-01-01T00:00:00Z"


def definition(
    api_version: str,
    kind: str,
    plural: str | None = None,
    *,
    scope: str = "Namespaced",
    status: bool = True,
    also: Iterable[str] = (),
) -> Object:
    """It takes any field. `status` gives it that subresource, and `also` names more versions."""
    group, stored = api_version.split("/")
    plural = plural or f"{kind.lower()}s"
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    versions = [
        {
            "name": name,
            "served": True,
            "storage": name == stored,
            "schema": {"openAPIV3Schema": anything},
            "subresources": {"status": {}} if status else {},
        }
        for name in (stored, *also)
    ]
    # The API server refuses a group under k8s.io that says nothing of its approval.
    approval = {"api-approved.kubernetes.io": "unapproved, for tests"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": CRD,
        "metadata": {"name": f"{plural}.{group}", "annotations": approval},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": versions,
        },
    }


def install(api: Api, *definitions: Object) -> None:
    """Returns once their objects can be made."""
    api.create_all(definitions)
    for name in _names(definitions):
        wait_for(partial(_backdate, api, name), f"{name} to be established")


def remove(api: Api, *definitions: Object) -> None:
    """With all their objects. Those that are not installed are passed over."""
    names = [name for name in _names(definitions) if api.find(CRD, name)]
    for name in names:
        api.delete(CRD, name)
    wait_for(lambda: not any(api.find(CRD, name) for name in names), "the definitions to go")


def _backdate(api: Api, name: str) -> bool:
    """For 5 s after a kind is established, the API server delays each creation by 2 s."""
    found = api.get(CRD, name)
    established = facts.condition(found, "Established")
    if not established or established["status"] != "True":
        return False
    established["lastTransitionTime"] = LONG_AGO
    try:
        api.request("PUT", api.path(CRD, name) + "/status", found)
    except ApiError as error:
        if error.status != 409:
            raise
        return False
    return True


def _names(definitions: Iterable[Object]) -> list[str]:
    return [each["metadata"]["name"] for each in definitions]
