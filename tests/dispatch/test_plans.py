import json
import random

import pytest
from world import CLUSTERS, LOST_TIMEOUT, MANAGER, WORKERS, World

from muster.controllers.dispatch.jobs import (
    BOOKING,
    CHECK,
    PROBLEM,
    REASON,
    UNREACHABLE_SINCE,
    WORKER,
)
from muster.controllers.dispatch.plan import GRACE_SECONDS, next_alarm
from muster.controllers.dispatch.words import ANSWER_SECONDS

COMPLETE = {"succeeded": 1, "conditions": [{"type": "Complete", "status": "True"}]}


@pytest.fixture
def world():
    return World()


def test_the_choice_is_stored_before_the_copy_starts_and_then_all_is_quiet(world):
    assert world.dispatch() == ["offer", "offer"]
    world.reserve("b")
    assert [world.plan(worker) for worker in WORKERS] == [[], []]
    assert world.dispatch() == ["choose", "delete", "start", "note"]
    assert (world.worker, world.check, world.copies) == ("b", "Ready", ["b"])
    world.admit("b")
    assert world.dispatch() == [], "no status while it is suspended"
    world.admit(MANAGER)
    assert world.dispatch() == ["status"]
    assert world.status["active"] == 1


@pytest.mark.parametrize("seeds", [range(start, start + 60) for start in (0, 60)])
def test_it_never_runs_twice_whenever_the_manager_dies_and_however_late_its_writes_land(seeds):
    starts = 0
    for seed in seeds:
        world, choose = World(), random.Random(seed)
        seen, under_way = dict(world.objects), []
        for _ in range(400):
            cluster, chance = choose.choice(CLUSTERS), choose.random()
            if chance < 0.25:
                seen[cluster] = world.objects[cluster]
            elif chance < 0.5:
                under_way += [(cluster, write) for write in world.plan(cluster, seen)[:1]]
            elif chance < 0.7 and under_way:
                world.land(*under_way.pop(choose.randrange(len(under_way))))
            elif chance < 0.94:
                before = len(world.with_pods)
                choose.choice([world.reserve, world.admit, world.collect_garbage])(cluster)
                starts += len(world.with_pods) > before
            elif chance < 0.98:
                seen = dict(world.objects)  # A new leader. The last one's writes may still land.
            elif chance < 0.995:
                world.evict(cluster)
            elif cluster != MANAGER:
                world.remove(cluster)
            assert len(world.with_pods) <= 1, seed
            assert world.with_pods <= {world.worker}, seed

        for _ in range(3):
            for cluster in CLUSTERS:
                world.reserve(cluster)
                world.settle()
        assert world.copies == list(world.with_pods) == [world.worker], seed
        assert (world.phase(MANAGER), world.status["active"]) == ("Admitted", 1), seed
    assert starts > len(seeds) / 2


def test_nothing_is_offered_until_the_jobs_other_checks_are_ready(world):
    world.change(MANAGER, annotations={"check.muster.sh/budget": "Pending: asking"})
    assert world.dispatch() == []
    world.change(MANAGER, annotations={"check.muster.sh/budget": "Ready"})
    assert world.dispatch() == ["offer", "offer"]


def test_an_edit_before_the_choice_replaces_the_copies(world):
    world.dispatch()
    world.reserve("a")
    world.change(MANAGER, spec=world.objects[MANAGER]["spec"] | {"parallelism": 5})
    assert world.dispatch() == ["delete", "offer", "delete", "offer"]
    assert world.objects["a"]["spec"]["parallelism"] == 5


def test_what_holds_each_worker_up_is_named_until_it_has_passed(world):
    world.cut_off("a", "Secret x: not found")
    world.dispatch()
    world.change("b", "Queued", {REASON: 'queue "team" not found'})
    world.dispatch()
    assert world.check == 'Pending: worker a: Secret x: not found; worker b: queue "team" not found'
    world.troubles.clear()
    world.change("b", annotations={REASON: None})
    world.dispatch()
    assert world.check == "Pending"


def test_a_worker_on_which_no_muster_runs_is_named_after_a_while(world):
    world.dispatch()
    world.change("a", "Queued")
    assert next_alarm(world.case()) == world.now + ANSWER_SECONDS
    world.now += ANSWER_SECONDS
    world.dispatch()
    assert world.check.startswith("Pending: worker b: nothing there has queued its copy")
    assert next_alarm(world.case()) is None


def test_a_worker_that_refuses_the_copy_blocks_no_other(world):
    world.failures["a"] = "a namesake is there"
    world.dispatch()
    assert world.check == "Pending: worker a: a namesake is there"
    assert world.run_on("b").check == "Ready"


def test_an_offer_is_tried_again_only_when_every_copy_is_paused(world):
    world.dispatch()
    world.change("a", "Paused", {REASON: "rejected"})
    world.dispatch()
    assert world.check == "Pending: worker a: its copy was paused (rejected)"
    world.change("b", "Paused")
    world.dispatch()
    assert world.check.startswith("Retry: worker a: its copy was paused")
    assert world.copies == []


@pytest.mark.parametrize("phase", ["Evicting", "Paused"])
def test_a_job_keeps_its_worker_until_the_pods_of_its_copy_are_gone(world, phase):
    world.run_on("a").change(MANAGER, phase)
    assert world.dispatch() == ["delete"]
    assert (world.worker, world.status["active"]) == ("a", 1)
    world.collect_garbage("a")
    assert world.dispatch() == ["status", "withdraw"]
    assert (world.worker, world.status.get("active")) == (None, None)


@pytest.mark.parametrize(
    ("mishap", "said"),
    [
        (lambda world: world.evict("a"), "was requeued"),
        (lambda world: world.change("a", "Reserved", {CHECK: "Pending"}), "was requeued"),
        (lambda world: world.change("a", "Paused", {REASON: "by hand"}), "was paused (by hand)"),
        (lambda world: world.remove("a"), "was deleted"),
    ],
)
def test_a_copy_that_loses_its_place_sends_the_job_back_to_its_queue(world, mishap, said):
    mishap(world.run_on("a"))
    world.dispatch()
    assert world.check == f"Retry: its copy on worker a {said}"
    world.settle()
    assert (world.phase(MANAGER), world.copies) == ("Queued", [])
    world.run_on("b")


def test_a_job_whose_copy_has_had_its_time_is_not_tried_again(world):
    world.run_on("a").change("a", "Paused")
    booking = json.loads(world.annotation("a", BOOKING)) | {"expired": True}
    world.change("a", annotations={BOOKING: json.dumps(booking)})
    assert world.dispatch() == ["reject", "delete"]
    assert world.check == "Rejected: its copy on worker a reached its time limit"


def test_a_job_whose_worker_was_struck_out_by_hand_is_not_left_admitted(world):
    world.run_on("a").change(MANAGER, annotations={WORKER: None})
    world.settle()
    assert (world.phase(MANAGER), world.copies, world.status.get("active")) == ("Queued", [], None)


def test_deleting_a_job_deletes_its_copy_and_a_successor_gets_its_own(world):
    world.run_on("a").remove(MANAGER)
    world.submit()
    assert world.dispatch() == ["delete", "offer", "note"]
    world.collect_garbage("a")
    assert world.dispatch() == ["offer", "note"]
    world.remove(MANAGER)
    world.dispatch()
    assert world.copies == []


def test_a_finished_job_keeps_its_copy_and_is_never_run_again(world):
    world.run_on("a").change("a", status=COMPLETE)
    world.settle()
    assert (world.status["succeeded"], world.copies) == (1, ["a"])
    world.remove("a")
    assert world.dispatch() == []
    world.cut_off("a")
    world.now += 2 * LOST_TIMEOUT
    assert world.dispatch() == []


def test_a_job_that_ends_just_as_it_is_evicted_keeps_its_result(world):
    world.run_on("a").change("a", status=COMPLETE)
    world.evict(MANAGER)
    assert world.plan("a") == []
    assert world.dispatch() == ["status", "delete"]
    assert world.status["conditions"] == COMPLETE["conditions"]


def test_a_refused_status_is_named_and_does_not_keep_the_job_from_leaving(world):
    world.run_on("a").change("a", status=COMPLETE)
    world.status_refusal = "cannot copy the status: forbidden"
    world.dispatch()
    assert world.annotation(MANAGER, PROBLEM) == world.status_refusal
    world.evict(MANAGER)
    world.settle()
    assert (world.phase(MANAGER), world.annotation(MANAGER, PROBLEM)) == ("Queued", None)


def test_a_worker_that_returns_in_time_keeps_its_job(world):
    world.run_on("a").cut_off("a")
    assert world.dispatch() == ["note"]
    assert world.annotation(MANAGER, PROBLEM) == "worker a: no answer"
    world.now += LOST_TIMEOUT - 1
    assert world.dispatch() == []
    world.troubles.clear()
    assert world.dispatch() == ["note"]
    assert (world.worker, world.annotation(MANAGER, UNREACHABLE_SINCE)) == ("a", None)


def lose(world, worker):
    world.run_on(worker).cut_off(worker)
    world.now += LOST_TIMEOUT
    world.dispatch()
    assert world.check == f"Retry: worker {worker} is lost: no answer"
    world.settle()
    assert (world.phase(MANAGER), world.worker, world.status.get("active")) == (
        "Queued",
        None,
        None,
    )


def test_a_lost_workers_job_runs_elsewhere_and_its_stale_copy_goes_when_it_returns(world):
    lose(world, "a")
    world.run_on("b").troubles.clear()
    world.change("a", status=COMPLETE)
    world.settle()
    assert (world.copies, world.status["active"]) == (["b"], 1)


def test_no_copy_is_chosen_while_a_stale_one_is_seen_to_run(world):
    lose(world, "a")
    world.reserve(MANAGER)
    world.dispatch()
    world.reserve("b")
    world.troubles.clear()
    world.dispatch()
    assert (world.worker, world.check) == (
        None,
        "Pending: worker a: an earlier copy is being stopped",
    )
    world.settle()
    assert world.with_pods == {"b"}


@pytest.mark.parametrize(
    ("restart_after", "lost_after"), [(600, 900), (5000, 5000 + GRACE_SECONDS)]
)
def test_a_new_leader_counts_on_from_the_time_on_the_job_but_tries_the_worker_first(
    world, restart_after, lost_after
):
    began = world.now
    world.run_on("a").cut_off("a")
    world.dispatch()
    world.now = began + restart_after
    world.cut_off("a")
    world.now = began + lost_after - 1
    assert world.dispatch() == []
    world.now = next_alarm(world.case())
    assert world.now == began + lost_after
    assert world.dispatch() == ["retry"]


@pytest.mark.parametrize("stored", ["soon", "2999-01-01T00:00:00Z"])
def test_a_time_on_the_job_that_cannot_be_true_is_replaced(world, stored):
    world.run_on("a").change(MANAGER, annotations={UNREACHABLE_SINCE: stored})
    world.cut_off("a")
    world.dispatch()
    assert world.annotation(MANAGER, UNREACHABLE_SINCE) == "2027-01-15T08:00:00Z"
