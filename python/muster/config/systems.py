"""The systems that `takeOver` can name. The chart's `_systems.tpl` has the same names."""

from collections.abc import Iterable
from typing import Literal

System = Literal["kai", "volcano", "koordinator", "kueue"]

SCHEDULER_NAMES = {"kai": "kai-scheduler", "volcano": "volcano", "koordinator": "koord-scheduler"}
"""Kueue binds no pods, and so has none."""


def scheduler_names(systems: Iterable[System]) -> tuple[str, ...]:
    return tuple(SCHEDULER_NAMES[each] for each in systems if each in SCHEDULER_NAMES)
