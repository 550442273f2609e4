"""Reads Kubernetes quantities, exactly."""

import re
from fractions import Fraction

_QUANTITY = re.compile(
    r"\+?([0-9]{1,20}(?:\.[0-9]{0,40})?|\.[0-9]{1,40})(?:([eE][-+]?[0-9]{1,2})|([a-zA-Z]*))"
)
_SUFFIXES = {
    **{suffix.strip(): Fraction(1000) ** power for power, suffix in enumerate("num kMGTPE", -3)},
    **{f"{suffix}i": Fraction(1024) ** power for power, suffix in enumerate("KMGTPE", 1)},
}


def quantity(text: str) -> Fraction | None:
    """None if it is no quantity, or is negative. The API server makes 3000 read `3k`."""
    found = _QUANTITY.fullmatch(text.strip())
    if not found or (scale := _SUFFIXES.get(found[3] or "")) is None:
        return None
    return Fraction(found[1] + (found[2] or "")) * scale
