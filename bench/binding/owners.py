"""`python -m bench owners`."""

from dataclasses import dataclass, field, replace
from typing import Annotated

import typer
from rich.console import Console

from bench.binding import results, workloads
from bench.binding.command import check_fit, measure
from bench.binding.contenders import BY_LABELS, MUSTER, Contender
from bench.binding.dialects import Dialect, Gang
from bench.binding.shape import Shape
from bench.binding.workloads import OWNERS
from bench.meters import need_linux
from bench.options import RESULTS, JsonFile
from bench.output import Json, save_json, write_json
from muster.objects import Object, Objects, manifests
from muster.sandbox import SandboxError
from muster.sandbox.control_plane import ControlPlane

_INDEX = "batch.kubernetes.io/job-completion-index"


def owners(
    nodes: Annotated[int, typer.Option(min=1, help="Nodes of 8 GPUs.")] = 1000,
    jobs: Annotated[int, typer.Option(min=1)] = 250,
    parallelism: Annotated[int, typer.Option(min=2, help="A Job's pods, of one GPU each.")] = 20,
    rounds: Annotated[int, typer.Option(min=1)] = 5,
    time_limit: Annotated[float, typer.Option(min=0.1, help="Seconds for one trial.")] = 300,
    json_file: JsonFile = RESULTS / "owners.json",
) -> None:
    """Measure how fast the gangs of Jobs are bound, beside the same gangs given by labels."""
    shape = Shape(workloads.nodes(nodes), jobs * parallelism, 1, parallelism, 0, 0, 0)
    check_fit(OWNERS, shape)
    need_linux()
    contenders = [_by_jobs(OWNERS.load(shape).gangs), BY_LABELS]
    report: Json = {"nodes": nodes, "jobs": jobs, "parallelism": parallelism}
    for summary in measure(OWNERS, shape, contenders, rounds, time_limit):
        report |= summary
        save_json(json_file, report)
        for each in summary["unfinished"]:
            raise SandboxError(f"{each['who']} {each['outcome']}")
    for table in results.tables(OWNERS.name, report):
        Console().print(table)
    write_json(json_file, report)


@dataclass(frozen=True)
class _Jobs(Dialect):
    """Pods as the Job controller makes them."""

    created: dict[str, Object] = field(default_factory=dict)
    """Each gang's Job as the API server stored it, with a UID and its pods' labels."""

    def pods(self, gang: Gang) -> Objects:
        job = self.created[gang.name]
        owner = {"apiVersion": job["apiVersion"], "kind": job["kind"], "name": gang.name}
        owner |= {"uid": job["metadata"]["uid"], "controller": True, "blockOwnerDeletion": True}
        members = super().pods(gang)
        for index, pod in enumerate(members):
            pod["metadata"] |= {
                "ownerReferences": [owner],
                "labels": job["spec"]["template"]["metadata"]["labels"] | {_INDEX: str(index)},
                "annotations": {_INDEX: str(index)},
                "finalizers": ["batch.kubernetes.io/job-tracking"],
            }
        return members


def _by_jobs(gangs: list[Gang]) -> Contender:
    dialect = _Jobs(MUSTER.dialect.scheduler_name)

    def install(plane: ControlPlane) -> None:
        for gang in gangs:
            job = manifests.job(gang.pods[0], len(gang.pods), completionMode="Indexed")
            job["metadata"]["name"] = gang.name
            dialect.created[gang.name] = plane.api.create(job)

    return replace(MUSTER, dialect=dialect, install=install)
