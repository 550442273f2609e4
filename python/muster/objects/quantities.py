"""Reads Kubernetes quantities, exactly."""

import re
from decimal import Decimal
from fractions import Fraction

_QUANTITY = re.compile(
    r"\+?(?P<number>[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
    r"(?:[eE](?P<power>[-+]?[0-9]+)|(?P<suffix>[numkMGTPE]|[KMGTPE]i|))"
)
_SUFFIXES = {
    **{suffix.strip(): Fraction(1000) ** power for power, suffix in enumerate("num kMGTPE", -3)},
    **{f"{suffix}i": Fraction(1024) ** power for power, suffix in enumerate("KMGTPE", 1)},
}
_LONGEST = 1000
_LEAST, _MOST = Decimal("1e-99"), Decimal("1e99")
"""The API server takes `1e2000000000`, which would fill memory if it were spelt out."""


def quantity(text: str) -> Fraction | None:
    """None if it is no quantity, or is negative. The API server makes 3000 read `3k`."""
    if len(text) > _LONGEST or not (found := _QUANTITY.fullmatch(text.strip())):
        return None
    power = int(found["power"] or 0)
    if not -(2**63) <= power < 2**63:
        return None
    # Kubernetes keeps only 32 bits of it, so `8e4294967296` is 8, and is stored as it was written.
    number = Decimal(f"{found['number']}e{(power + 2**31) % 2**32 - 2**31}")
    return (
        Fraction(min(max(number, _LEAST), _MOST) if number else 0)
        * _SUFFIXES[found["suffix"] or ""]
    )
