"""What the scheduler can tell at once. Nothing here waits for it, or needs it."""

import anyio

from muster.answers.remote import OutOfReach, ask_scheduler
from muster.cluster.client import Client
from muster.cluster.failures import BadQuestion, Unanswerable
from muster.objects import Object

_SECONDS = 2
_REFUSALS = ("QueueNotFound", "QueueInvalid", "QueueForbidden")


async def obstacle(client: Client, muster_namespace: str, job: Object) -> str | None:
    """Why no wait would start the job. It may still be wanted: an autoscaler can add nodes.

    Raises `BadQuestion` if its queue would not take it.
    """
    namespace = job["metadata"]["namespace"]
    question = {"ask": "what-if", "namespace": namespace, "objects": [job]}
    for each in (await _ask(client, muster_namespace, question)).get("wait", ()):
        if each["isNew"] and each["reason"] in _REFUSALS:
            raise BadQuestion(f"nothing is submitted: {each['message']}")
        if each["isNew"] and each["outlook"] == "never":
            return str(each["message"])
    return None


async def known_queues(client: Client, muster_namespace: str, namespace: str) -> list[Object]:
    answer = await _ask(client, muster_namespace, {"ask": "queues", "namespace": namespace})
    return list(answer.get("queues", ()))


async def _ask(client: Client, muster_namespace: str, question: Object) -> Object:
    with anyio.move_on_after(_SECONDS):
        try:
            return await ask_scheduler(client, muster_namespace, question)
        except* (OutOfReach, Unanswerable, BadQuestion):
            pass
    return {}
