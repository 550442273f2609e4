"""Half-full nodes in racks, blocks and zones."""

import random

from bench.binding.workloads import GPUS_A_NODE
from muster.objects import Objects, manifests

ZONE, BLOCK, RACK = "topology.kubernetes.io/zone", "example.com/block", "example.com/rack"
NODES_IN = {ZONE: 1250, BLOCK: 250, RACK: 25}
"""By level, widest first."""


class Cluster:
    def __init__(self, node_count: int) -> None:
        dice = random.Random(0)
        self.labels = {
            f"node-{index}": {
                level: f"{level.rpartition('/')[2]}-{index // size}"
                for level, size in NODES_IN.items()
            }
            for index in range(node_count)
        }
        self.free_gpus = {node: dice.randint(0, GPUS_A_NODE) for node in self.labels}

    def objects(self) -> Objects:
        nodes = [manifests.node(name, GPUS_A_NODE, labels=own) for name, own in self.labels.items()]
        return nodes + [
            manifests.pod(f"on-{node}", used, cpu=used, memory=f"{4 * used}Gi", nodeName=node)
            for node, free in self.free_gpus.items()
            if (used := GPUS_A_NODE - free)
        ]
