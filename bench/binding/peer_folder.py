"""Makes a contender of a peer, from a folder with its binaries and CRD files."""

import os
from collections.abc import Sequence
from pathlib import Path

import typer
import yaml

from bench.binding.contenders import Contender, Running, Start, add_account
from bench.binding.peers import BACKLOG_PERIOD_SECONDS, TRICKLE_PERIOD_SECONDS, Peer
from bench.binding.workloads import Load, Skill
from muster.objects import Object
from muster.sandbox.control_plane import ControlPlane


def contender_from(peer: Peer, folder: Path, period: float | None) -> Contender:
    """`period` replaces the usual pauses between cycles."""
    folder = folder.expanduser().absolute()
    try:
        _check_programs(peer, folder)
        definitions = definitions_in(folder, peer.definitions)
    except (OSError, ValueError) as error:
        raise typer.BadParameter(str(error), param_hint=f"--{peer.name}") from None

    def install(plane: ControlPlane) -> None:
        for program in peer.programs:
            add_account(plane, f"{peer.name}-{program}", "cluster-admin")
        plane.api.create_all(definitions[name] for name in peer.definitions)
        for queue in peer.queues:
            name = plane.api.create(queue)["metadata"]["name"]
            if status := queue.get("status"):
                kind = f"{queue['apiVersion']}/Queue"
                plane.api.patch(kind, name, {"status": status}, subresource="status")

    def prepare(plane: ControlPlane, load: Load) -> Start:
        seconds = period or (
            TRICKLE_PERIOD_SECONDS if load.arrival_rate else BACKLOG_PERIOD_SECONDS
        )
        commands = {}
        for program, flags in peer.programs.items():
            variables = dict.fromkeys(peer.folder_variables, plane.folder)
            variables["KUBECONFIG"] = plane.kubeconfig_for(f"{peer.name}-{program}")
            commands[program] = [
                *("env", *(f"{name}={path}" for name, path in variables.items())),
                str(folder / program),
                *(flag.format(period=f"{seconds:f}s", **variables) for flag in flags),
            ]
        return lambda: Running([plane.processes.start(*each) for each in commands.items()])

    return Contender(peer.name, peer.dialect, install, prepare, Skill.ARRIVALS)


def _check_programs(peer: Peer, folder: Path) -> None:
    if not folder.is_dir():
        raise ValueError(
            f"{folder} is not a directory. Give one with {', '.join(peer.programs)} and CRD files."
        )
    for file in (folder / program for program in peer.programs):
        check_program(file)


def check_program(file: Path) -> None:
    if not file.is_file():
        raise ValueError(f"{file.parent} has no program named {file.name}")
    if not os.access(file, os.X_OK):
        raise ValueError(f"{file} is not executable")


def definitions_in(folder: Path, needed: Sequence[str]) -> dict[str, Object]:
    """Every CRD there, by name."""
    found = {}
    for file in sorted((*folder.glob("*.y*ml"), *folder.glob("*/*.y*ml"))):
        try:
            documents = list(yaml.load_all(file.read_bytes(), yaml.CSafeLoader))
        except yaml.YAMLError as error:
            raise ValueError(f"{file} is not YAML: {error}") from None
        for each in documents:
            if isinstance(each, dict) and each.get("kind") == "CustomResourceDefinition":
                found[each.get("metadata", {}).get("name")] = each
    if missing := [name for name in needed if name not in found]:
        raise ValueError(
            f"no YAML file in {folder}, or one level below it, has the CRD {', '.join(missing)}"
        )
    return found
