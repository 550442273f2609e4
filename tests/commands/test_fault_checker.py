"""Proof that the checker of `python -m bench faults` can fail."""

import itertools
import time
from contextlib import closing, nullcontext

import pytest

from bench.faults import checker as checking
from bench.faults import delays
from bench.faults.checker import Breach, Checker
from bench.users import Form, Work
from muster.objects import manifests
from muster.objects.manifests import node, priority_class, queue
from muster.objects.names import GROUP, HOLDER, SHARE_DEVICES
from muster.sandbox import pod_status
from muster.sandbox.api import Api
from muster.sandbox.control_plane import NAMESPACE
from muster.sandbox.polling import wait_for


class Rogue:
    """A scheduler that does as the test says. Two nodes have 4 GPUs each."""

    def __init__(self, api, checker):
        self.api, self.checker = api, checker
        self._numbers = itertools.count()

    def start(self, name, *nodes, queue="open", size=None, **each):
        work = Work(name, Form.GANG, queue, size or len(nodes), 0, each)
        for place in nodes:
            pod = work.pod(f"{name}-{next(self._numbers)}")
            pod["spec"]["nodeName"] = place
            self.api.create(pod)

    def intrude(self, place, gpus):
        name = f"stranger-{next(self._numbers)}"
        self.api.create(manifests.pod(name, gpus, nodeName=place, schedulerName="other"))

    def hold(self, place, card):
        holder = manifests.pod("holder", 1, namespace=NAMESPACE, labels={HOLDER: ""})
        holder["spec"] |= {"nodeName": place, "initContainers": [manifests.container("report")]}
        status = pod_status.running(self.api.create(holder), card)
        self.api.patch("Pod", "holder", {"status": status}, NAMESPACE, "status")

    def evict(self, name, cause=None, claimant=None, meanwhile=lambda: None):
        victims = [
            {key: pod["metadata"][key] for key in ("name", "uid")}
            for pod in self.api.list("Pod", labelSelector=f"{GROUP}={name}")
        ]
        if cause:
            spec = {"cause": cause, "message": cause, "pods": victims}
            spec |= {"claimant": {"name": claimant}} if claimant else {}
            record = {"apiVersion": "muster.sh/v1alpha1", "kind": "EvictionRecord", "spec": spec}
            self.api.create(record | {"metadata": {"name": name}})
            wait_for(lambda: self._has_seen(f"{victims[0]['name']}: "), "the record to be seen")
        meanwhile()
        for victim in victims:
            self.api.delete("Pod", victim["name"], gracePeriodSeconds=0)

    def findings(self):
        last = self.api.create(manifests.pod(f"last-{next(self._numbers)}"))["metadata"]["name"]
        wait_for(lambda: self.checker.check() or self._has_seen(last), "the checker to catch up")
        return [(each.breach, each.text) for each in self.checker.findings()]

    def _has_seen(self, text):
        return any(line.startswith(text) for _, line in self.checker.journal)


@pytest.fixture
def rogue(plane, api):
    api.create_all([node("a", 4), node("b", 4), priority_class("rogue", 100), queue("open")])
    api.create_all([queue("owed", guarantee=4), queue("parent", limit=3)])
    api.create_all(queue(name, parent="parent") for name in ("left", "right"))
    with Checker(api) as checker:
        yield Rogue(api, checker)
    api.delete("PriorityClass", "rogue")


def test_a_node_and_a_limit_are_overfilled_though_it_heals_at_once(rogue):
    rogue.start("x", "a", gpus=2, queue="left")
    rogue.start("y", "a", gpus=3, queue="right")
    rogue.api.patch("Pod", "y-1", {"status": {"phase": "Failed"}}, subresource="status")
    assert rogue.findings() == [
        (Breach.NODE, "node a is overfilled: nvidia.com/gpu is at 5 of 4"),
        (Breach.LIMIT, "queue parent is over its limit: nvidia.com/gpu is at 5 of 3"),
    ]


@pytest.mark.parametrize(
    ("is_older", "in_flight", "is_race"), [(True, 600, True), (True, 0, False), (False, 600, False)]
)
def test_another_schedulers_pod_excuses_only_a_race(
    rogue, monkeypatch, is_older, in_flight, is_race
):
    monkeypatch.setattr(delays, "IN_FLIGHT_SECONDS", in_flight)
    steps = [lambda: rogue.intrude("a", 3), lambda: rogue.api.create(manifests.pod("x", 2))]
    for step in reversed(steps) if is_older else steps:
        step()
    binding = {"metadata": {"name": "x"}, "target": {"name": "a"}}
    rogue.api.request("POST", rogue.api.path("Pod", "x") + "/binding", binding)
    assert [breach for breach, _ in rogue.findings()] == [Breach.NODE] * (not is_race)
    assert rogue.checker.counts["races with another scheduler"] == is_race


def test_a_card_is_overfilled_and_loses_its_holder(plane, rogue):
    rogue.hold("a", "GPU-0")
    with closing(Api(plane.server, plane.authority, plane.token_for())) as muster:
        for name in "xy":
            rogue.api.create(manifests.pod(name, fraction=0.6))
            binding = {"metadata": {"name": name, "annotations": {SHARE_DEVICES: "GPU-0"}}}
            path = rogue.api.path("Pod", name) + "/binding"
            muster.request("POST", path, binding | {"target": {"name": "a"}})
    rogue.api.delete("Pod", "holder", NAMESPACE, gracePeriodSeconds=0)
    assert rogue.findings() == [
        (Breach.CARD, "card GPU-0 of node a is overfilled: its shares are 1.2"),
        (Breach.CARD, "pod default/x shares card GPU-0, which has no holder"),
        (Breach.CARD, "pod default/y shares card GPU-0, which has no holder"),
    ]


def test_a_gang_is_partial_for_too_long_though_it_is_then_completed(rogue, monkeypatch):
    rogue.start("x", "a", size=2, gpus=1)
    assert rogue.findings() == []
    monkeypatch.setattr(checking, "PARTIAL_SECONDS", 0)
    assert [breach for breach, _ in rogue.findings()] == [Breach.GANG]
    rogue.start("x", "a", size=2, gpus=1)
    assert [breach for breach, _ in rogue.findings()] == [Breach.GANG]
    assert rogue.checker.partial_gangs() == {}


HIGH = {"priorityClassName": "rogue"}


@pytest.mark.parametrize(
    ("victim", "record", "claimant", "why"),
    [
        ({}, ("Priority", "new"), HIGH, None),
        ({}, (), HIGH, "no EvictionRecord says why"),
        ({}, ("Priority", "absent"), HIGH, "absent did not start after that"),
        ({}, ("GangBroken",), HIGH, "its gang was not partial"),
        ({}, ("CardLost",), HIGH, "nothing here is a cause for CardLost"),
        ({}, ("Priority", "new"), {}, "its priority is no lower"),
        ({"preemptible": False}, ("Priority", "new"), HIGH, "it is not preemptible"),
        ({"queue": "owed"}, ("FairShare", "new"), {}, "queue owed was within its guarantee"),
    ],
)
def test_an_eviction_needs_a_cause_that_holds(rogue, victim, record, claimant, why):
    rogue.start("other", "b", gpus=4)
    rogue.start("old", "a", gpus=4, **victim)
    rogue.evict("old", *record)
    rogue.start("new", "a", gpus=4, **claimant)
    expected = [(Breach.EVICTION, f"old was evicted, but {why}")] if why else []
    assert rogue.findings() == expected


@pytest.mark.parametrize("other_node", ["idle", "cleared too"])
def test_an_eviction_is_needless_if_there_was_room_without_it(rogue, other_node):
    rogue.start("old", "a", gpus=4)
    if other_node == "cleared too":
        rogue.start("other", "b", gpus=4)
        rogue.evict("other", "Priority", "new")
    rogue.evict("old", "Priority", "new")
    rogue.start("new", "a", gpus=4, **HIGH)
    assert (Breach.EVICTION, "old was evicted, but new had room without it") in rogue.findings()


@pytest.mark.parametrize("taken", [2, 3])
def test_another_schedulers_pods_count_only_for_the_room_that_they_take(rogue, taken):
    rogue.intrude("b", taken)
    rogue.start("old", "a", gpus=4)
    rogue.evict("old", "Priority", "new")
    rogue.start("new", "a", gpus=2, **HIGH)
    needless = (Breach.EVICTION, "old was evicted, but new had room without it")
    assert rogue.findings() == ([needless] if taken == 2 else [])


@pytest.mark.parametrize("nominee", ["new", "other"])
def test_idle_room_does_not_count_if_it_is_held_for_other_work(rogue, nominee):
    waiting = Work(nominee, Form.GANG, "open", 1, 0, {"gpus": 4, **HIGH}).pod("waiting")
    rogue.api.create(waiting)
    rogue.api.patch("Pod", "waiting", {"status": {"nominatedNodeName": "b"}}, "default", "status")
    rogue.start("old", "a", gpus=4)
    rogue.evict("old", "Priority", "new")
    rogue.start("new", "a", gpus=4, **HIGH)
    needless = (Breach.EVICTION, "old was evicted, but new had room without it")
    assert rogue.findings() == ([needless] if nominee == "new" else [])


def test_a_plan_that_another_scheduler_spoils_may_be_made_again(rogue):
    rogue.start("old", "a", gpus=4)
    rogue.start("other", "b", gpus=4)
    rogue.evict("old", "Priority", "new")
    rogue.intrude("a", 1)
    rogue.evict("other", "Priority", "new")
    rogue.start("new", "b", gpus=4, **HIGH)
    assert rogue.findings() == []


@pytest.mark.parametrize("is_held_back", [False, True])
def test_a_claimant_may_have_started_only_while_the_eviction_was_on_its_way(
    rogue, monkeypatch, is_held_back
):
    monkeypatch.setattr(delays, "IN_FLIGHT_SECONDS", 0)
    rogue.start("old", "a", gpus=4)
    with rogue.checker.delays.spell() if is_held_back else nullcontext():
        rogue.start("new", "b", gpus=4, **HIGH)
        rogue.findings()
        rogue.evict("old", "Priority", "new")
        found = rogue.findings()
    late = (Breach.EVICTION, "old was evicted, but new did not start after that")
    assert found == ([] if is_held_back else [late])


def test_a_victim_counts_toward_the_first_start_after_its_record(rogue, monkeypatch):
    monkeypatch.setattr(delays, "IN_FLIGHT_SECONDS", 600)
    rogue.start("full", "b", gpus=4)
    rogue.start("old", "a", gpus=4)

    def room_opens_elsewhere():
        rogue.evict("full", "Priority", "new")
        rogue.start("new", "b", gpus=4, **HIGH)

    rogue.evict("old", "Priority", "new", room_opens_elsewhere)
    rogue.evict("new")
    rogue.start("new", "a", gpus=4, **HIGH)
    assert (Breach.EVICTION, "old was evicted, but new had room without it") in rogue.findings()


def test_binds_before_a_new_holder_of_the_lease_do_not_end_an_outage(rogue):
    died_at = time.time()
    rogue.start("late", "a", gpus=1)
    rogue.findings()
    lease = {"metadata": {"name": "muster", "namespace": NAMESPACE}, "kind": "Lease"}
    lease["apiVersion"] = "coordination.k8s.io/v1"
    rogue.api.create(lease | {"spec": {"holderIdentity": "next"}})
    wait_for(lambda: rogue.checker.takeovers, "the takeover")
    assert rogue.checker.bind_after_takeover(died_at) is None
    rogue.start("first", "a", gpus=1)
    rogue.findings()
    assert rogue.checker.bind_after_takeover(died_at) == rogue.checker.binds[1]
