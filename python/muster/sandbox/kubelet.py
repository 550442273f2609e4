"""A strict stand-in for the kubelet of every node.

It runs no containers. It admits or fails each bound pod as a kubelet would, hands out cards and
NUMA zones, checks claims, reports status, enforces deadlines and finishes deletions. It sees every
bind in order, so it also catches a mistake that has healed by the time an audit looks.
"""

import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Self

from muster.objects import Object, pods
from muster.objects.amounts import Amounts, allocated, requested
from muster.objects.names import GPU
from muster.sandbox import SandboxError, admission, devices, pod_status
from muster.sandbox.api import STRATEGIC_PATCH, Api, ApiError, Watch
from muster.sandbox.numa import Grant, Numa, Rejection
from muster.sandbox.polling import wait_for

_LANES = 32
"""As many as Muster has requests under way. With fewer, holders lag behind a burst of writes."""
_KILLED_BY_SIGTERM = 143


def card_uuid(node: str, index: int) -> str:
    return f"GPU-{uuid.uuid5(uuid.NAMESPACE_DNS, f'{index}.{node}')}"


@dataclass
class _Resident:
    """An admitted pod that has not ended."""

    pod: Object
    granted: Amounts
    cards: list[str]
    zones: Grant | None
    started: bool
    claims: dict[str, Object] = field(default_factory=dict)
    """As they were when it was admitted, by title."""
    start_report: Future[None] | None = None
    is_in_grace: bool = False


class Kubelet:
    """Works in background threads for as long as it is entered as a context manager."""

    def __init__(self, api: Api, label_selector: str = "") -> None:
        """It knows nothing of the pods that the selector leaves out."""
        self.faults: list[str] = []
        """Each pod refused, each card or device given twice. A sound scheduler leaves it empty."""
        self._api = api
        self._query = {"fieldSelector": "spec.nodeName!=", "labelSelector": label_selector}
        self._never_starts: Callable[[Object], bool] = lambda _: False
        self._failure_age = 0.0
        self._uses_grace: Callable[[Object], bool] = lambda _: False
        self._frozen: set[str] = set()
        self._ended: set[str] = set()
        # A node's work always goes to the same lane, which keeps it in order and needs no lock.
        self._lanes = [ThreadPoolExecutor(1) for _ in range(_LANES)]
        # No scheduler waits to hear that an ordinary pod runs. Were thousands of such reports in
        # the lanes, holders would time out behind them, as they never would on nodes of their own.
        self._unhurried = ThreadPoolExecutor(2)
        self._residents: defaultdict[str, dict[str, _Resident]] = defaultdict(dict)
        self._numa: dict[str, Numa] = {}
        self._readings: dict[str, list[Object | None]] = {}
        self._alarms: dict[tuple[str, Callable[[Object], None]], tuple[float, Object]] = {}
        """By a pod's UID and what is to be done to it: when, and the pod."""
        self._error: BaseException | None = None
        self._stopping = threading.Event()
        self._watch: Watch | None = None
        self._thread = threading.Thread(target=self._follow, name="kubelet", daemon=True)
        self._clock = threading.Thread(target=self._keep_time, name="kubelet-clock", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        self._clock.start()
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        self._stopping.set()
        while self._thread.is_alive():
            if self._watch:
                self._watch.interrupt()
            self._thread.join(0.02)
        self._clock.join()
        for pool in (*self._lanes, self._unhurried):
            pool.shutdown(cancel_futures=True)
        if raised is None:
            self.check()

    def check(self) -> None:
        """Raise if the stand-in itself has broken."""
        if self._error:
            raise SandboxError(f"the simulated kubelet failed: {self._error!r}") from self._error

    def never_start(self, chosen: Callable[[Object], bool]) -> None:
        """From now on, admit the chosen pods but leave them Pending, as a bad image would."""
        self._never_starts = chosen

    def backdate_failures(self, seconds: float) -> None:
        """From now on, say that pods failed this long ago. A Job's back-off counts from then."""
        self._failure_age = seconds

    def use_grace_periods(self, chosen: Callable[[Object], bool] = lambda _: True) -> None:
        """From now on, the chosen pods run for all their grace period, as if to save their work."""
        self._uses_grace = chosen

    def align(self, node: str, numa: Numa) -> None:
        """Give NUMA zones and a topology manager to a node that has no pods yet."""
        self._numa[node] = numa

    def publish_zones(self, node: str) -> None:
        """Write the node's NodeResourceTopology, which lags behind until the next call."""
        self._submit(node, self._publish_zones, node).result()
        self.check()

    def freeze(self, name: str, namespace: str = "default") -> None:
        """Stop acting on a running pod: deleted, it stays Terminating; resized, it stays as is."""
        self._frozen.add(self._running(name, namespace)["metadata"]["uid"])

    def thaw(self, name: str, namespace: str = "default") -> None:
        pod = self._api.get("Pod", name, namespace)
        self._frozen.remove(pod["metadata"]["uid"])
        self._submit(pods.node_of(pod), self._sync, pod).result()

    def finish(self, name: str, namespace: str = "default", exit_code: int = 0) -> None:
        """End a pod once it runs: Succeeded, or Failed for an exit code other than 0."""
        pod = self._running(name, namespace)
        self._submit(pods.node_of(pod), self._end, pod, exit_code).result()

    def _running(self, name: str, namespace: str) -> Object:
        def probe() -> Object | None:
            self.check()
            pod = self._api.get("Pod", name, namespace)
            return pod if pod["status"]["phase"] == "Running" else None

        return wait_for(probe, f"pod {namespace}/{name} to run")

    def _follow(self) -> None:
        try:
            version = None
            while not self._stopping.is_set():
                version = self._watch_from(version or self._list())
        except Exception as error:
            self._error = error

    def _keep_time(self) -> None:
        while not self._stopping.wait(0.2):
            for (uid, work), (due, pod) in self._alarms.copy().items():
                if time.monotonic() >= due:
                    del self._alarms[uid, work]
                    self._submit(pods.node_of(pod), work, pod)

    def _after(self, seconds: float, work: Callable[[Object], None], pod: Object) -> None:
        self._alarms[pod["metadata"]["uid"], work] = (time.monotonic() + seconds, pod)

    def _list(self) -> str:
        bound, version = self._api.snapshot("Pod", **self._query)
        present = {pod["metadata"]["uid"] for pod in bound}
        for node in list(self._residents):
            self._submit(node, self._keep_only, node, present)
        # Pods that already run have their room before any newcomer is judged.
        for pod in sorted(bound, key=lambda pod: pod["status"]["phase"] == "Pending"):
            self._submit(pods.node_of(pod), self._sync, pod)
        return version

    def _watch_from(self, version: str) -> str | None:
        """Return the version to resume from, or None if it is too old."""
        self._watch = self._api.watch("Pod", version, **self._query)
        for event in self._watch:
            if event["type"] == "ERROR":
                return None
            pod = event["object"]
            version = pod["metadata"]["resourceVersion"]
            work = self._forget if event["type"] == "DELETED" else self._sync
            self._submit(pods.node_of(pod), work, pod)
        return version

    def _submit(self, node: str, work: Callable[..., None], *arguments: object) -> Future[None]:
        self._readings.pop(node, None)
        return self._lanes[hash(node) % _LANES].submit(self._guarded, work, *arguments)

    def _guarded(self, work: Callable[..., None], *arguments: object) -> None:
        try:
            work(*arguments)
        except Exception as error:
            self._error = self._error or error

    def _node(self, name: str) -> Object | None:
        """Read again after each event on the node, so a lane that is behind reads it only once."""
        # The slot is taken before the read, so an event that comes during the read discards it.
        slot = self._readings.setdefault(name, [])
        if not slot:
            slot.append(self._api.find("Node", name))
        return slot[0]

    def _keep_only(self, node: str, present: set[str]) -> None:
        for uid in self._residents[node].keys() - present:
            del self._residents[node][uid]

    def _forget(self, pod: Object) -> None:
        self._residents[pods.node_of(pod)].pop(pod["metadata"]["uid"], None)

    def _sync(self, pod: Object) -> None:
        uid = pod["metadata"]["uid"]
        resident = self._residents[pods.node_of(pod)].get(uid)
        if uid in self._frozen:
            return
        if pods.is_terminating(pod):
            grace = self._grace_of(pod, resident)
            if not (grace and resident):
                self._kill(pod)
            elif not resident.is_in_grace:
                resident.is_in_grace = True
                self._after(grace, self._kill, pod)
        elif pods.has_ended(pod) or uid in self._ended:
            self._forget(pod)
        elif resident is None:
            self._admit(pod)
        elif resident.started and pod["spec"] != resident.pod["spec"]:
            self._resize(resident, pod)

    def _grace_of(self, pod: Object, resident: _Resident | None) -> int:
        """Only running containers can use one, and a holder's exit at the first signal."""
        is_over = pods.has_ended(pod) or pod["metadata"]["uid"] in self._ended
        if not (self._uses_grace(pod) and resident and resident.started) or is_over:
            return 0
        return 0 if pods.is_holder(pod) else int(pod["metadata"]["deletionGracePeriodSeconds"])

    def _kill(self, pod: Object) -> None:
        uid = pod["metadata"]["uid"]
        if uid in self._frozen:
            return
        if not pods.has_ended(pod) and uid not in self._ended:
            self._end(pod, _KILLED_BY_SIGTERM)
        self._remove(pod)

    def _admit(self, pod: Object) -> None:
        name = pods.node_of(pod)
        node = self._node(name)
        if node is None:
            return
        residents = self._residents[name]
        started = pod["status"]["phase"] == "Running"
        neighbours = [each.pod for each in residents.values()]
        used = [each.granted for each in residents.values()]
        reason, zones = admission.refusal(pod, node, neighbours, used), None
        if not reason and name in self._numa:
            try:
                zones = self._numa[name].admit(pod, self._grants(name))
            except Rejection as rejection:
                reason = str(rejection)
        claims, trouble = self._prepare(pod, node)
        if trouble and self._is_over(pod):
            return
        if trouble:
            reason, trouble = reason or admission.UNPREPARED, f": {trouble}"
        if reason and not started:
            self.faults.append(f"node {name} refused pod {pods.title(pod)}: {reason}{trouble}")
            self._ended.add(pod["metadata"]["uid"])
            self._report(pod, pod_status.refused(reason))
            return
        resident = _Resident(pod, allocated(pod), self._take_cards(pod), zones, started, claims)
        residents[pod["metadata"]["uid"]] = resident
        if seconds := pod["spec"].get("activeDeadlineSeconds"):
            self._after(seconds, self._expire, pod)
        if started:
            return
        self._check_cards(resident)
        if self._never_starts(pod):
            return
        resident.started = True
        if pods.is_holder(pod):
            self._report(pod, pod_status.running(pod, ",".join(resident.cards)))
        else:
            status = pod_status.running(pod)
            resident.start_report = self._unhurried.submit(self._guarded, self._write, pod, status)

    def _prepare(self, pod: Object, node: Object) -> tuple[dict[str, Object], str]:
        """The pod's claims, and what keeps it from using them beside the node's other pods."""
        if not (names := devices.claim_names(pod)):
            return {}, ""
        namespace = pod["metadata"]["namespace"]
        found = {name: self._api.find("ResourceClaim", name, namespace) for name in names}
        claims = {pods.title(each): each for each in found.values() if each}
        in_use = dict(claims)
        for resident in self._residents[pods.node_of(pod)].values():
            in_use = resident.claims | in_use
        known = devices.inventory(self._api.list("ResourceSlice"))
        troubles = (
            *devices.unusable(pod, node, found.get, known),
            *devices.overdrawn(in_use.values(), known),
        )
        return claims, "; ".join(troubles)

    def _is_over(self, pod: Object) -> bool:
        """Claims are read some time after the bind, when they may be rightly free again."""
        meta = pod["metadata"]
        now = self._api.find("Pod", meta["name"], meta["namespace"])
        return now is None or now["metadata"]["uid"] != meta["uid"] or pods.has_ended(now)

    def _grants(self, node: str) -> list[Grant]:
        return [each.zones for each in self._residents[node].values() if each.zones]

    def _publish_zones(self, node: str) -> None:
        report = self._numa[node].report(node, self._grants(node))
        if self._api.find(report["kind"], node):
            self._api.patch(report["kind"], node, report)
        else:
            self._api.create(report)

    def _take_cards(self, pod: Object) -> list[str]:
        """The lowest free cards, so that one just given up is the very next to be handed out."""
        if pods.is_holder(pod) and (card := pods.held_card(pod)):
            return [card]
        node, wanted = pods.node_of(pod), int(requested(pod).get(GPU, 0))
        taken = {card for each in self._residents[node].values() for card in each.cards}
        cards = (card_uuid(node, index) for index in range(len(taken) + wanted))
        return [card for card in cards if card not in taken][:wanted]

    def _check_cards(self, newcomer: _Resident) -> None:
        residents = self._residents[pods.node_of(newcomer.pod)].values()
        shared = {card for each in residents for card in pods.shared_cards(each.pod)}
        held = {
            card
            for each in residents
            if each.started and pods.is_holder(each.pod)
            for card in each.cards
        }
        who = f"pod {pods.title(newcomer.pod)}"
        for card in shared.intersection(newcomer.cards):
            self.faults.append(f"{who} was given card {card}, which still has sharers")
        for card in set(pods.shared_cards(newcomer.pod)) - held:
            self.faults.append(f"{who} was bound to card {card}, which no running holder keeps")

    def _resize(self, resident: _Resident, pod: Object) -> None:
        resident.pod, wanted = pod, requested(pod)
        node = self._node(pods.node_of(pod))
        if node is None or wanted == resident.granted:
            return
        residents = self._residents[pods.node_of(pod)].values()
        others = [each.granted for each in residents if each is not resident]
        if admission.shortage(wanted, node, []):
            self._report(pod, pod_status.resize_pending("Infeasible"))
        elif admission.shortage(wanted, node, others):
            self._report(pod, pod_status.resize_pending("Deferred"))
        else:
            resident.granted = wanted
            self._report(pod, pod_status.resized(pod))

    def _expire(self, pod: Object) -> None:
        uid = pod["metadata"]["uid"]
        if uid in self._residents[pods.node_of(pod)] and uid not in self._frozen | self._ended:
            self._end(pod, _KILLED_BY_SIGTERM, reason="DeadlineExceeded")

    def _end(self, pod: Object, exit_code: int, **status: str) -> None:
        # Its room is freed when the watch shows the end, which is the soonest a scheduler may know.
        self._ended.add(pod["metadata"]["uid"])
        age = self._failure_age if exit_code else 0
        self._report(pod, pod_status.ended(pod, exit_code, age) | status)

    def _report(self, pod: Object, status: Object) -> None:
        resident = self._residents[pods.node_of(pod)].get(pod["metadata"]["uid"])
        if resident and resident.start_report:
            resident.start_report.result()  # which must not land after this one
        self._write(pod, status)

    def _write(self, pod: Object, status: Object) -> None:
        meta = pod["metadata"]
        patch = {"metadata": {"uid": meta["uid"]}, "status": status}
        try:
            self._api.patch(
                "Pod", meta["name"], patch, meta["namespace"], "status", STRATEGIC_PATCH
            )
        except ApiError:
            current = self._api.find("Pod", meta["name"], meta["namespace"])
            if current and current["metadata"]["uid"] == meta["uid"]:
                raise

    def _remove(self, pod: Object) -> None:
        meta = pod["metadata"]
        if pods.has_ended(pod):
            self._forget(pod)
        try:
            self._api.delete(
                "Pod",
                meta["name"],
                meta["namespace"],
                gracePeriodSeconds=0,
                preconditions={"uid": meta["uid"]},
            )
        except ApiError as error:
            if error.status not in (404, 409):  # gone, or replaced by a namesake
                raise
