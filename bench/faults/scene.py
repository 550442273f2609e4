"""A cluster of 64 GPUs, and queues whose demand rises and falls around more than that."""

import random
from collections import Counter
from collections.abc import Collection
from itertools import count
from typing import Any, NamedTuple

from bench.users import Form, Work
from muster.objects import Objects, manifests

CONFIG = {"gangs": {"brokenTimeout": "20s"}}

_NODES, _GPUS_A_NODE, CPUS_A_NODE = 8, 8, 64
_WITHIN_GUARANTEE, _BORROWER = "serving", "scavenge"
_DEMANDS = {
    "vision": (4, 20, 40),
    "speech": (4, 20, 32),
    "batch": (8, 24),
    _WITHIN_GUARANTEE: (4, 8),
    _BORROWER: (32,),
}
"""In GPUs. Each queue keeps one of these submitted, and now and then draws another."""
_NEW_DEMANDS_EVERY = 25
_SECONDS = (1, 2, 2, 4, 4, 8, 25, 50)
"""The short ones keep work flowing. The long ones outlast a leader, and fill most of the nodes."""


class Shape(NamedTuple):
    form: Form
    size: int
    each: dict[str, Any]


SMALL_POD = Shape(Form.POD, 1, {"gpus": 1})
GANG = Shape(Form.GANG, 3, {"gpus": 1})
LARGE_POD = Shape(Form.POD, 1, {"gpus": 4})
LARGE_SHARE = Shape(Form.POD, 1, {"fraction": 0.75})
_SHAPES = (
    *(GANG, LARGE_POD, LARGE_SHARE),
    *(Shape(Form.POD, 1, {"gpus": gpus}) for gpus in (1, 1, 1, 2, 2, 8)),
    *(Shape(Form.POD, 1, {"fraction": part}) for part in (0.25, 0.25, 0.5, 0.5)),
    Shape(Form.GANG, 2, {"fraction": 0.5}),
    Shape(Form.GANG, 4, {"gpus": 2}),
    Shape(Form.GANG, 2, {"gpus": 4}),
    Shape(Form.JOB, 2, {"gpus": 1}),
    Shape(Form.JOB, 3, {"gpus": 2}),
    Shape(Form.ADMITTED, 2, {"gpus": 2}),
)


def cluster() -> Objects:
    return [
        *(
            manifests.node(f"node-{index}", _GPUS_A_NODE, cpu=CPUS_A_NODE)
            for index in range(_NODES)
        ),
        manifests.queue("research", limit=40),
        manifests.queue("vision", parent="research", guarantee=16, limit=32),
        manifests.queue("speech", parent="research", guarantee=16),
        manifests.queue("batch", guarantee=8),
        manifests.queue(_WITHIN_GUARANTEE, guarantee=8, limit=8),
        manifests.queue(_BORROWER),
        manifests.priority_class("high", 100),
        manifests.priority_class("urgent", 1000),
    ]


class Demand:
    """A source of work for `Users`."""

    def __init__(self, seed: int, pace: float) -> None:
        """`pace` multiplies grace periods. Briefer work would only make the load heavier."""
        self._dice = random.Random(seed)
        self._pace = pace
        self._numbers = count()
        self._submitted = 0
        self._demands: dict[str, int] = {}

    def __call__(self, unfinished: Collection[Work]) -> Work | None:
        dice, asked = self._dice, Counter[str]()
        for work in unfinished:
            asked[work.queue] += round(100 * work.gpus)
        if not self._submitted % _NEW_DEMANDS_EVERY:
            self._demands = {queue: dice.choice(each) for queue, each in _DEMANDS.items()}
        if not (
            short := [name for name, gpus in self._demands.items() if asked[name] < 100 * gpus]
        ):
            return None
        self._submitted += 1
        queue, terms = dice.choice(short), dict[str, Any]()
        terms["terminationGracePeriodSeconds"] = max(1, round(self._pace * dice.randint(1, 3)))
        if dice.random() < 0.25:
            terms["priorityClassName"] = "high"
        if queue == _WITHIN_GUARANTEE and dice.random() < 0.5:
            terms["preemptible"] = False
        return self._work(dice.choice(_SHAPES), queue, dice.choice(_SECONDS), terms)

    def urgent(self, shape: Shape) -> Work:
        """Brief work that goes first in its queue, to bring about what a fault waits for."""
        terms = {"priorityClassName": "urgent", "terminationGracePeriodSeconds": 1}
        return self._work(shape, "batch", 4 * self._pace, terms)

    def _work(self, shape: Shape, queue: str, seconds: float, terms: dict[str, Any]) -> Work:
        name = f"{shape.form.value}-{next(self._numbers)}"
        return Work(name, shape.form, queue, shape.size, seconds, shape.each | terms)
