"""The programs that admit the Jobs. Each is a process of its own with a ServiceAccount's token."""

import json
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import typer

from bench.admission import real_kueue
from bench.admission.client import Access
from bench.admission.objects import GROUP, STAND_IN_DEFINITIONS, VERSION
from bench.admission.scenarios import Scenario
from bench.binding import contenders
from bench.binding.bare_client import IN_FLIGHT
from bench.binding.contenders import Running, Start, add_account, prepare_muster
from bench.binding.peer_folder import check_program, definitions_in
from bench.binding.peers import KUEUE
from muster.objects import Objects
from muster.sandbox.control_plane import ControlPlane


@dataclass(frozen=True)
class Contender:
    name: str
    install: Callable[[ControlPlane], None]
    """Creates what it needs in the cluster, before the Jobs."""
    prepare: Callable[[ControlPlane, Scenario], Start]
    """Does whatever else is not to be timed."""
    definitions: Objects
    """The CRDs of the queues. Without any, it is given no queues."""


def access_for(plane: ControlPlane, account: str) -> Access:
    return Access(plane.server, str(plane.authority), plane.token_for(account))


def muster(definitions: Objects) -> Contender:
    # Kueue, too, looks at no node for a flavor that has no topology.
    settings = {"takeOver": ["kueue"], "admission": {"checkFit": False}}
    return Contender(
        contenders.MUSTER.name,
        lambda plane: plane.install_chart({"config": settings}),
        lambda plane, _: prepare_muster(plane),
        definitions,
    )


def _prepare_bare_client(plane: ControlPlane, scenario: Scenario) -> Start:
    plan = {
        "access": asdict(access_for(plane, BARE_CLIENT.name)),
        "backlog": [(job.queue.name, job.name) for job in scenario.jobs if scenario.is_backlog],
        "version": plane.api.snapshot("Job", limit="1")[1],
    }
    file = plane.folder / "jobs.json"
    file.write_text(json.dumps(plan))
    root = f"PYTHONPATH={Path(__file__).parents[2]}"
    command = ["env", root, sys.executable, "-m", "bench.admission.bare_client", str(file)]
    return lambda: Running([plane.processes.start(BARE_CLIENT.name, command)])


BARE_CLIENT: Contender = Contender(
    contenders.BARE_CLIENT.name,
    lambda plane: add_account(plane, BARE_CLIENT.name, "cluster-admin"),
    _prepare_bare_client,
    [],
)


def kueue(binary: Path, crds: Path) -> Contender:
    binary = binary.expanduser().absolute()
    try:
        check_program(binary)
        definitions = _kueues_definitions(crds.expanduser())
    except (OSError, ValueError) as error:
        raise typer.BadParameter(str(error)) from None

    def prepare(plane: ControlPlane, _: Scenario) -> Start:
        workers = {"Job.batch": IN_FLIGHT, f"Workload.{GROUP}": IN_FLIGHT}
        workers |= {f"{kind}.{GROUP}": 5 for kind in ("ClusterQueue", "LocalQueue")}
        made = real_kueue.set_up(
            plane,
            definitions,
            integrations={"frameworks": ["batch/job"]},
            clientConnection={"qps": -1},
            controller={"groupKindConcurrency": workers},
        )
        command = [
            *(str(binary), f"--config={made.configuration}", "--zap-log-level=error"),
            f"--kubeconfig={plane.kubeconfig_for(KUEUE)}",
        ]
        return lambda: Running([plane.processes.start(KUEUE, command)])

    return Contender(
        KUEUE, lambda plane: add_account(plane, KUEUE, "cluster-admin"), prepare, definitions
    )


def _kueues_definitions(folder: Path) -> Objects:
    """In one version. For another, the API server would have every change converted by webhook."""
    needed = [f"workloads.{GROUP}", *(each["metadata"]["name"] for each in STAND_IN_DEFINITIONS)]
    found = definitions_in(folder, needed)
    for name, each in found.items():
        spec = each["spec"]
        spec["versions"] = [version for version in spec["versions"] if version["storage"]]
        if name in needed and [version["name"] for version in spec["versions"]] != [VERSION]:
            raise ValueError(f"the CRD {name} in {folder} does not store {VERSION}")
    return list(found.values())
