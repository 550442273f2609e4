"""What can differ between the runs of one replay: the settings and the queues."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from muster.config import Settings
from muster.config.values import quote
from muster.inputs import InputError
from muster.objects import Object
from muster.simulator.replay.declared import queue_spec, read_manifests
from muster.simulator.settings import altered, assign

MUSTER, FIFO, SKIP_AHEAD = "muster", "fifo", "skip-ahead"
ONE_QUEUE = "all"
BASELINES = {FIFO: "StrictFIFO", SKIP_AHEAD: "FirstFit"}
"""The `order` of the one queue that each has."""

_PLAIN = ("gangs.holdAfter=999999d", "evictions.consolidate=false", "fairShare.strength=0")
_EVERY_QUEUE = "queues."
_NAMED = re.compile(r"([^=:]+):\s*(.+)", re.DOTALL)


@dataclass(frozen=True)
class Policy:
    name: str
    settings: Settings
    queues: Mapping[str, Object]
    """Specs by name."""
    is_baseline: bool = False
    """All jobs are in one queue with one priority, so none has a claim on another's place."""
    wish: str = ""
    """The changes that made it of the first policy, as they were written."""

    def changed(self, changes: Iterable[str]) -> "Policy":
        """Each is `KEY=VALUE` for a setting, or `queues.FIELD=VALUE` for every queue."""
        settings, queues = self.settings, {name: dict(spec) for name, spec in self.queues.items()}
        for change in changes:
            if not change.startswith(_EVERY_QUEUE):
                settings = altered(settings, [change])
                continue
            for name, spec in queues.items():
                # Any further dot is in a resource's name.
                assign(spec, change.removeprefix(_EVERY_QUEUE), most_dots=1)
                queues[name] = queue_spec(spec, f"cannot set {quote(change)}")
        return replace(self, settings=settings, queues=queues)

    def rival(self, wish: str) -> "Policy":
        """From a baseline's name, a file of manifests, or `[NAME:]KEY=VALUE,KEY=VALUE`."""
        if wish in BASELINES:
            queues = {ONE_QUEUE: {"order": BASELINES[wish]}}
            return Policy(wish, altered(self.settings, _PLAIN), queues, is_baseline=True)
        if wish.endswith((".yaml", ".yml", ".json")):
            declared = read_manifests([Path(wish)])
            if (
                declared.nodes
                or declared.priority_classes
                or not (declared.queues or declared.settings)
            ):
                raise InputError(
                    f"--compare {wish}: it should hold only Queues, the ConfigMap muster, or both"
                )
            return Policy(
                wish, declared.settings or self.settings, {**self.queues, **declared.queues}
            )
        if "=" not in wish:
            raise InputError(
                f"--compare {wish}: write {FIFO}, {SKIP_AHEAD}, KEY=VALUE or a .yaml file's name"
            )
        named = _NAMED.fullmatch(wish)
        name, changes = named.groups() if named else (wish, wish)
        return replace(
            self.changed(re.split(r",\s*(?=[-\w./]+=)", changes)), name=name, wish=changes
        )
