"""Labels a new pod, or a new owner of pods, with the name of whoever creates it.

The chart does not send what a deputy has labelled, nor what a controller makes for an owner.
"""

from muster.cluster.users import user_label
from muster.objects import Object
from muster.objects.names import USER
from muster.server.pods import Changes, quoted


def attribute(metadata: Object, username: str) -> Changes:
    labels: dict[str, str] = metadata.get("labels") or {}
    stated, own = labels.get(USER), user_label(username)
    # Such as Spark's driver, whose executors are the work of whoever submitted the driver.
    takes_owners_name = username.startswith("system:") and metadata.get("ownerReferences")
    wanted = None if takes_owners_name else own or None
    if stated in (wanted, own):
        return Changes([], [])
    others = {key: value for key, value in labels.items() if key != USER}
    labels = others | {USER: wanted} if wanted else others
    warnings = [f"label {USER} {quoted(stated)} is dropped: it is not yours"] if stated else []
    return Changes([{"op": "add", "path": "/metadata/labels", "value": labels}], warnings)
