"""A cluster with one of everything that a view shows, as the real engine schedules it."""

from muster.config import Settings
from muster.objects.manifests import gang, node, pod, pods, queue
from muster.objects.names import GPU_MODEL, RACK, TOPOLOGY_REQUIRED, USER, ZONE
from muster.simulator.clock import MINUTE_MS
from muster.simulator.cluster import VirtualCluster
from muster.snapshots import write_objects

SETTINGS = Settings.model_validate(
    {
        "topology": {"levels": [ZONE, RACK]},
        "flavors": {"h100": {"nodeSelector": {GPU_MODEL: "H100"}}},
    }
)
H100, L40S = {"nodeSelector": {GPU_MODEL: "H100"}}, {"nodeSelector": {GPU_MODEL: "L40S"}}


def nodes():
    """Two racks of two 8-card nodes, and a rack of three 4-card nodes. One is cordoned."""
    for index in range(4):
        place = {ZONE: "east", RACK: f"rack-{index // 2}"}
        yield node(f"h100-{index}", 8, model="H100", labels=place)
    for index in range(3):
        place = {ZONE: "west", RACK: "rack-2"}
        cordon = {"unschedulable": True} if index == 2 else {}
        yield node(f"l40s-{index}", 4, model="L40S", gpu_memory_mib=49152, labels=place, **cordon)


def queues():
    return [
        queue("research", guarantee=32),
        queue(
            "vision",
            parent="research",
            guarantee=24,
            flavors={"h100": {"limit": {"nvidia.com/gpu": 32}}},
        ),
        queue("language", parent="research", guarantee=8, limit=20),
        queue("serving", guarantee=6),
        queue("orphan", parent="reserch"),
    ]


def first_work():
    """The sweep borrows. The encoder takes all of its node's CPU, which strands two cards."""
    in_a_rack = {"annotations": {TOPOLOGY_REQUIRED: RACK}, "labels": {USER: "ada"}}
    on = {f"l40s-{i}": {"nodeSelector": {"kubernetes.io/hostname": f"l40s-{i}"}} for i in (0, 1)}
    return [
        *gang("detector", 2, 8, cpu=8, queue="vision", max_runtime="3h", **in_a_rack, **H100),
        *pods("sweep", 4, 4, cpu=1, queue="language", max_runtime="2h", namespace="nlp", **H100),
        pod("encoder", 2, cpu=64, queue="serving", **on["l40s-0"]),
        *pods("notebook", 3, fraction="0.25", cpu=1, queue="serving", **on["l40s-1"]),
    ]


def later_work():
    """The tuner takes back its guarantee from the sweep. The others wait."""
    return [
        pod("tuner", 4, cpu=1, queue="vision", max_runtime="1h", **H100),
        *gang("video", 4, 8, cpu=1, queue="vision", **H100),
        pod("giant", 16, cpu=1, queue="vision"),
        pod("typo", 1, cpu=1, queue="visoin"),
    ]


class Campus:
    def __init__(self, standing=None, waves=None, settings=SETTINGS):
        self._settings = settings
        self.cluster = VirtualCluster(standing or [*nodes(), *queues()], settings)
        for wave in (first_work(), later_work()) if waves is None else waves:
            self.add(*wave)

    def add(self, *objects):
        for each in objects:
            self.cluster.api.create(each)
        self.cluster.run(self.cluster.clock.now + 2 * MINUTE_MS)

    def save(self, file):
        kinds = self.cluster.api.store.objects.values()
        objects = [each for kind in kinds for each in kind.values()]
        write_objects(file, objects, self._settings, now=self.cluster.clock.now)
        return file
