"""Takes from a new pod what Muster noted on the bound pod that it was copied or restored from.

The next Binding would not overwrite all of it, and the admission policy refuses a pod that has it.
"""

from muster.objects import Object
from muster.server.pods import Changes, path_to

_BINDING_KEYS = ("muster.sh/charged-to", "muster.sh/protected", "muster.sh/gang-start")


def forget_binding(pod: Object) -> Changes:
    """Changes `pod` as the patch does."""
    annotations = pod["metadata"].get("annotations") or {}
    found = [key for key in _BINDING_KEYS if annotations.pop(key, None) is not None]
    paths = (path_to(key, "/metadata/annotations") for key in found)
    return Changes([{"op": "remove", "path": path} for path in paths], [])
