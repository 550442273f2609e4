"""The straight line that best fits the samples after the warm-up."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import linear_regression
from typing import NamedTuple

from muster.sandbox import SandboxError

_WARM_UP = 1 / 3
"""The part of a run in which bounded caches fill."""


class Sample(NamedTuple):
    seconds: float
    binds: int
    resident_mib: float


@dataclass(frozen=True)
class Trend:
    from_mib: float
    to_mib: float
    growth_percent: float
    bytes_a_bind: float


def trend(samples: Sequence[Sample]) -> Trend:
    later = samples[int(_WARM_UP * len(samples)) :]
    if later[0].binds == later[-1].binds:
        raise SandboxError("no pod was bound after the warm-up")
    slope, at_zero = linear_regression(
        [each.binds for each in later], [each.resident_mib for each in later]
    )
    first, last = (at_zero + slope * each.binds for each in (later[0], later[-1]))
    return Trend(first, last, 100 * (last / first - 1), slope * (1 << 20))
