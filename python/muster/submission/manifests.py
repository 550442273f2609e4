"""The Job of an order, and the Service by which its pods find the first of them."""

import re
import sys
from typing import Any

import yaml

from muster.objects import Object
from muster.objects.names import (
    GPU,
    MAX_RUNTIME,
    QUEUE,
    SHARE_DEVICES,
    SHARE_FRACTION,
    TOPOLOGY_REQUIRED,
)
from muster.submission.order import VISIBLE_DEVICES, Order

JOB_NAME = "batch.kubernetes.io/job-name"
_INDEX = "batch.kubernetes.io/job-completion-index"
_OUT_OF_TIME = "muster.sh/TimeLimitExceeded"
_PORT = "29500"


def manifests(order: Order, namespace: str | None) -> list[Object]:
    # The API server gives a Job that has no labels those of its pods, the queue's too.
    labels = {"app.kubernetes.io/created-by": "muster-submit"} | order.labels
    metadata = _given(name=order.name, namespace=namespace, labels=labels)
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": _job(order)}
    if order.nodes == 1:
        return [job]
    # A rank must find the first before any of them is ready.
    spec = {
        "clusterIP": "None",
        "publishNotReadyAddresses": True,
        "selector": {JOB_NAME: order.name},
    }
    return [job, {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}]


def as_yaml(objects: list[Object]) -> str:
    return yaml.dump_all(objects, Dumper=_Dumper, sort_keys=False, width=sys.maxsize)


def _job(order: Order) -> Object:
    # On the Job itself, the queue's label would ask for admission, which takes the webhook.
    labels = order.labels | _given(**{QUEUE: order.queue})
    annotations = {
        MAX_RUNTIME: order.time,
        TOPOLOGY_REQUIRED: order.topology,
        SHARE_FRACTION: f"{order.gpus.normalize():f}" if _is_share(order) else None,
    }
    # The first rule that matches counts, and a pod that is out of time has both conditions.
    rules = [
        {"action": action, "onPodConditions": [{"type": condition, "status": "True"}]}
        for action, condition in (("FailJob", _OUT_OF_TIME), ("Ignore", "DisruptionTarget"))
    ]
    return {
        "completionMode": "Indexed",
        "completions": order.nodes,
        "parallelism": order.nodes,
        "backoffLimit": order.retries,
        "podFailurePolicy": {"rules": rules},
        "template": _given(
            metadata=_given(labels=labels, annotations=_given(**annotations)), spec=_pod(order)
        ),
    }


def _pod(order: Order) -> Object:
    limits = _given(memory=order.memory, **{GPU: str(int(order.gpus)) if order.gpus >= 1 else None})
    container = _given(
        name="main",
        image=order.image,
        command=list(map(_literal, order.command)),
        env=_environment(order),
        resources=_given(requests=_given(cpu=order.cpu) | limits, limits=limits),
        volumeMounts=[{"name": "shm", "mountPath": "/dev/shm"}],
    )
    toleration = {"key": GPU, "operator": "Exists", "effect": "NoSchedule"}
    return _given(
        schedulerName=order.scheduler,
        priorityClassName=order.priority_class,
        restartPolicy="Never",
        subdomain=order.name if order.nodes > 1 else None,
        containers=[container],
        tolerations=[toleration] if order.gpus else None,
        # A runtime's own 64 MiB is too little for NCCL and for data loaders.
        volumes=[{"name": "shm", "emptyDir": {"medium": "Memory"}}],
    )


def _environment(order: Order) -> list[Object]:
    rendezvous: dict[str, str | Object] = {
        "MASTER_ADDR": f"{order.name}-0.{order.name}" if order.nodes > 1 else "localhost",
        "MASTER_PORT": _PORT,
        "NNODES": str(order.nodes),
        "NPROC_PER_NODE": str(max(int(order.gpus), 1)),
        "NODE_RANK": _annotation(_INDEX),
    }
    rendezvous |= {name: value for name, value in order.env.items() if name in rendezvous}
    # torchrun takes the default of each of its options from such a variable.
    variables = rendezvous | {f"PET_{name}": value for name, value in rendezvous.items()}
    if _is_share(order):
        variables[VISIBLE_DEVICES] = _annotation(SHARE_DEVICES)
    return [
        {"name": name, **({"value": _literal(value)} if isinstance(value, str) else value)}
        for name, value in (variables | order.env).items()
    ]


def _is_share(order: Order) -> bool:
    return 0 < order.gpus < 1


def _annotation(key: str) -> Object:
    return {"valueFrom": {"fieldRef": {"fieldPath": f"metadata.annotations['{key}']"}}}


def _literal(text: str) -> str:
    """The kubelet expands `$(NAME)`, and makes `$` of `$$`."""
    return re.sub(r"\$(?=[$(])", "$$", text)


def _given(**fields: Any) -> Object:
    return {name: value for name, value in fields.items() if value}


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    """kubectl takes more for a number or a boolean than PyYAML does, such as 1e-4 and `y`."""
    is_word = re.fullmatch(r"[A-Za-z/][-\w./]+", text, re.ASCII)
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, None if is_word else '"')


_Dumper.add_representer(str, _text)
