"""What a profile selects and sets, whoever wrote it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from muster.config import Pool, qos
from muster.config.pool import named_pool
from muster.config.profiles import BatchProfile, Selector
from muster.objects import Object


@dataclass(frozen=True)
class Edit:
    """Of a pod's labels, or of its annotations. The parts are done in this order."""

    values: Mapping[str, str] = field(default_factory=dict)
    copies: Mapping[str, str] = field(default_factory=dict)
    """From one key to another."""
    suffixes: Mapping[str, str] = field(default_factory=dict)

    def applied_to(self, before: Mapping[str, str]) -> dict[str, str]:
        after = {**before, **self.values}
        after |= {target: after.get(source, "") for source, target in self.copies.items()}
        return after | {key: after[key] + end for key, end in self.suffixes.items() if key in after}


@dataclass(frozen=True)
class Profile:
    name: str
    origin: Object
    """A reference to the object in which its owner wrote it."""
    namespaces: frozenset[str] = frozenset()
    namespace_selector: Selector | None = None
    pod_selector: Selector = field(default_factory=Selector)
    spares_services: bool = False
    """It passes over a pod that states another class than best effort."""
    percent: int = 100
    labels: Edit = Edit()
    annotations: Edit = Edit()
    queue: str = ""
    patches: tuple[Object, ...] = ()
    """Strategic merge patches of the pod, which come last."""
    trial: bytes = b""
    """As JSON, a patch whose types nothing has checked."""
    keeps_resources: bool = False
    flaw: str = ""
    """Why it is not applied at all."""
    ignored: tuple[str, ...] = ()
    """What is left out when it is applied."""

    def selects(self, namespace: str, of_namespace: Mapping[str, str], pod: Object) -> bool:
        selector = self.namespace_selector
        is_there = namespace in self.namespaces or bool(selector and selector.matches(of_namespace))
        return is_there and self.pod_selector.matches(pod["metadata"].get("labels") or {})

    def sets(self, field: str) -> str:
        """The name that it leaves in this field of a pod's spec, if any."""
        names = [(patch.get("spec") or {}).get(field) for patch in self.patches]
        return next((each for each in reversed(names) if isinstance(each, str)), "")

    def flaw_in(self, pool: Pool, priority_classes: Mapping[str, object]) -> str:
        wanted, scheduler = self.sets("priorityClassName"), self.sets("schedulerName")
        if wanted and wanted not in priority_classes:
            return f'there is no PriorityClass "{wanted}", so create it or name another'
        if named_pool({"spec": {"schedulerName": scheduler}}) not in (None, pool.name):
            # That Muster's webhook may have had its turn, and is not called again.
            return f'schedulerName "{scheduler}" is another pool\'s, so give that pool the profile'
        return self.flaw


def placing(scheduler: str | None, priority_class: str | None, labels: dict[str, str]) -> Object:
    """The patch that sets those that are given."""
    spec = {"schedulerName": scheduler, "priorityClassName": priority_class}
    return {"metadata": {"labels": labels}, "spec": {key: it for key, it in spec.items() if it}}


def read_own(name: str, given: BatchProfile, origin: Object, pool: Pool) -> Profile:
    scheduler = given.scheduler_name or pool.scheduler_name
    is_nowhere = not given.namespaces and given.namespace_selector is None
    return Profile(
        name,
        origin,
        namespaces=frozenset(given.namespaces),
        namespace_selector=given.namespace_selector,
        pod_selector=given.pod_selector,
        spares_services=True,
        queue=given.queue,
        patches=(placing(scheduler, given.priority_class_name, {qos.LABEL: qos.Qos.BEST_EFFORT}),),
        flaw="it selects nothing, so give it namespaces or a namespaceSelector"
        if is_nowhere
        else "",
    )
