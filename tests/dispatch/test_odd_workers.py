"""Plans for workers that change their name or cluster, or do not do as they are told."""

import pytest
from world import LOST_TIMEOUT, MANAGER, WORKERS, World

from muster.controllers.dispatch.jobs import CLUSTER, PASSED_OVER, PROBLEM
from muster.controllers.dispatch.plan import BAR_SECONDS, PATIENCE_SECONDS, next_alarm
from muster.controllers.dispatch.words import STOP_SECONDS


@pytest.fixture
def world():
    return World()


def wait_for_alarm(world, seconds):
    assert next_alarm(world.case()) == world.now + seconds
    world.now += seconds - 1
    assert world.dispatch() == []
    world.now += 1


def test_a_secret_that_leads_to_another_cluster_counts_as_out_of_reach(world):
    world.run_on("a").name_workers(a="b")
    assert world.dispatch() == ["note"]
    assert "worker a: its Secret now leads to another cluster" in world.annotation(MANAGER, PROBLEM)
    wait_for_alarm(world, LOST_TIMEOUT)
    world.settle()
    assert (world.phase(MANAGER), world.annotation(MANAGER, CLUSTER)) == ("Queued", None)


def test_an_evicted_job_keeps_its_quota_while_its_secret_leads_elsewhere(world):
    world.run_on("a").name_workers(a="b")
    world.evict(MANAGER)
    world.settle()
    assert world.phase(MANAGER) == "Evicting"


@pytest.mark.parametrize(
    ("workers", "name"),
    [({"new": "a"}, "new"), ({"a": "b", "b": "a"}, "b"), ({"A": "a", "a": "a"}, "a")],
    ids=["renamed", "swapped", "named twice"],
)
def test_a_job_runs_on_under_whichever_name_its_cluster_has(world, workers, name):
    world.run_on("a").name_workers(**workers)
    if "a" not in workers:
        world.cut_off("a", "it is not in dispatch.workers")
    assert world.plan("a") == []
    world.now += LOST_TIMEOUT
    world.settle()
    assert (world.worker, world.phase(MANAGER), world.with_pods) == (name, "Admitted", {"a"})
    assert world.annotation(MANAGER, PROBLEM) is None


def test_a_cluster_with_two_names_gets_one_offer(world):
    world.name_workers(a="a", b="a")
    assert world.dispatch() == ["offer", "note"]
    assert world.check == "Pending: worker b: it is the same cluster as worker a"


def test_a_cluster_that_was_struck_from_the_job_is_stored_again(world):
    world.run_on("a").change(MANAGER, annotations={CLUSTER: None})
    assert world.dispatch() == ["note"]
    assert world.annotation(MANAGER, CLUSTER) == "a"


def test_copies_that_start_unbidden_are_stopped_and_their_workers_named_and_passed_over(world):
    world.dispatch()
    for worker in WORKERS:
        world.reserve(worker)
        world.unsuspend(worker)
    world.settle()
    assert (world.worker, world.copies) == (None, [])
    assert world.check.count("such as Kueue, unsuspended its copy") == 2


@pytest.mark.parametrize("is_chosen", [False, True])
def test_no_copy_starts_until_the_pods_of_an_unbidden_one_are_gone(world, is_chosen):
    world.dispatch()
    world.reserve("b")
    if is_chosen:
        world.land(MANAGER, *world.plan(MANAGER))
    world.change("a", status={"active": 1})
    assert "start" not in world.dispatch()
    world.change("a", status={})
    assert "start" not in world.dispatch()
    assert "worker a: " in (world.annotation(MANAGER, PROBLEM) or world.check)
    world.settle()
    assert (world.copies, world.with_pods) == (["b"], {"b"})
    assert "Kueue" in world.annotation(MANAGER, PASSED_OVER)


def test_a_chosen_copy_that_starts_unbidden_sends_the_job_back(world):
    world.dispatch()
    world.reserve("a")
    world.land(MANAGER, *world.plan(MANAGER))
    world.unsuspend("a")
    world.dispatch()
    assert world.check.startswith("Retry: its copy on worker a was unsuspended by something")


def test_a_worker_that_started_another_jobs_copy_loses_its_offer(world):
    world.dispatch()
    world.reserve("a")
    world.distrusted.add("a")
    world.settle()
    assert (world.worker, world.copies) == (None, ["b"])
    assert "worker a: something other than Muster" in world.check


def refuse_the_start(world):
    world.dispatch()
    world.reserve("a")
    world.refuse("a", "start")
    world.settle()
    wait_for_alarm(world, PATIENCE_SECONDS)
    world.dispatch()
    assert world.check == "Retry: worker a: cannot start the copy: forbidden"


def test_a_worker_that_keeps_refusing_the_start_is_passed_over_for_a_while(world):
    refuse_the_start(world)
    world.failures.clear()
    world.failing_since.clear()
    world.settle()
    world.reserve(MANAGER)
    world.dispatch()
    world.change("b", "Queued")
    assert world.copies == ["b"]
    assert "worker a: passed over until 2027-01-15T08:12:00Z: cannot start" in world.check
    wait_for_alarm(world, BAR_SECONDS)
    world.run_on("a")


def test_a_copy_that_can_be_neither_started_nor_deleted_is_left_behind(world):
    refuse_the_start(world)
    world.settle()
    assert world.worker == "a", "a start may still be under way"
    world.refuse("a", "delete")
    world.settle()
    wait_for_alarm(world, PATIENCE_SECONDS)
    world.settle()
    assert world.run_on("b").with_pods == {"b"}


def test_a_running_copy_that_cannot_be_edited_or_deleted_keeps_its_job(world):
    world.run_on("a").refuse("a", "edit")
    world.now += LOST_TIMEOUT
    assert world.dispatch() == ["note"]
    world.evict(MANAGER)
    world.refuse("a", "delete")
    world.now += LOST_TIMEOUT
    world.settle()
    assert (world.worker, world.phase(MANAGER)) == ("a", "Evicting")


@pytest.mark.parametrize(
    "stored", ["", "[]", '{"a": 1}', '{"a": {"cause": "", "until": "9999-12-31T23:59:59-2300"}}']
)
def test_a_bar_that_makes_no_sense_is_ignored(world, stored):
    world.change(MANAGER, annotations={PASSED_OVER: stored})
    assert world.dispatch() == ["offer", "offer"]


STUCK = "worker a: its copy has been terminating since 2027-01-15T08:00:00Z (finalizers: foreground"


def test_a_copy_that_is_stuck_terminating_is_named_until_it_has_gone(world):
    world.run_on("a").evict(MANAGER)
    world.dispatch()
    wait_for_alarm(world, STOP_SECONDS)
    world.dispatch()
    assert world.annotation(MANAGER, PROBLEM).startswith(STUCK)
    world.settle()
    assert (world.phase(MANAGER), world.annotation(MANAGER, PROBLEM)) == ("Queued", None)


def test_a_stuck_copy_is_named_to_a_job_that_waits_for_its_name(world):
    world.run_on("a").remove(MANAGER)
    world.submit()
    world.dispatch()
    world.now += STOP_SECONDS
    world.dispatch()
    assert STUCK in world.check
