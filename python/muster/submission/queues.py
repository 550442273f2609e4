"""The queues, if the scheduler tells them at once. Nothing here waits for it, or needs it."""

import anyio

from muster.answers import BadQuestion, Object, Unanswerable
from muster.answers.remote import OutOfReach, ask_scheduler
from muster.cluster.client import Client
from muster.config.values import hint, quote

_SECONDS = 2
_MOST_NAMED = 10


async def known_queues(client: Client, muster_namespace: str, namespace: str) -> list[Object]:
    with anyio.move_on_after(_SECONDS):
        try:
            question = {"ask": "queues", "namespace": namespace}
            return list((await ask_scheduler(client, muster_namespace, question)).get("queues", ()))
        except* (OutOfReach, Unanswerable, BadQuestion):
            pass
    return []


def check_queue(name: str, queues: list[Object]) -> None:
    leaves = [each["name"] for each in queues if each["isLeaf"]]
    if not queues or name in (*leaves, "default"):
        return
    if below := [each["name"] for each in queues if each["parent"] == name]:
        named = ", ".join(below[:_MOST_NAMED])
        raise BadQuestion(f"queue {quote(name)} holds queues and no jobs; below it are {named}")
    advice = hint(name, leaves)
    if len(leaves) > _MOST_NAMED and not advice.endswith("?"):
        advice = "`muster queues` lists them"
    raise BadQuestion(f"queue {quote(name)} not found; {advice}")
