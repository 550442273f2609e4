"""The lists, figures and protocol of Weng et al., "Beware of Fragmentation", USENIX ATC 2023."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from muster.config import Settings
from muster.inputs import InputError, openb
from muster.objects import Objects
from muster.simulator.pack_report import summarise
from muster.simulator.packing import gpus_asked, gpus_on, pack

NODE_FILE = "openb_node_list_gpu_node.csv"
DEMAND = Fraction(13, 10)


@dataclass(frozen=True)
class Published:
    """Percent of all GPUs that is allocated."""

    best_fit: float
    fgd: float
    target: float
    """Muster's own: 96 on the default list, and 0.4 above FGD on the others."""


PUBLISHED = {
    "default": Published(93.08, 95.39, 96.0),
    "cpu250": Published(91.45, 93.41, 93.81),
    "gpushare100": Published(85.01, 86.90, 87.30),
    "gpuspec33": Published(93.09, 94.55, 94.95),
    "multigpu50": Published(95.74, 97.18, 97.58),
}


def pod_file(folder: Path, name: str) -> Path:
    return folder / f"openb_pod_list_{name}.csv"


def draw(listed: Objects, gpus: int, seed: int) -> Objects:
    """Shuffles, then drops random pods or appends random draws until demand is 130% of `gpus`."""
    dice, goal = random.Random(seed), DEMAND * gpus
    chosen = dice.sample(listed, len(listed))
    demand = sum(map(gpus_asked, chosen))
    if not demand:
        raise InputError("no pod in the list asks for a GPU")
    if demand > goal:
        # After the shuffle, the last pod is a random one.
        while demand > goal:
            demand -= gpus_asked(chosen.pop())
    else:
        while demand + gpus_asked(extra := dice.choice(listed)) <= goal:
            chosen.append(extra)
            demand += gpus_asked(extra)
    return [
        pod | {"metadata": pod["metadata"] | {"name": f"pod-{index}"}}
        for index, pod in enumerate(chosen)
    ]


def run_trial(
    folder: Path, name: str, seed: int, settings: Settings, advance: Callable[[], None]
) -> float:
    """Percent allocated. The whole trial is one unit of work."""
    nodes = openb.read_nodes(folder / NODE_FILE)
    offered = draw(openb.read_pods(pod_file(folder, name)), gpus_on(nodes), seed)
    placements = pack(nodes, offered, settings, lambda: None)
    advance()
    return float(summarise(nodes, placements)["allocatedPercent"])
