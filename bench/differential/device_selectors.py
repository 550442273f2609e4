"""The attributes of random GPUs, and CEL selectors over them, each with its meaning in Python.

No selector fails on any of these GPUs: what not every one has is looked up only behind a guard.
"""

from collections.abc import Callable

from bench.differential.dice import Dice
from muster.objects import Object
from muster.objects.amounts import quantity
from muster.sandbox.devices import Device

PCIE_ROOT = "resource.kubernetes.io/pcieRoot"

_DRIVER = "DRIVER"
_OWN = f'device.attributes["{_DRIVER}"]'
_MEMORY = f'device.capacity["{_DRIVER}"].memory'
_MODELS = ("A100-SXM4", "H100-SXM5", "H100 PCIe", "L4")
_VERSIONS = ("9.0.0", "10.2.0-rc.1", "10.2.0", "10.11.3")
"""In their order as versions, which is not their order as text."""


def attributes(dice: Dice, uuid: str, driver: str) -> Object:
    return {
        # A driver may write its own domain or leave it out.
        dice.choice(("model", f"{driver}/model")): dice.choice(_MODELS),
        "numa": dice.randint(0, 2),
        "ecc": dice.chance(0.5),
        "firmware": {"version": dice.choice(_VERSIONS)},
        **dice.perhaps(0.6, uuid=uuid),
        **dice.perhaps(0.6, island=dice.choice("ab")),
        **dice.perhaps(0.85, **{PCIE_ROOT: dice.choice(("pci0", "pci1", "pci2"))}),
    }


def draw(dice: Dice, driver: str) -> str:
    return dice.choice(list(_MEANINGS)).replace(_DRIVER, driver)


def holds(expression: str, device: Device) -> bool:
    """One that was drawn for another driver does not."""
    general = expression.replace(device.slice_spec["driver"], _DRIVER)
    if general == f'device.driver == "{_DRIVER}"':
        return True
    return general in _MEANINGS and _MEANINGS[general](device)


def _is(name: str, *values: object) -> Callable[[Device], bool]:
    return lambda device: device.attribute(name) in values


def _memory(device: Device) -> float:
    return float(device.capacity["memory"] / quantity("1Gi"))


_MEANINGS: dict[str, Callable[[Device], bool]] = {
    f'{_OWN}.model == "L4"': _is("model", "L4"),
    f'{_OWN}["model"] in ["L4", "A100-SXM4"]': _is("model", "L4", "A100-SXM4"),
    f'{_OWN}.model.startsWith("H100")': _is("model", *_MODELS[1:3]),
    f'{_OWN}.model.lowerAscii().contains("sxm")': _is("model", *_MODELS[:2]),
    f'{_OWN}.model.matches("^[AH]100-.*[0-4]$")': _is("model", _MODELS[0]),
    f'{_OWN}.model.split("-").size() == 1': _is("model", *_MODELS[2:]),
    f"{_OWN}.numa >= 1": _is("numa", 1, 2),
    f"{_OWN}.numa % 2 == 0": _is("numa", 0, 2),
    f"[0, 1].exists(n, n == {_OWN}.numa)": _is("numa", 0, 1),
    f"{_OWN}.ecc": _is("ecc", True),
    "!device.attributes[device.driver].ecc": _is("ecc", False),
    f'{_OWN}.firmware.isGreaterThan(semver("10.2.0-rc.1"))': _is("firmware", *_VERSIONS[2:]),
    f'{_OWN}.firmware.compareTo(semver("10.2.0")) < 0': _is("firmware", *_VERSIONS[:2]),
    f"{_OWN}.firmware.minor() == 2": _is("firmware", *_VERSIONS[1:3]),
    f'has({_OWN}.island) && {_OWN}.island == "a"': _is("island", "a"),
    f'!("island" in {_OWN})': _is("island", None),
    f'{_OWN}.?island.orValue("a") == "a"': _is("island", "a", None),
    # Either side of && can absorb an error in the other.
    f'{_OWN}.island == "b" && has({_OWN}.island)': _is("island", "b"),
    'device.attributes["resource.kubernetes.io"].?pcieRoot.orValue("") == "pci0"': _is(
        PCIE_ROOT, "pci0"
    ),
    f'size(device.attributes["nobody.example.com"]) == 0 && {_OWN}.numa == 0': _is("numa", 0),
    f'{_MEMORY}.compareTo(quantity("40Gi")) >= 0': lambda device: _memory(device) >= 40,
    f'{_MEMORY}.isLessThan(quantity("43G"))': lambda device: _memory(device) <= 40,
    f'{_MEMORY} == quantity("81920Mi")': lambda device: _memory(device) == 80,
    f'cel.bind(gpu, {_OWN}, gpu.ecc ? gpu.numa == 0 : gpu.model != "L4")': lambda device: (
        device.attribute("numa") == 0
        if device.attribute("ecc")
        else device.attribute("model") != "L4"
    ),
}
