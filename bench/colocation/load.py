"""The synthetic load: services that follow the day, and endless batch work. CPU is millicores."""

import math
from dataclasses import dataclass
from random import Random

from muster.agent.policy.amounts import Amounts

GIB = 1 << 30
DAY_MINUTES = 24 * 60
NODE = Amounts(64_000, 256 * GIB)
SERVICE = Amounts(8_000, 24 * GIB)
SERVICES_A_NODE = 7
MEAN_USE = 0.25
"""Of a node's CPU, by its services."""

_SPIKES_A_DAY, _SPIKE_MINUTES, _SPIKE = 2, 5, 2.5
_NOISE, _NOISE_KEPT = 0.15, 0.9


class Service:
    """Its use swings with the day, wanders around that, and now and then jumps."""

    def __init__(self, dice: Random) -> None:
        self._dice = dice
        self._peak_minute = dice.gauss(15 * 60, 120)
        self._swing = dice.uniform(0.4, 0.8)
        self._memory = int(SERVICE.memory * dice.uniform(0.4, 0.6))
        self._noise = dice.gauss(0, _NOISE)
        self._spike_ends = 0

    def use(self, minute: int) -> Amounts:
        """Call once for each minute, in order."""
        fresh = self._dice.gauss(0, _NOISE * math.sqrt(1 - _NOISE_KEPT**2))
        self._noise = _NOISE_KEPT * self._noise + fresh
        if self._dice.random() < _SPIKES_A_DAY / DAY_MINUTES:
            self._spike_ends = minute + _SPIKE_MINUTES
        day = math.cos(2 * math.pi * (minute - self._peak_minute) / DAY_MINUTES)
        cpu = NODE.cpu * MEAN_USE / SERVICES_A_NODE * (1 + self._swing * day) * (1 + self._noise)
        cpu *= _SPIKE if minute < self._spike_ends else 1
        return Amounts(int(min(max(cpu, 0), SERVICE.cpu)), int(self._memory * (1 + 0.1 * day)))


@dataclass
class Task:
    """The work of one batch pod."""

    request: Amounts
    use: Amounts
    """When nothing holds it back."""
    minutes_left: float

    @classmethod
    def draw(cls, dice: Random) -> "Task":
        cpus = dice.choice((1, 2, 4, 8))
        request = Amounts(1000 * cpus, 2 * cpus * GIB)
        use = Amounts(*(int(each * dice.uniform(0.7, 1)) for each in request))
        return cls(request, use, dice.uniform(10, 120))
