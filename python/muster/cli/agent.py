"""`muster agent`: reads the arguments, and turns how the agent ended into an exit status."""

import os
import re
import signal
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from muster.cli.exits import BAD_INPUT, FAILURE, fail
from muster.cli.options import USUAL_NAMESPACE, Context, Kubeconfig
from muster.cli.run import exit_statuses
from muster.cli.values import check_namespace, read_address, read_pool, read_settings

if TYPE_CHECKING:
    from muster.agent.node.store import Store


def agent(
    cgroup_root: Annotated[
        Path, typer.Option(metavar="DIR", help="Where the node's /sys/fs/cgroup is mounted.")
    ],
    node: Annotated[str, typer.Option(metavar="NAME", help="The name of this Node.")] = "",
    state_dir: Annotated[
        Path,
        typer.Option(metavar="DIR", help="A folder of the node's, for what outlives the agent."),
    ] = Path("/run/muster-agent"),
    proc_root: Annotated[
        Path,
        typer.Option(metavar="DIR", help="Where the node's /proc is mounted. It is only read."),
    ] = Path("/proc"),
    sys_root: Annotated[Path, typer.Option(metavar="DIR", help="The same, for /sys.")] = Path(
        "/sys"
    ),
    cpu_manager_state: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The kubelet's file of that name. Without it, no pod gets cores."
        ),
    ] = None,
    restore: Annotated[
        bool, typer.Option("--restore", help="Put back what a killed agent changed, and exit.")
    ] = False,
    namespace: Annotated[
        str, typer.Option("--namespace", "-n", help="Where the settings live.")
    ] = USUAL_NAMESPACE,
    pool: Annotated[
        str, typer.Option(metavar="NAME", help="The pool whose settings to follow.")
    ] = "",
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Serve /metrics, /healthz and /readyz here.")
    ] = "127.0.0.1:8080",
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Read the settings once from here, not the ConfigMap."),
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Measure this node, and keep its batch pods out of its services' way."""
    if not cgroup_root.is_dir():
        fail(BAD_INPUT, f"--cgroup-root {cgroup_root}: no such folder")
    cgroup_root = cgroup_root.resolve()
    if restore:
        _restore(state_dir, cgroup_root)
        return
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?", node):
        fail(BAD_INPUT, f"--node {node!r}: give this Node's name, as `kubectl get nodes` shows it")
    check_namespace(namespace)
    address, own_pool = read_address("--listen", listen), read_pool(pool)
    # Until the agent takes it over. As a container's first process, Muster would ignore it.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    settings = read_settings(config) if config else None

    import anyio

    from muster.agent.node.guard import Guard
    from muster.agent.node.machine import Machine, Unreadable
    from muster.cli.node_agent import run_agent
    from muster.cluster.credentials import CredentialSource

    machine = Machine(proc_root, sys_root, cpu_manager_state)
    try:
        machine.capacity(), machine.memory(), machine.cpu_seconds()
    except Unreadable as error:
        fail(BAD_INPUT, f"{error}; check --proc-root and --sys-root")
    with closing(_open(state_dir)) as store, exit_statuses():
        on_node = partial(run_agent, node, store, partial(Guard, machine, cgroup_root, store))
        cluster = (CredentialSource(kubeconfig, context), namespace, own_pool, settings, address)
        unrestored = anyio.run(on_node, *cluster, backend_options={"use_uvloop": True})
    _check_restored(unrestored)


def _restore(state_dir: Path, cgroup_root: Path) -> None:
    from muster.agent.node.journal import Journal
    from muster.agent.node.layout import UnknownLayout, detect
    from muster.logs import start_logging

    try:
        detect(cgroup_root)
    except UnknownLayout as error:
        fail(BAD_INPUT, f"--cgroup-root: {error}")
    if not state_dir.is_dir():
        fail(BAD_INPUT, f"--state-dir {state_dir}: no such folder, so no agent has kept anything")
    start_logging()
    with closing(_open(state_dir)) as store:
        if not store.claim():
            fail(FAILURE, f"an agent is running with {state_dir}; stop it, and it restores")
        _check_restored(Journal(store, cgroup_root).restore())


def _open(state_dir: Path) -> "Store":
    from muster.agent.node.store import Store

    try:
        return Store(state_dir)
    except OSError as error:
        fail(BAD_INPUT, f"--state-dir {state_dir}: {error.strerror}")


def _check_restored(unrestored: int) -> None:
    if unrestored:
        fail(FAILURE, f"{unrestored} cgroup files were not put back; the log above names them")
