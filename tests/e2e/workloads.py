"""The manifests of examples/workloads, each kept to a pool of nodes of its own.

So many workloads can be tried side by side in one cluster, without competing for room.
"""

from itertools import count
from pathlib import Path

import yaml

from muster.objects.manifests import node

EXAMPLES = Path(__file__).parents[2] / "examples" / "workloads"
POOL = "example.com/pool"
_serials = count()


def example(file, name=None, *, labels=None, annotations=None, **spec):
    """The workload in a file, perhaps renamed and with more keys and fields."""
    return documents(file, name, labels=labels, annotations=annotations, **spec)[-1]


def documents(file, name=None, *, labels=None, annotations=None, **spec):
    """As `example`, after the objects that it needs."""
    found = list(yaml.safe_load_all((EXAMPLES / f"{file}.yaml").read_text()))
    meta = found[-1]["metadata"]
    meta["name"] = name or meta["name"]
    for field, more in (("labels", labels), ("annotations", annotations)):
        meta[field] = meta.get(field, {}) | (more or {})
    found[-1]["spec"] |= spec
    _keep_to(meta["name"], found)
    return found


def room(pool, gpus, labels=None):
    """One more node for the workload of that name."""
    return node(f"{pool}-node-{next(_serials)}", gpus, labels={POOL: pool, **(labels or {})})


def only(pool):
    """Keywords that keep a pod to a pool."""
    return {"nodeSelector": {POOL: pool}}


def _keep_to(pool, value):
    """In every kind, a node selector belongs beside the scheduler's name."""
    if isinstance(value, dict):
        if "schedulerName" in value:
            value |= only(pool)
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            _keep_to(pool, each)
