"""Work, nodes and queues in which no name, label or shape ever comes twice."""

import random
from collections import deque
from collections.abc import Collection
from itertools import count
from typing import Any

from bench.users import Form, Work
from muster.objects import Object, Objects, manifests
from muster.objects.names import HOSTNAME, RACK, TOPOLOGY_PREFERRED, USER

CONFIG = {"evictions": {"keepRecords": "1m"}, "topology": {"levels": [RACK]}}
"""Muster remembers the EvictionRecords that it keeps. By default those level off only at 10,000."""

NODES, QUEUES = 6, 4

_GPUS_A_NODE = 8
_MOST_UNFINISHED = 40
_FORMS = ((Form.POD, 1),) * 5 + ((Form.GANG, 2), (Form.GANG, 3), (Form.JOB, 2), (Form.ADMITTED, 2))


class Novelty:
    """A source of work for `Users`. It asks for more GPUs than there are."""

    def __init__(self, seed: int) -> None:
        self._dice = random.Random(seed)
        self._numbers = count()
        self._queues: deque[str] = deque(maxlen=QUEUES)

    def __call__(self, unfinished: Collection[Work]) -> Work | None:
        if len(unfinished) >= _MOST_UNFINISHED:
            return None
        dice, number = self._dice, next(self._numbers)
        form, size = dice.choice(_FORMS)
        name, queue = f"{form.value}-{number}", dice.choice(self._queues)
        return Work(name, form, queue, size, dice.uniform(0.5, 3), self._terms(number, form))

    def cluster(self) -> Objects:
        return [
            *(self.node() for _ in range(NODES)),
            *(self.queue() for _ in range(QUEUES)),
            manifests.priority_class("high", 100),
        ]

    def node(self) -> Object:
        number = next(self._numbers)
        labels = {RACK: f"rack-{number}", f"example.com/node-{number}": ""}
        return manifests.node(f"node-{number}", _GPUS_A_NODE, model=f"M{number}", labels=labels)

    def queue(self) -> Object:
        """It takes the place of the oldest, which gets no more work."""
        self._queues.append(f"queue-{next(self._numbers)}")
        return manifests.queue(self._queues[-1], guarantee=8, limit=32)

    def misfit(self) -> Object:
        """A pod that never starts, for want of something with a new name."""
        name = f"misfit-{next(self._numbers)}"
        wants: list[dict[str, Any]] = [
            {"queue": name},
            {"resources": {f"example.com/{name}": 1}},
            {"nodeSelector": {f"example.com/{name}": name}},
            {"group": name, "min_member": 2},
        ]
        return manifests.pod(name, **self._dice.choice(wants))

    def _terms(self, number: int, form: Form) -> dict[str, Any]:
        dice, own_label = self._dice, {f"example.com/run-{number}": str(number)}
        terms: dict[str, Any] = {
            "cpu": f"{dice.randint(100, 2000)}m",
            "memory": f"{1 << 20 | number}Ki",
            "labels": {USER: f"user-{number}", **own_label},
            "terminationGracePeriodSeconds": 1,
        }
        if form is not Form.ADMITTED and dice.random() < 0.3:
            terms["fraction"] = dice.randint(100, 900) / 1000
        else:
            terms["gpus"] = dice.choice((1, 1, 2, 4))
        apart = {"labelSelector": {"matchLabels": own_label}, "topologyKey": HOSTNAME}
        extras = {
            "priorityClassName": "high",
            "max_runtime": f"{3600 + number % 100_000}s",
            "tolerations": [{"key": f"example.com/taint-{number}", "operator": "Exists"}],
            "annotations": {TOPOLOGY_PREFERRED: RACK},
            "affinity": {
                "podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}
            },
        }
        return terms | {key: value for key, value in extras.items() if dice.random() < 0.2}
