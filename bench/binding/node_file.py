"""Reads the shape of a real cluster from the output of `kubectl get nodes -o yaml` or `-o json`."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import typer
import yaml

from muster.objects import Object, Objects, manifests, pods
from muster.objects.amounts import amounts
from muster.objects.names import HOSTNAME

# The first must be a node's own, and the second would hide the node from KAI.
_DROPPED_LABELS = (HOSTNAME, "kai.scheduler/node-pool")


def read_nodes(file: Path) -> Objects:
    """Names, labels and allocatable resources. Each node comes out ready, untainted and empty."""
    try:
        nodes = [_plain(item) for document in _documents(file) for item in _items(document)]
        if not nodes:
            raise ValueError("it has no nodes")
        name, count = Counter(node["metadata"]["name"] for node in nodes).most_common(1)[0]
        if count > 1:
            raise ValueError(f"the node {name} is in it {count} times")
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise typer.BadParameter(
            f"{file}: {error}. Give the output of `kubectl get nodes -o json` or `-o yaml`.",
            param_hint="--nodes-from",
        ) from None
    return nodes


def _documents(file: Path) -> list[Any]:
    # Given bytes, both parsers cope with a BOM, and with the UTF-16 that PowerShell writes.
    content = file.read_bytes()
    try:
        return [json.loads(content)]
    except ValueError:
        return list(filter(None, yaml.load_all(content, yaml.CSafeLoader)))


def _items(document: Any) -> list[Any]:
    is_list = isinstance(document, dict) and isinstance(document.get("items"), list)
    return list(document["items"]) if is_list else [document]


def _plain(item: Any) -> Object:
    if not isinstance(item, dict) or "metadata" not in item:
        raise ValueError("it holds something other than Kubernetes objects")
    if item.get("kind", "Node") != "Node":
        raise ValueError(f"it holds a {item['kind']}, which is not a Node")
    if not (name := (item["metadata"] or {}).get("name")):
        raise ValueError("a node has no metadata.name")
    if not (allocatable := (item.get("status") or {}).get("allocatable")):
        raise ValueError(f"the node {name} has no status.allocatable")
    try:
        amounts(allocatable)
    except ValueError as error:
        raise ValueError(f"in status.allocatable of the node {name}, {error}") from None
    labels = {key: text for key, text in pods.labels(item).items() if key not in _DROPPED_LABELS}
    return manifests.node(name, cpu=0, memory=0, resources=allocatable, labels=labels)
