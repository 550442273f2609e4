"""Creates an order's objects: all of them, or none."""

from dataclasses import replace

import anyio

from muster.answers.objects import Objects
from muster.cluster.calls import body_of, call, delete
from muster.cluster.client import Client
from muster.cluster.failures import BadQuestion, Unanswerable
from muster.cluster.response import NO_ANSWER
from muster.cluster.users import user_label
from muster.objects import Object
from muster.objects.names import USER
from muster.submission.manifests import manifests
from muster.submission.order import Order

_REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
_COLLECTIONS = {
    "Job": "/apis/batch/v1/namespaces/{}/jobs",
    "Service": "/api/v1/namespaces/{}/services",
}


async def submit(client: Client, order: Order, namespace: str) -> list[Object]:
    """Returns what was made, the Job first."""
    order = replace(order, labels=await _own_label(client) | order.labels)
    job, *services = manifests(order, namespace)
    if not services:
        return [await _create(client, job)]
    # A Job that is taken back may already have had other work evicted.
    for manifest in (job, *services):
        await _create(client, manifest, is_trial=True)
    job = await _create(client, job)
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": order.name}
    owned = {"ownerReferences": [owner | {"uid": job["metadata"]["uid"], "controller": True}]}
    (service,) = services
    try:
        return [job, await _create(client, service | {"metadata": service["metadata"] | owned})]
    except BaseException as error:
        with anyio.CancelScope(shield=True):
            undone = await delete(client, f"{_collection(job)}/{order.name}", job)
        if not undone.ok:
            left = f"Job {order.name} is left without its Service; cancel it"
            raise Unanswerable(f"{error}. {left}") from error
        raise


async def _own_label(client: Client) -> dict[str, str]:
    """A server that does not tell who asks may still take the job."""
    response = await call(
        client, "POST", f"/apis/{_REVIEW['apiVersion']}/selfsubjectreviews", _REVIEW
    )
    if response.status in (403, 404):
        return {}
    name = body_of(response, "submit").get("status", {}).get("userInfo", {}).get("username")
    return {USER: label} if (label := user_label(name or "")) else {}


async def _create(client: Client, manifest: Object, is_trial: bool = False) -> Object:
    title = f"{manifest['kind']} {manifest['metadata']['name']}"
    path = _collection(manifest) + "?dryRun=All" * is_trial
    response = await call(client, "POST", path, manifest)
    if response.status == 409:
        raise BadQuestion(f"{title} exists already; choose another --name")
    namespace = manifest["metadata"]["namespace"]
    if response.status == 404 and (advice := await Objects(client).namespace_advice(namespace)):
        raise BadQuestion(f"cannot create {title}: {response.message}; {advice}")
    if response.status == NO_ANSWER and not is_trial:
        raise Unanswerable(f"{title} may or may not have been created: {response.message}")
    return body_of(response, f"create {title}")


def _collection(manifest: Object) -> str:
    return _COLLECTIONS[manifest["kind"]].format(manifest["metadata"]["namespace"])
