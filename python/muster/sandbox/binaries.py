"""Fetches the control plane's programs from conda-forge, once for each user."""

import asyncio
import fcntl
import hashlib
import os
import shutil
import sys
from pathlib import Path

from muster.sandbox import SandboxError

KUBERNETES_VERSION = "1.34.3"
PACKAGES = (
    f"kubernetes-server=={KUBERNETES_VERSION}",
    f"kubernetes-client=={KUBERNETES_VERSION}",
    "etcd>=3.4.16,<4",
    "kubernetes-helm>=4,<5",
)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "muster"


def fetch() -> Path:
    """Return the folder that holds `etcd`, `kube-apiserver`, `kubectl`, `helm` and the rest."""
    digest = hashlib.sha256(" ".join(PACKAGES).encode()).hexdigest()[:8]
    prefix = cache_folder() / f"kubernetes-{KUBERNETES_VERSION}-{digest}"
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
                asyncio.run(_install(prefix))
                complete.touch()
    except OSError as error:
        raise SandboxError(
            f"cannot write to {prefix.parent}: {error.strerror}; "
            "set XDG_CACHE_HOME to a folder that you can write to"
        ) from error
    return prefix / "bin"


async def _install(prefix: Path) -> None:
    try:
        import rattler
    except ImportError as error:
        raise SandboxError(
            "fetching the control plane needs the `demo` extra: "
            "install Muster again as 'muster-scheduler[demo]'"
        ) from error

    print(f"Fetching Kubernetes {KUBERNETES_VERSION} into {prefix} (once)", file=sys.stderr)
    try:
        records = await rattler.solve(
            ["conda-forge"], PACKAGES, virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(records, prefix, show_progress=True)
    except Exception as error:  # rattler's exceptions have no base class of their own
        raise SandboxError(f"cannot fetch the control plane from conda-forge: {error}") from error
