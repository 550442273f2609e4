"""The queues of a replay: those that were declared, and one for each other tenant of the trace."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from muster.inputs import InputError, limits
from muster.objects import Object, Objects
from muster.objects.amounts import quantity
from muster.objects.names import GPU
from muster.terminal import some

_AMOUNTS = ("guarantee", "limit", "lendingLimit")


def queue_name(tenant: str) -> str:
    """A Queue's name is in lower case, and has no spaces or underscores. A tenant's may."""
    return re.sub(r"[^\w.]|_", "-", unicodedata.normalize("NFKC", tenant).lower())


def complete(
    declared: Mapping[str, Object], tenants: Iterable[str], guarantees: Mapping[str, float]
) -> dict[str, Object]:
    """Specs by name. The guarantees, in GPUs by tenant, replace those that were declared."""
    used = list(dict.fromkeys(map(queue_name, tenants)))
    queues: dict[str, Object] = {name: {} for name in used} | dict(declared)
    for tenant, gpus in guarantees.items():
        if (name := queue_name(tenant)) not in queues:
            hint = _hint(name, used)
            raise InputError(f"--queue {tenant}: no job that is replayed is in that queue; {hint}")
        owed = queues[name].get("guarantee", {}) | {GPU: f"{gpus:.3f}"}
        queues[name] = queues[name] | {"guarantee": owed}
    return queues


def check_tree(queues: Mapping[str, Object], tenants: Iterable[str]) -> None:
    used = set(map(queue_name, tenants))
    for name, spec in queues.items():
        if spec.get("parent") in used:
            raise InputError(
                f"queue {spec['parent']} has jobs and also the child {name}; jobs join only leaves"
            )
        path = [name]
        while parent := queues[path[-1]].get("parent"):
            if parent not in queues:
                hint = _hint(parent, list(queues))
                raise InputError(f"queue {path[-1]}: parent {parent!r} not found; {hint}")
            if parent in path:
                raise InputError(f"queue {parent} is its own ancestor; change a parent")
            path.append(parent)
            limits.QUEUE_DEPTH.check(len(path), f"queue {name}")


def oddities(queues: Mapping[str, Object], tenants: Iterable[str], nodes: Objects) -> Iterator[str]:
    """What is allowed, and is often a misspelling."""
    spellings: defaultdict[str, list[str]] = defaultdict(list)
    for tenant in dict.fromkeys(tenants):
        spellings[queue_name(tenant)].append(tenant)
    for alike in spellings.values():
        if len(alike) > 1:
            yield f"These tenants are taken to be one: {some(alike)}."
    parents = {spec.get("parent") for spec in queues.values()}
    if idle := [name for name in queues if name not in spellings and name not in parents]:
        yield f"Queues that no job is in: {some(idle)}."
    known = {resource for node in nodes for resource in node["status"]["allocatable"]}
    named = {each for spec in queues.values() for key in _AMOUNTS for each in spec.get(key, ())}
    if unknown := sorted(named - known):
        yield f"Queues name resources that no node has: {some(unknown)}."


def dues(queues: Mapping[str, Object], gpus: float) -> dict[str, float]:
    """The GPUs of each queue if all wanted everything: its guarantee, and the rest by weight."""
    children: defaultdict[str, list[str]] = defaultdict(list)
    for name, spec in queues.items():
        children[spec.get("parent", "")].append(name)

    def owed(name: str) -> float:
        stated = queues[name].get("guarantee", {}).get(GPU)
        return sum(map(owed, children[name])) if stated is None else float(quantity(stated))

    result: dict[str, float] = {}

    def divide(names: Sequence[str], amount: float) -> None:
        weights = Counter({name: float(quantity(queues[name].get("weight", 1))) for name in names})
        promised, all_weight = sum(map(owed, names)), weights.total() or 1
        for name in names:
            if promised > amount:
                due = owed(name) * amount / promised
            else:
                due = owed(name) + (amount - promised) * weights[name] / all_weight
            result[name] = min(due, float(quantity(queues[name].get("limit", {}).get(GPU, gpus))))
            divide(children[name], result[name])

    divide(children[""], gpus)
    return result


def _hint(given: str, names: Sequence[str]) -> str:
    if close := difflib.get_close_matches(given, names, n=1):
        return f"did you mean {close[0]!r}?"
    return f"there are {some(names)}"
