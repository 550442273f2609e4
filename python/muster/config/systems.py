"""The schedulers that `takeOver` can name. The chart's `_systems.tpl` has the same names."""

from typing import Annotated, Literal

from pydantic import BeforeValidator

SCHEDULER_NAMES = {"kai": "kai-scheduler", "volcano": "volcano", "koordinator": "koord-scheduler"}


def _supported(system: object) -> object:
    if system == "kueue":
        raise ValueError('"kueue" is not supported by this version; remove it')
    return system


System = Annotated[Literal["kai", "volcano", "koordinator"], BeforeValidator(_supported)]
