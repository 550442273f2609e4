"""What an inventory comes to, as a structure and as YAML that `kubectl apply` takes."""

import json
import math
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator

import yaml

from muster import _native
from muster.migration.inventory import Inventory
from muster.objects import Object, Objects
from muster.terminal import printable

_WIDTH = 98


def translate(inventory: Inventory) -> Object:
    found = json.loads(_native.migrate(b"[%s]" % b",".join(inventory.objects)))
    return {
        "complete": not inventory.unread,
        "unread": inventory.unread,
        "objects": len(inventory.objects),
        "remarks": inventory.remarks,
        "queues": found["queues"],
        "settings": found["settings"],
        "notes": found["notes"],
    }


def as_yaml(report: Object) -> str:
    """Only the queues are objects. All else is a comment."""
    comments = (f"# {_one_line(line)}".rstrip() + "\n" for line in _preamble(report))
    return "".join([*comments, *(f"---\n{_dumped(queue)}" for queue in report["queues"])])


def _one_line(text: str) -> str:
    """With no line break of any sort, so it stays in its comment, and nothing for a terminal."""
    return printable(text).replace("\n", "\\n")


def _preamble(report: Object) -> Iterator[str]:
    yield f"Objects read: {report['objects']}. Queues made of them: {len(report['queues'])}."
    unread = (
        f"{each['kind']} ({each['apiVersion']}): {each['cause']}" for each in report["unread"]
    )
    yield from _section("INCOMPLETE, since these kinds could not be read:", unread)
    yield from _section("Left out:", report["remarks"])
    if report["settings"]:
        values = _dumped({"config": report["settings"]}).splitlines()
        yield from _section("Settings, as Helm values:", values)
    yield from _section("Not carried over:", _notes(report["notes"]))
    if report["complete"] and not report["notes"]:
        yield from ("", "No field was found that cannot be carried over.")


def _section(title: str, lines: Iterable[str]) -> list[str]:
    indented = [f"  {line}" for line in lines]
    return ["", title, *indented] if indented else []


def _notes(notes: Objects) -> Iterator[str]:
    """Objects that have the same notes, as the pods of one job do, are listed together."""
    said: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for note in notes:
        name = "/".join(filter(None, (note["namespace"], note["name"])))
        said[note["kind"], name].append(": ".join(filter(None, (note["field"], note["message"]))))
    alike: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for (kind, name), lines in said.items():
        alike[kind, *lines].append(name)
    for (kind, *lines), names in alike.items():
        heading = _one_line(f"{kind} {', '.join(names)}")
        yield from textwrap.wrap(
            heading, _WIDTH - 2, break_long_words=False, break_on_hyphens=False
        )
        yield from (f"  {line}" for line in lines)


class _Dumper(yaml.SafeDumper):
    """Also quotes what PyYAML takes for text and kubectl does not, such as `1e3` and `y`."""


_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+.\d]|[yYnN]$"), None)


def _dumped(value: Object) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, width=math.inf)
