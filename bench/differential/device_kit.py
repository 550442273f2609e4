"""Collects the devices and claims of one part of a probe.

Placing a pod takes devices, and nothing here frees them. So each part has drivers of its own, whose
devices no other probe can get.
"""

import uuid
from collections.abc import Sequence
from typing import Any

from bench.differential import device_selectors
from bench.differential.dice import Dice
from bench.differential.rule import Setting
from muster.objects import Object, Objects
from muster.sandbox import device_manifests as build

SIZES = ("24Gi", "40Gi", "80Gi")


class Kit:
    def __init__(self, dice: Dice, at: Setting) -> None:
        self.dice, self.at = dice, at
        self.node: str = at.node["metadata"]["name"]
        self.driver = f"gpu.{at.own}.example.com"
        self.objects: Objects = []
        self._used: list[str] = []
        self._count = 0

    def part(self) -> Object:
        uses = [{"name": name, "resourceClaimName": name} for name in self._used]
        return {"objects": self.objects, "spec": {"resourceClaims": uses}}

    def name(self) -> str:
        self._count += 1
        return f"{self.at.own}-{self._count}"

    def gpus(self, count: int, **fields: Any) -> Objects:
        def gpu(name: str) -> Object:
            attributes = device_selectors.attributes(self.dice, name, self.driver)
            sized = {"capacity": {"memory": self.dice.choice(SIZES)}, **fields}
            return build.device(name, attributes, **sized)

        return [gpu(self.name()) for _ in range(count)]

    def publish(self, *slices: Objects, driver: str = "", **fields: Any) -> None:
        """The driver's one pool. Unless `fields` say otherwise, it is the probe's node's own."""
        if not fields.keys() - {"generation", "counters"}:
            fields["nodeName"] = self.node
        self.objects += build.pool(self.at.own, *slices, driver=driver or self.driver, **fields)

    def selector(self) -> str:
        return device_selectors.draw(self.dice, self.driver)

    def device_class(self, where: Sequence[str] = (), driver: str = "") -> str:
        name, config = self.name(), self.dice.perhaps(0.3, config=[self._config()])
        self.objects.append(build.device_class(name, driver or self.driver, where, **config))
        return name

    def request(self, count: int | None = None, **fields: Any) -> Object:
        return build.request(
            self.name(), count, of=fields.pop("of", "") or self.device_class(), **fields
        )

    def claim(self, *requests: Object, **fields: Any) -> Object:
        """One that the probe uses."""
        about = self.dice.perhaps(0.5, requests=[self.dice.choice(requests)["name"]])
        fields |= self.dice.perhaps(0.3, config=[self._config() | about])
        made = build.claim(self.name(), *requests, namespace=self.at.namespace, **fields)
        self.objects.append(made)
        self._used.append(made["metadata"]["name"])
        return made

    def allocate(self, claim: Object, device: Object, users: int = 1, **result: Any) -> Object:
        """Gives the claim a device, for pods that are not there. Returns the allocation."""
        (request,) = claim["spec"]["devices"]["requests"]
        address = {"driver": self.driver, "pool": self.at.own, "device": device["name"]}
        pods = [{"metadata": {"name": self.name(), "uid": self.uid()}} for _ in range(users)]
        claim |= build.allocated(claim, [{"request": request["name"], **address, **result}], pods)
        allocation: Object = claim["status"]["allocation"]
        return allocation

    def give_away(self, device: Object, **result: Any) -> None:
        """To the claim of another scheduler's pod."""
        admin: Object = {"adminAccess": True} if "adminAccess" in result else {}
        wish = build.request(of="another", **admin)
        self.objects.append(build.claim(self.name(), wish, namespace=self.dice.namespace()))
        self.allocate(self.objects[-1], device, **result)

    def give_some_away(self, devices: Objects, probability: float, **result: Any) -> int:
        """Returns how many are left."""
        taken = [device for device in devices if self.dice.chance(probability)]
        for device in taken:
            self.give_away(device, **result)
        return len(devices) - len(taken)

    def uid(self) -> str:
        return str(uuid.UUID(int=self.dice.getrandbits(128), version=4))

    def _config(self) -> Object:
        return {"opaque": {"driver": self.driver, "parameters": {"mark": self.name()}}}
