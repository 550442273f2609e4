"""What a MIG slice, a replica of a time-sliced card or a claimed device costs a queue in cards."""

import re
from fractions import Fraction

from muster.objects import Object, pods
from muster.objects.amounts import Amounts, amounts, total
from muster.objects.names import GPU, GPU_MODEL
from muster.sandbox import devices

_SLICES_A_CARD = {"A30": 4, "RTX.PRO.6000": 4, "RTX.PRO.5000": 2, "": 7}
"""By a pattern in the product's name."""
_PROFILE = re.compile(r"(\d+)[cg]\.")
_MIG = "nvidia.com/mig-"


def of_resources(granted: Amounts, node: Object) -> Fraction:
    """The cards behind what a node's device plugin has granted."""
    labels, cards = pods.labels(node), Fraction()
    product, sold = labels.get(GPU_MODEL, ""), amounts(node["status"].get("allocatable"))
    for name, count in granted.items():
        resource = name.removesuffix(".shared")
        if resource == GPU or resource.startswith(_MIG):
            profile = product.partition("-MIG-")[2] if resource == GPU else name
            # Where replicas have a name of their own, the plain name means a card that has none.
            replicas = 1 if sold.get(f"{name}.shared") else labels.get(f"{resource}.replicas", 1)
            cards += count * _part(profile, product) / max(1, int(replicas))
    return cards


def of_claim(claim: Object, known: devices.Inventory) -> Amounts:
    """A device of the driver `gpu.DOMAIN` counts as `DOMAIN/gpu`, and any other as nothing."""
    return total(
        {f"{result['driver'].removeprefix('gpu.')}/gpu": _of_result(result, known)}
        for result in devices.holdings(claim)
        if result["driver"].startswith("gpu.")
    )


def _of_result(result: Object, known: devices.Inventory) -> Fraction:
    if (device := known.get(devices.id_of(result))) is None:
        return Fraction(1)
    consumed = amounts(result.get("consumedCapacity"))
    shares = [consumed[key] / most for key, most in device.capacity.items() if consumed.get(key)]
    profile, product = (str(device.attribute(name)) for name in ("profile", "productName"))
    return _part(profile, product) * max(shares, default=1)


def _part(profile: str, product: str) -> Fraction:
    slices = next(count for model, count in _SLICES_A_CARD.items() if re.search(model, product))
    found = _PROFILE.search(profile)
    return Fraction(min(int(found[1]), slices) if found else slices, slices)
