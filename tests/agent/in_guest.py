"""Plays the kubelet on the guest's real cgroups, runs `muster agent`, and prints what it sees.

There is no API server, so the agent goes by what the one before it is made to have kept.
"""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

from agent_pods import batch, ordinary_container, service, with_uid
from pydantic import TypeAdapter

from muster.agent.node import guard
from muster.agent.node.store import Store
from muster.agent.pods import read_pod
from muster.config import parse_settings
from muster.sandbox.cgroups import V1_MOUNTS, Cgroups, Kind
from muster.sandbox.polling import wait_for

ROOT, STATE = Path("/sys/fs/cgroup"), Path("/tmp/state")
# Two of the four CPUs are the Exclusive pod's, so this leaves one for services and batch pods.
SETTINGS = "agent: {cpuThreshold: 78, memoryThreshold: 60, gracePeriod: 1s}"
KUBECONFIG = {
    "clusters": [{"name": "away", "cluster": {"server": "http://127.0.0.1:1"}}],
    "contexts": [{"name": "away", "context": {"cluster": "away"}}],
    "current-context": "away",
}
CONTROLS = re.compile(
    r"cpu\.(max.*|weight|idle|shares|cfs_.*)|memory\.(max|low|limit_in_bytes)|cpuset\.cpus"
)
BUSY, IDLE = "while :; do :; done", "exec sleep 9999"


class RealCgroups(Cgroups):
    def defaults(self, folder):
        if self.kind.version == 1:
            return {"cpuset.cpus": "0-3", "cpuset.mems": "0-1"}
        is_container = re.search("[0-9a-f]{64}", folder)
        return {} if is_container else {"cgroup.subtree_control": "+cpu +cpuset +memory"}

    def run(self, name, script):
        mounts = {*V1_MOUNTS.values()} if self.kind.version == 1 else [""]
        folder = self.folder(name, "main")
        joins = "".join(f"echo $$ > {self.root / each / folder}/cgroup.procs; " for each in mounts)
        return subprocess.Popen(["sh", "-ec", joins + script])

    def cores(self, name, seconds=3):
        def used():
            if self.kind.version == 1:
                return int(self.read(name, "cpuacct.usage")) / 1e9
            return int(self.read(name, "cpu.stat").split()[1]) / 1e6

        before, began = used(), time.monotonic()
        time.sleep(seconds)
        return (used() - before) / (time.monotonic() - began)

    def controls(self):
        files = (each for each in self.root.rglob("*") if CONTROLS.fullmatch(each.name))
        return {str(each): each.read_text().strip() for each in files}


def start_agent(cgroups, manifests):
    started = [each | {"status": cgroups.start(each)} for each in map(with_uid, manifests)]
    known = guard.Knowledge(parse_settings(SETTINGS).agent, [read_pod(p, False) for p in started])
    Store(STATE).save(guard.FILE, TypeAdapter(guard.Knowledge), known)
    Path("/tmp/kubeconfig").write_text(json.dumps(KUBECONFIG))
    Path("/tmp/manager").write_text('{"policyName": "none"}')
    processes = {name: cgroups.run(name, IDLE) for name in cgroups.pods}
    before = cgroups.controls()
    options = [f"--cgroup-root={ROOT}", f"--state-dir={STATE}", "--cpu-manager-state=/tmp/manager"]
    command = [sys.executable, "-m", "muster", "agent", "--node=n", "--kubeconfig=/tmp/kubeconfig"]
    with Path("/tmp/log").open("w") as log:
        return subprocess.Popen([*command, *options], stderr=log), processes, before


def observe(cgroups):
    is_v1 = cgroups.kind.version == 1
    sidecar = ordinary_container("mesh", "300m", "32Mi", limited=True)
    manifests = [
        batch("job", 500, "50000001"),
        batch("meshed", 500, "32Mi", beside=[sidecar]),
        batch("hog", 1000, "1Gi", limited=False, priority=-1),
        service("web", "LatencySensitive", "2", "64Mi", limited=True),
        service("db", "Exclusive", "2", "64Mi"),
    ]
    agent, idle, before = start_agent(cgroups, manifests)
    wait_for(lambda: cgroups.quota("job") == 0.5, "the batch pod's limit", 120)
    seen = {
        "kernel": os.uname().release,
        "idle": cgroups.read("job", "cpu.idle"),
        "burst": cgroups.read("web", "cpu.cfs_burst_us" if is_v1 else "cpu.max.burst", "main"),
        "protected": None if is_v1 else cgroups.read("web", "memory.low", "main"),
        "cpus": {name: sorted(os.sched_getaffinity(each.pid)) for name, each in idle.items()},
    }
    # As the kubelet does every minute. The kernel would refuse it if the tier were idle.
    weight = cgroups.path(cgroups.tier("besteffort"), "cpu.shares" if is_v1 else "cpu.weight")
    weight.write_text(weight.read_text())

    busy = cgroups.run("job", BUSY)
    time.sleep(2)
    seen["alone"] = cgroups.cores("job")
    spike, began = cgroups.run("web", BUSY), time.monotonic()
    wait_for(lambda: cgroups.quota("job") < 0.25, "the squeeze")
    seen["squeezed after"] = time.monotonic() - began
    time.sleep(1)
    seen["squeezed"] = cgroups.cores("job")
    spike.kill()
    time.sleep(6)
    seen["afterwards"] = cgroups.cores("job")
    busy.kill()

    take = "exec dd if=/dev/zero of=/dev/null bs={}M"
    seen["over its limit"] = cgroups.run("job", take.format(80)).wait(120)
    kills_before = oom_kills()
    seen["hog"] = cgroups.run("hog", take.format(520)).wait(120)
    seen["kernel's kills for the hog"] = oom_kills() - kills_before
    time.sleep(1)
    seen["dead"] = [name for name, each in idle.items() if each.poll() is not None]

    agent.terminate()
    seen["exit"] = agent.wait(60)
    after = cgroups.controls()
    seen["left"] = sorted(
        {
            (Path(path).name, before[path], text)
            for path, text in after.items()
            if text != before[path]
        }
    )
    seen["cpus afterwards"] = sorted(os.sched_getaffinity(idle["db"].pid))
    seen["refused"] = Path("/tmp/log").read_text().count("the kernel refused")
    return seen


def oom_kills():
    return int(re.search(r"oom_kill (\d+)", Path("/proc/vmstat").read_text())[1])


if __name__ == "__main__":
    assert "muster-guest" in Path("/proc/cmdline").read_text(), "this is only for the guest"
    kind = Kind(int(sys.argv[1]), sys.argv[2])
    if kind.version == 2:
        (ROOT / "cgroup.subtree_control").write_text("+cpu +cpuset +memory")
    try:
        print("\nSEEN", json.dumps(observe(RealCgroups(ROOT, kind))))
    finally:
        print(Path("/tmp/log").read_text())
