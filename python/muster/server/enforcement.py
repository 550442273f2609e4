"""What a sharing container is given so that it knows its limits, and is held to them.

The limits depend on the card, which is chosen long after admission. So they come from annotations
that the Binding writes, and the kubelet expands `$(NAME)` when it starts the container.
"""

from dataclasses import dataclass, field

from muster.config import Shares
from muster.objects import Object

MEMORY = "MUSTER_GPU_MEMORY_MIB"
PERCENT = "MUSTER_GPU_PERCENT"

HAMI_LIBRARY = "/run/muster/libvgpu.so"
HAMI_CACHE = "/run/muster/hami"
# HAMi-core has this path compiled in.
HAMI_LOCKS = "/tmp/vgpulock"
MPS_PIPES = "/run/muster/mps"


@dataclass
class Kit:
    env: list[Object]
    overrides: str | None = None
    """A pattern for further variables, with which a container would undo those in `env`."""
    preload: str | None = None
    volumes: list[Object] = field(default_factory=list)
    mounts: list[Object] = field(default_factory=list)

    def mount(self, name: str, source: Object, path: str, **options: bool) -> None:
        self.volumes.append({"name": name, **source})
        self.mounts.append({"name": name, "mountPath": path, **options})


def kit_for(shares: Shares, cards: int, container: str) -> Kit:
    kit = Kit(
        [
            from_annotation(MEMORY, "muster.sh/gpu-memory-mib"),
            from_annotation(PERCENT, "muster.sh/gpu-percent"),
        ]
    )
    match shares.enforcement:
        case "hami":
            kit.env += [
                literal("CUDA_DEVICE_MEMORY_LIMIT", f"$({MEMORY})m"),
                literal("CUDA_DEVICE_SM_LIMIT", f"$({PERCENT})"),
                literal("GPU_CORE_UTILIZATION_POLICY", "force"),
                # It lists processes by number, which containers do not share. By default it is in
                # /tmp, which a container with a read-only root cannot write.
                literal("CUDA_DEVICE_MEMORY_SHARED_CACHE", f"{HAMI_CACHE}/{container}.cache"),
            ]
            kit.overrides = r"CUDA_DEVICE_(MEMORY|SM)_LIMIT_[0-9]{1,4}"
            kit.preload = HAMI_LIBRARY
            library = _on_node(shares.hami.library, "File")
            locks = _on_node(shares.hami.lock_directory, "Directory")
            kit.mount("muster-hami-library", library, HAMI_LIBRARY, readOnly=True)
            kit.mount("muster-hami-locks", locks, HAMI_LOCKS)
            kit.mount("muster-hami-cache", {"emptyDir": {}}, HAMI_CACHE)
        case "mps":
            each_card = ",".join(f"{index}=$({MEMORY})M" for index in range(cards))
            kit.env += [
                literal("CUDA_MPS_PINNED_DEVICE_MEM_LIMIT", each_card),
                literal("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", f"$({PERCENT})"),
                literal("CUDA_MPS_PIPE_DIRECTORY", MPS_PIPES),
            ]
            pipes = _on_node(shares.mps.pipe_directory, "Directory")
            kit.mount("muster-mps-pipes", pipes, MPS_PIPES)
            kit.mount("muster-mps-shm", _on_node(shares.mps.shm_directory, "Directory"), "/dev/shm")
    return kit


def literal(name: str, value: str) -> Object:
    return {"name": name, "value": value}


def from_annotation(name: str, key: str) -> Object:
    """With the version that the API server would fill in, so that a second call finds it equal."""
    source = {"apiVersion": "v1", "fieldPath": f"metadata.annotations['{key}']"}
    return {"name": name, "valueFrom": {"fieldRef": source}}


def _on_node(path: str, kind: str) -> Object:
    """The type keeps a pod from starting on a node that lacks the path, and running unlimited."""
    return {"hostPath": {"path": path, "type": kind}}
