"""Fetches programs from conda-forge, once for each user: the control plane, and what tests need."""

import asyncio
import fcntl
import hashlib
import os
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from muster.sandbox import SandboxError

KUBERNETES_VERSION = "1.34.3"


class Bundle(NamedTuple):
    """Packages that share a folder. Each bundle has its own, and is fetched only if it is used."""

    name: str
    version: str
    packages: tuple[str, ...]


KUBERNETES = Bundle(
    "Kubernetes",
    KUBERNETES_VERSION,
    (
        f"kubernetes-server=={KUBERNETES_VERSION}",
        f"kubernetes-client=={KUBERNETES_VERSION}",
        "etcd>=3.4.16,<4",
        "kubernetes-helm>=4,<5",
    ),
)
"""`etcd`, `kube-apiserver`, `kubectl`, `helm` and the rest."""


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "muster"


def fetch(bundle: Bundle = KUBERNETES) -> Path:
    """Return the folder that holds its programs."""
    digest = hashlib.sha256(" ".join(bundle.packages).encode()).hexdigest()[:8]
    prefix = cache_folder() / f"{bundle.name.lower()}-{bundle.version}-{digest}"
    # Written last, so that what an interrupted fetch left is never taken for a whole one.
    complete = prefix / "complete"
    if complete.exists():
        return prefix / "bin"
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with (prefix.parent / "fetch.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                shutil.rmtree(prefix, ignore_errors=True)
                asyncio.run(_install(bundle, prefix))
                complete.touch()
    except OSError as error:
        raise SandboxError(
            f"cannot write to {prefix.parent}: {error.strerror}; "
            "set XDG_CACHE_HOME to a folder that you can write to"
        ) from error
    return prefix / "bin"


async def _install(bundle: Bundle, prefix: Path) -> None:
    try:
        import rattler
    except ImportError as error:
        raise SandboxError(
            f"fetching {bundle.name} needs the `demo` extra: "
            "install Muster again as 'muster-scheduler[demo]'"
        ) from error

    print(f"Fetching {bundle.name} {bundle.version} into {prefix} (once)", file=sys.stderr)
    try:
        records = await rattler.solve(
            ["conda-forge"], bundle.packages, virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, show_progress=True)
    except Exception as error:  # rattler's exceptions have no base class of their own
        raise SandboxError(f"cannot fetch {bundle.name} from conda-forge: {error}") from error
