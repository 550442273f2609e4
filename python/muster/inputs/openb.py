"""Reads node and pod lists in the format of Alibaba's openb trace, as Kubernetes objects."""

import re
from collections.abc import Iterator
from pathlib import Path

from muster.inputs import limits
from muster.inputs.csv_table import Layout, Row, Table
from muster.objects import Object, manifests
from muster.objects.names import GPU_MODEL

_PART = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_NAME = re.compile(rf"(?=.{{1,63}}$){_PART}(\.{_PART})*")
_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_WHOLE_CARD = 1000
_NODES = Layout(("sn", "cpu_milli", "memory_mib", "gpu"), ("model",))
_PODS = Layout(("name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli"), ("gpu_spec",))


def read_nodes(file: Path) -> list[Object]:
    table = Table(file, _NODES)
    limits.NODES.check(len(table.rows), file)
    limits.GPUS.check(sum(_cards(row, "gpu") for row in table.rows), file)
    return [_node(row) for row in _named(table, "sn")]


def read_pods(file: Path) -> list[Object]:
    table = Table(file, _PODS)
    limits.PODS.check(len(table.rows), file)
    return [_pod(row) for row in _named(table, "name")]


def _node(row: Row) -> Object:
    model = row.text("model")
    return manifests.node(
        row.text("sn"),
        _cards(row, "gpu"),
        cpu=f"{row.whole_number('cpu_milli')}m",
        memory=f"{row.whole_number('memory_mib')}Mi",
        model=_model(row, "model", model) if model else None,
    )


def _pod(row: Row) -> Object:
    cards = _cards(row, "num_gpu")
    milli = row.whole_number("gpu_milli") if cards or row.text("gpu_milli") else 0
    if cards and not 0 < milli <= _WHOLE_CARD:
        raise row.error("gpu_milli", "a pod with a GPU takes 1 to 1000 thousandths of it")
    if milli and not cards:
        raise row.error("gpu_milli", "num_gpu is 0; write 0 here too, or set num_gpu to 1")
    shares = cards == 1 and milli < _WHOLE_CARD
    pod = manifests.pod(
        row.text("name"),
        0 if shares else cards,
        cpu=f"{row.whole_number('cpu_milli')}m",
        memory=f"{row.whole_number('memory_mib')}Mi",
        fraction=f"0.{milli:03}" if shares else None,
    )
    if allowed := row.text("gpu_spec"):
        models = sorted({_model(row, "gpu_spec", each.strip()) for each in allowed.split("|")})
        pod["spec"]["affinity"] = manifests.node_affinity(GPU_MODEL, "In", *models)
    return pod


def _cards(row: Row, column: str) -> int:
    cards = row.whole_number(column)
    row.check(column, limits.NODE_GPUS, cards)
    return cards


def _model(row: Row, column: str, model: str) -> str:
    if not _LABEL_VALUE.fullmatch(model):
        raise row.error(column, "a model has up to 63 letters and digits, with - _ . between them")
    return model


def _named(table: Table, column: str) -> Iterator[Row]:
    """Refuses here the names that the API server would refuse much later."""
    lines: dict[str, int] = {}
    for row in table.rows:
        name = row.text(column)
        if not _NAME.fullmatch(name):
            advice = "a name has up to 63 lower-case letters and digits, with - . between them"
            raise row.error(column, advice)
        if name in lines:
            raise row.error(column, f"line {lines[name]} has that name already")
        lines[name] = row.line
        yield row
