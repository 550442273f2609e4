"""Takes from a new pod what Muster noted on the bound pod that it was copied or restored from.

The next Binding would not overwrite all of it, and the admission policy refuses a pod that has it.
"""

from muster.server.delivery import Delivery, Object

BOOKING_KEYS = ("muster.sh/charged-to", "muster.sh/protected", "muster.sh/gang-start")


def forget_booking(pod: Object) -> Delivery:
    """Changes `pod` as the patch does."""
    annotations = pod["metadata"].get("annotations") or {}
    found = [key for key in BOOKING_KEYS if annotations.pop(key, None) is not None]
    paths = (f"/metadata/annotations/{key.replace('/', '~1')}" for key in found)
    return Delivery([{"op": "remove", "path": path} for path in paths], [])
