"""Reads the options of a replay that are more than a number or a name."""

import re

from muster.inputs import InputError, limits
from muster.simulator.traces.job import DAY_SECONDS
from muster.simulator.traces.times import in_units

_NUMBER = r"[0-9]{1,9}(?:\.[0-9]{1,20})?|\.[0-9]{1,20}"
_MOST_LOAD = 10


def load(text: str | None) -> float | None:
    if text is None:
        return None
    if found := re.fullmatch(f"({_NUMBER})(%?)", text):
        share = float(found[1]) / (100 if found[2] else 1)
        if 0 < share <= _MOST_LOAD:
            return share
    raise InputError(f"--load {text}: write a share above 0 and up to {_MOST_LOAD}: 0.9, or 90%")


def guarantee(text: str) -> tuple[str, float]:
    if not (found := re.fullmatch(f"(.+)=({_NUMBER})", text)):
        raise InputError(f"--queue {text}: write a name and its guarantee in GPUs, as in vision=24")
    return found[1], float(found[2])


def checkpoint(text: str | None) -> float | None:
    return None if text is None else duration("--checkpoint", text)


def duration(option: str, text: str) -> float:
    """In seconds."""
    if not 1 <= (seconds := in_units(text) or 0) <= limits.DAYS.most * DAY_SECONDS:
        raise InputError(
            f"{option} {text}: write a duration from 1s to {limits.DAYS.most}d, such as 30m"
        )
    return seconds
