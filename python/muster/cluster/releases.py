"""Where Musters are installed, by evidence that no tenant can write.

Anyone can make a ConfigMap or a Deployment `muster` in a namespace of their own. The chart's
ClusterRoleBinding takes an administrator.
"""

from muster.cluster.calls import listed
from muster.cluster.client import Client
from muster.config import Pool

SELECTOR = "app.kubernetes.io/name=muster"
_BINDINGS = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings"


async def installed_pools(client: Client) -> dict[str, Pool]:
    """By namespace. Raises `Unanswerable` or `BadQuestion`."""
    found = {}
    for binding in await listed(client, _BINDINGS, SELECTOR):
        name = binding["metadata"]["name"]
        pool = Pool(name.partition(".")[2])
        for subject in binding.get("subjects", ()) if name == pool.release_name else ():
            if (subject["kind"], subject["name"]) == ("ServiceAccount", "muster"):
                found[subject["namespace"]] = pool
    return found
