"""Reads the options of a replay that are more than a number or a name."""

import re

from muster.inputs import InputError
from muster.simulator.traces.times import in_units

_NUMBER = r"[0-9]{1,9}(?:\.[0-9]+)?|\.[0-9]+"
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
    if text is None:
        return None
    if (seconds := in_units(text) or 0) < 1:
        raise InputError(f"--checkpoint {text}: write a duration from 1s up, such as 30m")
    return seconds
