"""The kinds that a cluster serves, and where: by a manifest's kind, or as users type them."""

import difflib
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from muster.cluster.client import ApiError, Client
from muster.cluster.response import NO_ANSWER, Response

_AGGREGATED = {"Accept": "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"}
_ANSWER_SECONDS = 15


class UnknownKind(Exception):
    """The message is written for the user."""


@dataclass(frozen=True)
class Kind:
    api_version: str
    kind: str
    plural: str
    namespaced: bool
    short_names: tuple[str, ...] = ()

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def path(self, namespace: str | None = None, name: str = "") -> str:
        """That of an object or, with no name, of its collection. `None` is every namespace."""
        root = f"/{'apis' if self.group else 'api'}/{self.api_version}"
        scope = f"/namespaces/{quote(namespace, safe='')}" if self.namespaced and namespace else ""
        return f"{root}{scope}/{self.plural}/{quote(name, safe='')}".rstrip("/")

    def words(self) -> set[str]:
        bare = {self.kind.lower(), self.plural, *self.short_names}
        return bare | {f"{word}.{self.group}" for word in bare if self.group}


class Kinds:
    def __init__(self, served: list[Kind]) -> None:
        """In order of preference."""
        self.served = served

    def of(self, api_version: str, kind: str) -> Kind:
        """Raises `UnknownKind`."""
        for each in self.served:
            if (each.api_version, each.kind) == (api_version, kind):
                return each
        names = {each.kind.lower(): each.kind for each in self.served}
        advice = "install its CustomResourceDefinition first"
        if close := difflib.get_close_matches(kind[:80].lower(), names, n=1, cutoff=0.75):
            versions = [each.api_version for each in self.served if each.kind == names[close[0]]]
            (version,) = difflib.get_close_matches(api_version[:80], versions, n=1, cutoff=0)
            advice = f'did you mean kind "{names[close[0]]}" of apiVersion "{version}"?'
        raise UnknownKind(
            f'the cluster has no kind "{kind}" of apiVersion "{api_version}"; {advice}'
        )

    def named(self, word: str) -> Kind:
        """By `Job`, `jobs`, `deploy` or `jobs.batch`, as kubectl does. Raises `UnknownKind`."""
        for each in self.served:
            if word.lower() in each.words():
                return each
        known = {word for each in self.served for word in each.words()}
        close = difflib.get_close_matches(word[:80].lower(), known, n=1)
        advice = f'did you mean "{close[0]}"?' if close else "`kubectl api-resources` lists them"
        raise UnknownKind(f'the cluster has no kind "{word}"; {advice}')


async def read_kinds(client: Client) -> Kinds:
    """Raises `ApiError`. Where groups share a name, Kubernetes' own wins, and then Muster's."""
    served: list[Kind] = []
    for root in ("/api", "/apis"):
        response = await client.request("GET", root, seconds=_ANSWER_SECONDS, headers=_AGGREGATED)
        if not response.ok:
            raise ApiError(response)
        try:
            served += [kind for group in response.json()["items"] for kind in _kinds_in(group)]
        except (ValueError, KeyError, TypeError):
            cause = f"{client.server}{root} does not answer as a Kubernetes API server does"
            raise ApiError(Response(NO_ANSWER, cause.encode())) from None
    return Kinds(sorted(served, key=lambda each: ("." in each.group, each.group != "muster.sh")))


def _kinds_in(group: dict[str, Any]) -> list[Kind]:
    return [
        Kind(
            f"{group['metadata'].get('name', '')}/{version['version']}".lstrip("/"),
            each["responseKind"]["kind"],
            each["resource"],
            each["scope"] == "Namespaced",
            tuple(each.get("shortNames", ())),
        )
        for version in group.get("versions", ())
        for each in version.get("resources", ())
        if (each.get("responseKind") or {}).get("kind")
    ]
