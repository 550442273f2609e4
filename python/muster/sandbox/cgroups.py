"""Makes pods' cgroups as a kubelet and its runtime do. It shares no code with the agent."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from muster.objects import Object
from muster.objects.amounts import amounts, total

V1_MOUNTS = {
    **dict.fromkeys(("cpu", "cpuacct"), "cpu,cpuacct"),
    **dict.fromkeys(("memory", "cgroup"), "memory"),
    "cpuset": "cpuset",
}
"""By what a file's name begins with."""

_CONTAINER_FOLDERS = {
    ("containerd", "systemd"): "cri-containerd-{}.scope",
    ("containerd", "cgroupfs"): "{}",
    ("cri-o", "systemd"): "crio-{}.scope",
    ("cri-o", "cgroupfs"): "crio-{}",
    ("docker", "systemd"): "docker-{}.scope",
    ("docker", "cgroupfs"): "{}",
}


@dataclass(frozen=True)
class Kind:
    version: int = 2
    driver: str = "systemd"
    runtime: str = "containerd"
    under: str = ""
    """The kubelet's `cgroupRoot`."""


class Cgroups:
    """Pods are known by their names."""

    def __init__(self, root: Path, kind: Kind) -> None:
        self.root, self.kind = root, kind
        self.pods: dict[str, Object] = {}
        for depth in range(bool(kind.under) + 1):
            self.make("/".join(self._folders([])[: depth + 1]), {})
        self.make(self.tier("burstable"), self._controls({"cpu": "4"}, {}))
        self.make(self.tier("besteffort"), self._controls({}, {}))

    def start(self, pod: Object, at: str = "2026-01-01T00:00:00Z") -> Object:
        """Returns the status that the kubelet would report. The pod must have a UID."""
        name, containers = pod["metadata"]["name"], pod["spec"]["containers"]
        self.pods[name] = pod
        asked = [_ordinary(each, "requests") for each in containers]
        limits = [_ordinary(each, "limits") for each in containers]
        whole = {
            key: sum_ for key, sum_ in _sum(limits).items() if all(key in one for one in limits)
        }
        self.make(self.folder(name), self._controls(_sum(asked), whole))
        for each, request, limit in zip(containers, asked, limits, strict=True):
            self.make(self.folder(name, each["name"]), self._controls(request, limit))
        statuses = [
            {
                "name": each["name"],
                "containerID": f"{self.kind.runtime}://{_container_id(pod, each['name'])}",
                "state": {"running": {"startedAt": at}},
                **{"image": each["image"], "imageID": "", "ready": True, "restartCount": 0},
            }
            for each in containers
        ]
        return {"phase": "Running", "qosClass": _class_of(pod), "containerStatuses": statuses}

    def tier(self, name: str = "") -> str:
        return "/".join(self._folders([name] if name else []))

    def folder(self, name: str, container: str = "") -> str:
        pod = self.pods[name]
        uid = pod["metadata"].get("annotations", {}).get("kubernetes.io/config.hash")
        tiers = [] if _class_of(pod) == "Guaranteed" else [_class_of(pod).lower()]
        folders = self._folders([*tiers, f"pod{uid or pod['metadata']['uid']}"])
        if container:
            pattern = _CONTAINER_FOLDERS[self.kind.runtime, self.kind.driver]
            folders.append(pattern.format(_container_id(pod, container)))
        return "/".join(folders)

    def path(self, folder: str, file: str) -> Path:
        mount = V1_MOUNTS[file.partition(".")[0]] if self.kind.version == 1 else ""
        return self.root / mount / folder / file

    def read(self, name: str, file: str, container: str = "") -> str:
        return self.path(self.folder(name, container), file).read_text().strip()

    def quota(self, name: str) -> float | None:
        """In cores."""
        text = self.read(name, "cpu.cfs_quota_us" if self.kind.version == 1 else "cpu.max")
        return None if text.startswith(("max", "-1")) else int(text.split()[0]) / 100_000

    def make(self, folder: str, controls: dict[str, str]) -> None:
        for mount in {*V1_MOUNTS.values()} if self.kind.version == 1 else [""]:
            (self.root / mount / folder).mkdir(parents=True, exist_ok=True)
        for file, text in (self.defaults(folder) | controls).items():
            self.path(folder, file).write_text(f"{text}\n")

    def defaults(self, folder: str) -> dict[str, str]:
        """What else to write in a new cgroup."""
        return {}

    def _folders(self, below: list[str]) -> list[str]:
        names = [*filter(None, [self.kind.under]), "kubepods", *below]
        if self.kind.driver == "cgroupfs":
            return names
        names = [name.replace("-", "_") for name in names]
        return ["-".join(names[: depth + 1]) + ".slice" for depth in range(len(names))]

    def _controls(self, requests: dict[str, str], limits: dict[str, str]) -> dict[str, str]:
        is_v1, limit = self.kind.version == 1, amounts(limits)
        shares = max(int(amounts(requests).get("cpu", 0) * 1024), 2)
        weight = 1 + (shares - 2) * 9999 // 262142
        controls = {"cpu.shares": str(shares)} if is_v1 else {"cpu.weight": str(weight)}
        if quota := int(limit.get("cpu", 0) * 100_000):
            controls |= (
                {"cpu.cfs_quota_us": str(quota)} if is_v1 else {"cpu.max": f"{quota} 100000"}
            )
        if memory := int(limit.get("memory", 0)):
            controls["memory.limit_in_bytes" if is_v1 else "memory.max"] = str(memory)
        return controls


def _ordinary(container: Object, kind: str) -> dict[str, str]:
    stated = container.get("resources", {}).get(kind, {})
    return {name: stated[name] for name in ("cpu", "memory") if name in stated}


def _sum(parts: list[dict[str, str]]) -> dict[str, str]:
    return {name: str(float(each)) for name, each in total(map(amounts, parts)).items()}


def _class_of(pod: Object) -> str:
    both = [
        (amounts(_ordinary(each, "requests")), amounts(_ordinary(each, "limits")))
        for each in pod["spec"]["containers"]
    ]
    if all(len(limits) == 2 and requests == limits for requests, limits in both):
        return "Guaranteed"
    return "Burstable" if any(requests or limits for requests, limits in both) else "BestEffort"


def _container_id(pod: Object, name: str) -> str:
    return hashlib.sha256(f"{pod['metadata']['uid']}/{name}".encode()).hexdigest()
