"""What the agent writes, on folder trees of each layout. The node has 16 CPUs and 64 GiB."""

import errno
import json
import shutil
import subprocess
import sys

import pytest
import structlog
from agent_pods import GIB, MIB, batch, batch_container, ordinary_container, service, with_uid
from rig import Rig

from muster.agent.node import files
from muster.agent.usage import Usage
from muster.config import parse_settings
from muster.objects.manifests import pod
from muster.sandbox.cgroups import Kind
from muster.sandbox.node_tree import NodeTree

V1, V2 = Kind(1), Kind(2)
KINDS = [
    Kind(2, "systemd", "containerd"),
    Kind(2, "cgroupfs", "cri-o"),
    Kind(2, "systemd", "docker", under="kubelet"),
    Kind(1, "systemd", "cri-o"),
    Kind(1, "cgroupfs", "docker"),
    Kind(1, "cgroupfs", "containerd", under="kubelet"),
]


def on(*kinds):
    names = [
        f"v{each.version}-{each.driver}-{each.runtime}{each.under and '-nested'}" for each in kinds
    ]
    return pytest.mark.parametrize("tree", kinds, ids=names, indirect=True)


@pytest.fixture
def tree(request, tmp_path):
    return NodeTree(tmp_path, getattr(request, "param", V2))


@pytest.fixture
def logs():
    with structlog.testing.capture_logs() as logs:
        yield logs


@pytest.fixture
def rig(tree, logs):
    rig = Rig(tree)
    yield rig
    rig.close()


def one_of_each(rig):
    rig.start(
        batch("job", cpu=2000, memory="3Gi", beside=[batch_container("side", 500, "1Gi")]),
        service("web", "LatencySensitive", cpu="2", memory="2Gi", limited=True),
        service("db", "Exclusive", cpu="4", memory="8Gi"),
        pod("proxy"),
    )
    return rig.tree.controls()


def changes(tree, before):
    """By whose cgroup and which file."""
    names = {tree.tier(): "top", tree.tier("burstable"): "burstable"}
    for name, manifest in tree.pods.items():
        names[tree.folder(name)] = name
        for each in manifest["spec"]["containers"]:
            names[tree.folder(name, each["name"])] = f"{name}/{each['name']}"
    found = {}
    for path, text in tree.controls().items():
        folder, _, file = (path.partition("/")[2] if tree.kind.version == 1 else path).rpartition(
            "/"
        )
        if text != before.get(path):
            found.setdefault(names.get(folder, "above"), {})[file] = text
    return found


@on(*KINDS)
def test_each_class_gets_its_files_and_all_are_put_back(tree, rig):
    before = one_of_each(rig)
    rig.run()

    own, shared = {"cpuset.cpus": "1-2,9-10"}, {"cpuset.cpus": "0,3-8,11-15"}
    if tree.kind.version == 2:
        wanted = {
            "job": {"cpu.max": "250000 100000", "memory.max": str(4 * GIB), "cpu.idle": "1"}
            | shared,
            "job/main": {"cpu.max": "200000 100000", "memory.max": str(3 * GIB)},
            "job/side": {"cpu.max": "50000 100000", "memory.max": str(GIB)},
            "web": {"cpu.max.burst": "200000", "memory.low": str(2 * GIB)} | shared,
            "web/main": {"cpu.max.burst": "200000", "memory.low": str(2 * GIB)},
            "db": {"memory.low": str(8 * GIB)} | own,
            "db/main": {"memory.low": str(8 * GIB)},
            "proxy": shared,
            "burstable": {"memory.low": str(8 * GIB)},
            "top": {"memory.low": str(10 * GIB)},
        } | ({"above": {"memory.low": str(10 * GIB)}} if tree.kind.under else {})
    else:
        limit = "memory.limit_in_bytes"
        wanted = {
            "job": {"cpu.cfs_quota_us": "250000", limit: str(4 * GIB), "cpu.idle": "1"},
            "job/main": {limit: str(3 * GIB)} | shared,
            "job/side": {limit: str(GIB)} | shared,
            "web": {"cpu.cfs_burst_us": "200000"},
            "web/main": {"cpu.cfs_burst_us": "200000"} | shared,
            "db/main": own,
            "proxy/main": shared,
        }
    assert changes(tree, before) == wanted
    assert f"v{tree.kind.version} with the {tree.kind.driver} driver" in rig.guard.condition.message

    assert rig.guard.restore() == 0
    assert tree.controls() == before


@on(V1)
def test_a_hybrid_layout_is_v1(tree, rig):
    (tree.root / "unified" / tree.tier("besteffort")).mkdir(parents=True)
    (tree.root / "unified" / "cgroup.controllers").touch()
    for name in ("cpu", "cpuacct"):
        (tree.root / name).symlink_to("cpu,cpuacct")
    rig.start(batch("job"))
    rig.run()
    assert tree.quota("job") == 1


def a_second_kubelet(tree):
    shutil.copytree(tree.root / tree.tier(), tree.root / "other" / tree.tier())


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda tree: (tree.root / tree.tier()).rename(tree.root / "pods"), "has no kubepods"),
        (lambda tree: (tree.root / "cgroup.controllers").unlink(), "no v1 controller cpu"),
        (lambda tree: tree.path(tree.tier("besteffort"), "cpu.max").unlink(), "cpu.max is missing"),
        (a_second_kubelet, "more than one kubelet"),
    ],
)
def test_on_an_unknown_layout_it_says_so_and_touches_nothing(tree, rig, spoil, said):
    one_of_each(rig)
    tree.hold("job", 63 * GIB)
    spoil(tree)
    before = tree.controls()
    rig.run(11)

    assert rig.guard.condition[:2] == (False, "UnknownLayout")
    assert said in rig.guard.condition.message
    assert tree.controls() == before
    assert rig.surveys[-1].node.memory == 63 * GIB
    assert rig.surveys[-1].services is None


def test_the_empty_tree_of_an_earlier_driver_is_passed_over(tree, rig):
    for tier in ("burstable", "besteffort"):
        (tree.root / "kubepods" / tier).mkdir(parents=True)
    rig.start(batch("job"))
    rig.run()
    assert tree.quota("job") == 1


def test_with_another_nodes_pods_it_does_not_claim_to_enforce(tree, rig):
    job = with_uid(batch("job"))
    rig.tell(job | {"status": tree.start(job)})
    tree.stop("job")
    rig.run()
    assert rig.guard.condition.reason == "PodsNotFound"


@on(V1, V2)
def test_batch_is_squeezed_within_a_second_of_a_spike_and_let_go_slowly(tree, rig):
    rig.start(service("web"), pod("proxy"), batch("small", 3000), batch("large", 6000))
    tree.demand = {"web": 2, "proxy": 0.5, "small": 99, "large": 99}
    rig.run(3)
    assert rig.used == {"web": 2, "proxy": 0.5, "small": 3, "large": 6}

    tree.demand["web"] = 9
    rig.run(1)
    assert 0.75 * 16 < sum(rig.used.values()) < 0.8 * 16
    assert rig.used["large"] == pytest.approx(2 * rig.used["small"], rel=0.01)
    assert (tree.quota("web"), tree.quota("proxy")) == (None, None)

    tree.demand["web"] = 15
    rig.run(1)
    assert rig.used["small"] + rig.used["large"] == pytest.approx(0.05 * 16, rel=0.01)

    tree.demand["web"] = 2
    rig.run(4)
    assert 0.6 < rig.used["large"] < 3
    rig.run(6)
    assert (rig.used["small"], rig.used["large"]) == (3, 6)


def test_a_batch_pod_that_starts_at_full_speed_is_not_taken_for_a_services_spike(tree, rig):
    rig.start(batch("old", 4000))
    tree.demand = {"old": 99}
    rig.run(3)
    rig.start(batch("new", 2000))
    tree.demand["new"] = 12
    rig.run(1)
    assert rig.used == {"old": 4, "new": 2}


def test_a_spike_is_seen_where_the_nodes_own_count_misses_ticks(tree, rig):
    tree.ticks_a_second = 40
    rig.start(service("web"), batch("job", 4000))
    tree.demand = {"web": 15, "job": 99}
    rig.run(2)
    assert rig.used["job"] == 0.8


def test_what_one_batch_pod_leaves_goes_to_another(tree, rig):
    rig.start(service("web"), batch("quiet", 4000), batch("busy", 4000, limited=False))
    tree.demand = {"web": 6.32, "quiet": 1, "busy": 99}
    rig.run(5)
    assert rig.used["busy"] == pytest.approx(5, rel=0.03)


@on(V1, V2)
def test_a_batch_pod_with_an_ordinary_sidecar_is_squeezed_but_stays_resizable(tree, rig):
    sidecar = ordinary_container("mesh", "1500m", "1Gi", limited=True)
    rig.start(service("web"), batch("job", 4000, "2Gi", beside=[sidecar]))
    tree.demand = {"web": 1, "job": 99}
    rig.run(2)
    assert tree.quota("job") == 5.5
    assert tree.read("job", "cpu.idle") == "0"

    tree.demand["web"] = 15
    rig.run()
    assert tree.quota("job") == {1: 1.5, 2: 0.8}[tree.kind.version]


@on(V1, V2)
def test_without_the_idle_class_batch_pods_weigh_what_they_request(tree, rig):
    rig.start(batch("old-kernel", 4000), batch("job", 2000))
    tree.path(tree.folder("old-kernel"), "cpu.idle").unlink()
    file, weights = {1: ("cpu.shares", "4096 2 2048"), 2: ("cpu.weight", "157 1 79")}[
        tree.kind.version
    ]
    rig.run()
    seen = [tree.read("old-kernel", file), tree.read("job", file)]
    rig.configure("{idleClass: false}")
    rig.run()
    assert [*seen, tree.read("job", file)] == weights.split()
    assert tree.read("job", "cpu.idle") == "0"


def test_a_pod_is_limited_from_before_its_status_says_so_until_its_cgroup_goes(tree, rig):
    job = with_uid(batch("job"))
    rig.tell(job)
    rig.run(2)
    tree.start(job)
    rig.run(0.5)
    assert (tree.quota("job"), tree.read("job", "memory.max")) == (1, str(GIB))

    rig.forget("job")
    rig.run(11)
    assert (tree.quota("job"), tree.read("job", "memory.max")) == (1, str(GIB))
    tree.stop("job")
    rig.run()
    assert json.loads((tree.state / "journal.json").read_text()) == {}


def test_a_rewritten_file_is_mended_and_goes_back_to_what_the_other_writer_wanted(tree, rig):
    rig.start(batch("job"), batch("late"))
    rig.run()
    tree.path(tree.folder("job"), "memory.max").write_text("777")
    rig.run(10)
    assert tree.read("job", "memory.max") == str(GIB)

    tree.path(tree.folder("late"), "memory.max").write_text("888")
    rig.guard.restore()
    assert [tree.read(name, "memory.max") for name in ("job", "late")] == ["777", "888"]


def test_the_burst_makes_way_for_a_resize_downwards(tree, rig):
    rig.start(service("web", "LatencySensitive", cpu="2", limited=True))
    rig.run()
    smaller = service("web", "LatencySensitive", cpu="500m", limited=True)
    rig.tell(rig.pods["web"] | {"spec": smaller["spec"]})
    rig.run()
    assert tree.read("web", "cpu.max.burst", "main") == "50000"


def test_a_quiet_node_sees_no_writes(tree, rig, monkeypatch):
    one_of_each(rig)
    tree.demand = {"web": 2, "job": 1}
    rig.run(3)
    written = []
    monkeypatch.setattr(files, "write", lambda *arguments: written.append(arguments))
    rig.run(25)
    assert written == []


@on(V1, V2)
def test_the_next_agent_goes_on_with_no_gap_and_no_api_and_restores_all(tree, rig):
    before = one_of_each(rig)
    rig.configure("{cpuThreshold: 50}")
    tree.demand = {"proxy": 2.52, "job": 99}
    rig.run(3)
    held = tree.controls()
    assert tree.quota("job") == pytest.approx(1)

    rig.restart()
    for _ in range(4):
        rig.run(0.5)
        assert tree.controls() == held
    tree.demand["proxy"] = 9
    rig.run()
    assert tree.quota("job") == 0.8

    rig.guard.restore()
    assert tree.controls() == before


def test_turning_it_off_restores_and_goes_on_measuring(tree, rig):
    before = one_of_each(rig)
    rig.run()
    rig.configure("{enforce: false}")
    tree.hold("job", 63 * GIB)
    rig.run(11)
    assert tree.controls() == before
    assert rig.guard.condition.reason == "TurnedOff"
    assert rig.surveys[-1].batch.memory == 63 * GIB


@pytest.mark.parametrize("text", ["", "{", "[1]", '{"pods": 3}', "\0\xff"])
def test_damaged_state_is_gone_without(tree, rig, logs, text):
    for name in ("journal.json", "knowledge.json"):
        (tree.state / name).write_text(text)
    rig.restart()
    assert ["cannot read" in each["event"] for each in logs] == [True, True]
    rig.configure()
    rig.start(batch("job"))
    rig.run()
    assert tree.quota("job") == 1


def test_a_journal_cannot_lead_it_outside_the_cgroup_root(tree, rig):
    outside = tree.root / ".." / "precious"
    outside.write_text("kept")
    paths = ("../precious", str(outside.resolve()))
    (tree.state / "journal.json").write_text(json.dumps({each: {each: "lost"} for each in paths}))
    rig.restart()
    rig.guard.restore()
    assert outside.read_text() == "kept"


def test_nothing_is_changed_that_could_not_be_put_back(tree, rig):
    before = one_of_each(rig)
    (tree.state / "journal.json.part").mkdir()
    rig.run()
    assert tree.controls() == before
    assert rig.guard.condition.reason == "CannotWrite"


@pytest.mark.parametrize(("code", "enforces"), [(errno.EBUSY, True), (errno.EROFS, False)])
def test_a_refused_write_harms_no_other_pod_and_is_tried_again(
    tree, rig, monkeypatch, code, enforces
):
    rig.start(batch("odd"), batch("job"))
    write = files.write

    def refuse(path, text):
        if path == str(tree.path(tree.folder("odd"), "memory.max")):
            raise OSError(code, "refused")
        write(path, text)

    monkeypatch.setattr(files, "write", refuse)
    rig.run()
    assert tree.read("job", "memory.max") == str(GIB)
    assert rig.guard.condition.is_true is enforces
    monkeypatch.undo()
    rig.run(10)
    assert tree.read("odd", "memory.max") == str(GIB)
    assert rig.guard.condition.is_true


def test_amounts_beyond_the_node_are_no_limits(tree, rig):
    rig.start(batch("greedy", "1e30", "1e400"), batch("job"))
    tree.demand = {"greedy": 99, "job": 99}
    rig.run(2)
    assert tree.read("greedy", "memory.max") == "max"
    assert rig.used["job"] > 0.7


def test_exclusive_pods_keep_their_cores_and_the_rest_hear_why_they_have_none(tree, rig):
    wanted = {"first": "6", "second": "8", "third": "2", "half": "1500m"}
    rig.start(*(service(name, "Exclusive", cpu) for name, cpu in wanted.items()), pod("other"))
    rig.run()
    cpus = {name: tree.read(name, "cpuset.cpus") for name in rig.pods}
    assert cpus == dict.fromkeys(cpus, "0,8") | {"first": "1-3,9-11", "second": "4-7,12-15"}
    assert {each.name: cause for each, cause in rig.guard.pinning.refused.items()} == {
        "third": "no NUMA zone of the node has 2 CPUs left to give",
        "half": "it requests 1500m of CPU in all; request whole CPUs",
    }

    rig.restart()
    rig.forget("first")
    tree.stop("first")
    rig.run()
    assert [tree.read(name, "cpuset.cpus") for name in ("second", "third", "other")] == [
        *("4-7,12-15", "1,9", "0,2-3,8,10-11")
    ]


@pytest.mark.parametrize(
    ("state", "refused", "said"),
    [
        ('{"policyName":"static","defaultCpuSet":"0-11"}', {"burstable"}, "static CPU manager"),
        ("{", {"burstable", "guaranteed"}, "cannot tell"),
    ],
)
def test_cpusets_are_left_to_a_kubelet_that_may_be_managing_them(tree, rig, state, refused, said):
    tree.cpu_manager_state.write_text(state)
    rig.start(
        service("guaranteed", "Exclusive", "4", limited=True), service("burstable", "Exclusive")
    )
    rig.run(11)
    assert {text for path, text in tree.controls().items() if "cpuset" in path} == {""}
    assert {
        each.name for each, cause in rig.guard.pinning.refused.items() if said in cause
    } == refused
    idle_cores = 0 if "guaranteed" in refused else 4
    assert rig.surveys[-1].services.cpu == pytest.approx(1000 * idle_cores, abs=1)


@on(V1, V2)
def test_a_survey_tells_services_from_batch_pods_that_come_and_go(tree, rig):
    static = service(
        "etcd",
        annotations=dict.fromkeys(
            ("kubernetes.io/config.mirror", "kubernetes.io/config.hash"), "0a" * 16
        ),
    )
    rig.start(static, batch("long", 2000), batch("short", 4000))
    tree.demand = {"": 0.5, "etcd": 1, "long": 2, "short": 4}
    tree.hold("", GIB)
    tree.hold("etcd", 2 * GIB, cache=GIB)
    tree.hold("long", 512 * MIB)
    rig.run(5.5)
    tree.stop("short")
    rig.forget("short")
    rig.run(5)

    (survey,) = rig.surveys
    assert survey.node == (5500, 4 * GIB + 512 * MIB)
    assert survey.batch == (4000, 512 * MIB)
    assert survey.services == (1500, 4 * GIB)
    assert survey.pods[static["metadata"]["uid"]] == (1000, 3 * GIB)


def test_a_report_comes_each_minute_and_at_once_when_what_is_lent_falls_sharply(tree, rig):
    rig.start(service("web"))
    settings = parse_settings("overcommit: {enabled: true, warmUp: 0}")
    usage, lent = Usage({"checkpoint": "damaged"}), {}
    rig.run(0.5)
    for second, cores in zip(range(10, 121, 10), [2] * 5 + [3] * 4 + [5] * 3, strict=True):
        tree.demand["web"] = cores
        rig.run(10)
        usage.add(rig.surveys[-1], rig.guard, settings, 2e9 + second)
        if usage.is_due(rig.guard, settings):
            lent[second] = usage.report(rig.guard, 2e9 + second)["spec"]["reclaimable"]["cpu"]
    assert lent == {10: "9800m", 70: "8700m", 100: "6500m"}


def crowd(rig):
    rig.start(
        service("web", priority=-9),
        batch("low-small", priority=1),
        batch("low-large", priority=1),
        batch("high", priority=5),
    )
    for name, held in {"web": 30, "low-small": 2, "low-large": 5, "high": 10}.items():
        rig.tree.hold(name, held * GIB)


def test_the_lowest_and_largest_batch_pod_goes_and_is_killed_if_nobody_ends_it(tree, rig):
    crowd(rig)
    tree.hold("web", 30 * GIB, cache=16 * GIB)
    rig.run()
    assert rig.evicted() == set(), "page cache is no shortage"

    tree.hold("web", 38 * GIB)
    rig.run(12)
    assert (rig.evicted(), rig.killed()) == ({"low-large"}, set())
    rig.run(0.5)
    assert (rig.evicted(), rig.killed()) == ({"low-large"}, {"low-large"})

    rig.run(5)
    assert rig.evicted() == {"low-large", "high"}, "the first one's memory never came free"


def test_when_memory_is_all_but_gone_there_is_no_grace(tree, rig):
    crowd(rig)
    tree.hold("web", 46 * GIB)
    rig.run(0.5)
    assert rig.killed() == {"low-large", "high"}


def test_an_eviction_that_nobody_has_heard_of_is_dropped_when_memory_frees_itself(tree, rig):
    crowd(rig)
    tree.hold("web", 38 * GIB)
    rig.run()
    tree.hold("web", 20 * GIB)
    rig.run(20)
    assert (rig.evicted(), rig.killed()) == (set(), set())


def test_memory_that_the_kubelet_keeps_from_pods_counts_as_used(tree, rig):
    crowd(rig)
    rig.guard.reserve(8 * GIB)
    rig.run()
    assert rig.evicted() == {"low-large"}


@on(V1)
def test_without_cgroup_kill_each_process_is_killed(tree, rig):
    rig.start(batch("job"))
    with subprocess.Popen([sys.executable, "-Sc", "input()"], stdin=subprocess.PIPE) as child:
        tree.path(tree.folder("job", "main"), "cgroup.procs").write_text(f"{child.pid}\n")
        tree.hold("job", 63 * GIB)
        rig.run()
        assert child.wait(10) == -9
