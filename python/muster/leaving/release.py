"""Finds the Muster that is to go, among those of the cluster."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from muster.cluster.calls import listed
from muster.cluster.client import Client
from muster.cluster.failures import BadQuestion
from muster.cluster.releases import SELECTOR, installed_pools
from muster.config import Pool, Settings, SettingsError, parse_settings
from muster.controllers.settings import KEY, LAST_GOOD, NAME
from muster.objects import Object
from muster.objects.pods import annotations, labels

_HELM_NAME = "app.kubernetes.io/instance"


@dataclass(frozen=True)
class Release:
    pool: Pool
    namespace: str | None
    """None if it is uninstalled, and the namespace that was given is another Muster's."""
    name: str | None = None
    """As Helm knows it. None once it is uninstalled."""
    settings: Settings = field(default_factory=Settings)
    is_last: bool = True
    """No other Muster is installed."""

    @classmethod
    async def find(cls, client: Client, namespace: str, pool: Pool | None) -> Self:
        """That of `pool`, or else the one in `namespace`. It need not be installed any more."""
        pools = await installed_pools(client)
        meant = pool or pools.get(namespace, Pool())
        homes = [where for where, each in pools.items() if each == meant]
        if not homes:
            return cls(meant, None if namespace in pools else namespace, is_last=not pools)
        if namespace not in homes:
            whose = f"pool {meant.name}'s Muster" if meant.name else "Muster"
            raise BadQuestion(
                f'{whose} is installed in "{homes[0]}", and not in "{namespace}"; correct '
                "--muster-namespace. For a pool that is uninstalled already, give --pool"
            )
        found = await listed(client, f"/api/v1/namespaces/{namespace}/configmaps", SELECTOR)
        absent: Object = {"metadata": {}}
        own = next((it for it in found if it["metadata"]["name"] == NAME), absent)
        name = labels(own).get(_HELM_NAME, NAME)
        return cls(meant, namespace, name, _in_force(own), is_last=len(pools) == 1)


def _in_force(configmap: Object) -> Settings:
    """As a replica that starts would choose them."""
    for text in ((configmap.get("data") or {}).get(KEY), annotations(configmap).get(LAST_GOOD)):
        with suppress(SettingsError):
            if text is not None:
                return parse_settings(text)
    return Settings()
