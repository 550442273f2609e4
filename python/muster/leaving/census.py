"""What one pass over the cluster shows of the work that Muster leaves behind."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from muster.config.systems import scheduler_names
from muster.controllers.dispatch.copies import ORIGIN
from muster.controllers.dispatch.jobs import REASON
from muster.leaving.release import Release
from muster.objects import Object, pods


class Census:
    def __init__(self, release: Release) -> None:
        self.holders: list[Object] = []
        self.sharers: defaultdict[str, defaultdict[str, list[str]]]
        """By node and card."""
        self.sharers = defaultdict(lambda: defaultdict(list))
        self.running = 0
        """Pods that Muster has bound."""
        self.copies = 0
        """Jobs that a manager has sent here."""
        self.poolless = 0
        """Jobs and pods that are held for a pool which has no Muster."""
        self.has_every_pod = True
        self._release = release
        self._taken_over = scheduler_names(release.settings.take_over)
        self._unbound: Counter[tuple[str, str, str]] = Counter()

    def count(self, item: Object, is_ours: bool) -> None:
        """`is_ours` says that this Muster has or had a hold on it."""
        reason = pods.annotations(item).get(REASON, "")
        self.poolless += not is_ours and reason.startswith("WaitingForPool")
        if item["kind"] == "Pod":
            self._count_pod(item)
        else:
            self.copies += is_ours and ORIGIN in pods.labels(item)

    def names_muster(self, value: object) -> bool:
        """Whether any pod template in it does."""
        if isinstance(value, dict):
            if value.get("schedulerName") in (self._release.pool.scheduler_name, *self._taken_over):
                return True
            value = list(value.values())
        return isinstance(value, list) and any(map(self.names_muster, value))

    def pending(self, jobs: Iterable[Object]) -> list[Object]:
        """The unbound pods, by their controllers, and those `jobs` that have yet to make theirs."""
        to_come = {(it["kind"], it["namespace"], it["name"]): 0 for it in jobs}
        return [
            {"kind": kind, "namespace": namespace, "name": name, "pods": count}
            for (kind, namespace, name), count in sorted((to_come | self._unbound).items())
        ]

    def _count_pod(self, pod: Object) -> None:
        meta = pod["metadata"]
        if pods.is_holder(pod) and meta["namespace"] == self._release.namespace:
            self.holders.append(pod)
        for card in pods.shared_cards(pod) if pods.takes_room(pod) else ():
            # With `shares.cdiKind`, a card is named KIND=UUID.
            self.sharers[pods.node_of(pod)][card.rpartition("=")[2]].append(pods.title(pod))
        is_live = not (pods.has_ended(pod) or pods.is_terminating(pod))
        if not (is_live and self._release.pool.binds(pod, self._taken_over)):
            return
        if pods.node_of(pod):
            self.running += 1
        else:
            owners = (it for it in meta.get("ownerReferences", ()) if it.get("controller"))
            owner = next(owners, {"kind": "Pod", "name": meta["name"]})
            self._unbound[owner["kind"], meta["namespace"], owner["name"]] += 1


def reference(item: Object) -> Object:
    meta = item["metadata"]
    return {"kind": item["kind"], "namespace": meta.get("namespace"), "name": meta["name"]}
