"""Boots Debian's kernel under QEMU, with no network and this Python shared into it read-only."""

import json
import lzma
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parents[1]
# In the order of loading. One that a kernel lacks is built in, or not needed.
MODULES = (
    *("virtio_ring", "virtio", "virtio_pci_legacy_dev", "virtio_pci_modern_dev", "virtio_pci"),
    *("netfs", "fscache", "9pnet", "9pnet_virtio", "9p"),
)
CGROUP_MOUNTS = {
    2: "mount -t cgroup2 none /sys/fs/cgroup",
    1: """mount -t tmpfs none /sys/fs/cgroup
for each in cpu,cpuacct cpuset memory; do
  mkdir /sys/fs/cgroup/$each; mount -t cgroup -o $each none /sys/fs/cgroup/$each
done
mkdir /sys/fs/cgroup/unified; mount -t cgroup2 none /sys/fs/cgroup/unified""",
}
INIT = """#!/busybox sh
/busybox mkdir -p /tools /proc /sys /dev /tmp
/busybox --install -s /tools
export PATH=/tools PYTHONPATH={repository}/python PYTHONDONTWRITEBYTECODE=1
ln -s usr/lib /lib; ln -s usr/lib64 /lib64
mount -t proc none /proc; mount -t sysfs none /sys; mount -t devtmpfs none /dev
ip link set lo up
for each in /modules/*; do insmod $each; done
{mounts}
{python} {here}/in_guest.py {arguments}
poweroff -f
"""


def observe(packages, folder, version, driver):
    """What `in_guest.py` saw. `packages` is a folder with the kernel's and busybox's files."""
    shared = sorted({"/usr", sys.base_prefix, sys.prefix, str(REPOSITORY)})
    mounts = [
        f"mkdir -p {path}; mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 s{n} {path}"
        for n, path in enumerate(shared)
    ]
    init = INIT.format(
        repository=REPOSITORY,
        mounts="\n".join([*mounts, CGROUP_MOUNTS[version]]),
        python=sys.executable,
        here=HERE,
        arguments=f"{version} {driver}",
    )
    command = [
        *("qemu-system-x86_64", "-accel", "tcg"),
        *("-cpu", "max", "-nodefaults", "-nographic", "-no-reboot", "-serial", "stdio"),
        *("-smp", "4,sockets=2,cores=2", "-m", "1G"),
        *("-kernel", max(packages.glob("boot/vmlinuz-*"))),
        *("-initrd", _initramfs(packages, folder, init)),
        *("-append", "console=ttyS0 quiet panic=-1 muster-guest"),
    ]
    for zone in range(2):
        command += ["-object", f"memory-backend-ram,id=m{zone},size=512M"]
        command += ["-numa", f"node,cpus={2 * zone}-{2 * zone + 1},memdev=m{zone}"]
    for n, path in enumerate(shared):
        options = "security_model=none,readonly=on,multidevs=remap"
        command += ["-virtfs", f"local,path={path},mount_tag=s{n},{options}"]
    ended = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=900
    )
    print(ended.stdout, ended.stderr)
    seen = [line for line in ended.stdout.splitlines() if line.startswith("SEEN ")]
    assert seen, "the guest did not finish; its console is above"
    return json.loads(seen[0].removeprefix("SEEN "))


def _initramfs(packages, folder, init):
    root = folder / "initramfs"
    (root / "modules").mkdir(parents=True)
    busybox = next(packages.glob("**/bin/busybox"))
    for name, content in (("init", init.encode()), ("busybox", busybox.read_bytes())):
        (root / name).write_bytes(content)
        (root / name).chmod(0o755)
    modules = {each.name.partition(".")[0]: each for each in packages.rglob("*.ko*")}
    for n, file in enumerate(modules[name] for name in MODULES if name in modules):
        content = lzma.decompress(file.read_bytes()) if file.suffix == ".xz" else file.read_bytes()
        (root / "modules" / f"{n:02}.ko").write_bytes(content)
    names = "\n".join(str(each.relative_to(root)) for each in sorted(root.rglob("*")))
    archive = folder / "initramfs.cpio"
    with archive.open("wb") as output:
        command = [busybox, "cpio", "-o", "-H", "newc"]
        subprocess.run(command, input=names.encode(), stdout=output, cwd=root, check=True)
    return archive
