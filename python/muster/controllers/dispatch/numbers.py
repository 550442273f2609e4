"""The replicas, deadlines and the like in a job's spec, which follow it while its copy runs."""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from muster.controllers.dispatch.jobs import Queued
from muster.objects import Object

Numbers: TypeAlias = dict[str, int]
"""By address: a JSON pointer in which an entry of a list goes by its name, if it has one."""

# A copy that went before its end was seen would be taken for one that never ended, and run again.
TIMES_TO_LIVE = ("spec.ttlSecondsAfterFinished", "spec.runPolicy.ttlSecondsAfterFinished")


class _Part(NamedTuple):
    pointer: str
    fields: Object


def read(item: Queued) -> Numbers:
    return {
        f"{address}/{escaped(key)}": value
        for address, part in _parts(item).items()
        for key, value in part.fields.items()
        if type(value) is int and f"{address[1:]}/{key}".replace("/", ".") not in TIMES_TO_LIVE
    }


def edits(before: Numbers, job: Queued, copy: Queued) -> list[Object]:
    """JSON patch operations that do to the copy what was done to the job since `before`.

    The worker may have set or lowered numbers itself, so the others stay as they are.
    """
    wanted, own = read(job), read(copy)
    job_parts, copy_parts = _parts(job), _parts(copy)
    operations: list[Object] = []
    for address in sorted(before.keys() | wanted.keys()):
        old, new, held = before.get(address), wanted.get(address), own.get(address)
        above, _, key = address.rpartition("/")
        if new in (old, held) or above not in job_parts or above not in copy_parts:
            continue
        path = f"{copy_parts[above].pointer}/{key}"
        if new is None:
            operations.append({"op": "remove", "path": path})
        elif old is None or held is None or not held < new < old:
            # Otherwise a job that shrinks would make its copy grow.
            operations.append({"op": "add", "path": path, "value": new})
    return operations


def escaped(key: str) -> str:
    return key.replace("~", "~0").replace("/", "~1")


def _parts(item: Queued) -> dict[str, _Part]:
    """The mappings in the spec, by address. Those of pods are left out."""

    def walk(address: str, pointer: str, value: object) -> Iterator[tuple[str, _Part]]:
        if isinstance(value, list):
            for index, each in enumerate(value):
                if isinstance(each, dict):
                    name = escaped(str(each.get("name") or each.get("groupName") or index))
                    yield from walk(f"{address}/{name}", f"{pointer}/{index}", each)
        elif isinstance(value, dict) and "containers" not in value:
            yield address, _Part(pointer, value)
            for key, each in value.items():
                yield from walk(f"{address}/{escaped(key)}", f"{pointer}/{escaped(key)}", each)

    return dict(walk("/spec", "/spec", item.state.get("spec")))
