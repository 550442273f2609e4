"""Dispatch between real clusters, with the chart's rights on the manager and on the workers.

It is one test, so that the workers are started once however the tests are shared out.
"""

import json
from contextlib import ExitStack, contextmanager

import pytest

pytest.register_assert_rewrite("fleet")

from fleet import QUEUE, Fleet, example  # noqa: E402

from muster.controllers.dispatch.jobs import PROBLEM, WORKER  # noqa: E402
from muster.objects import manifests, names  # noqa: E402


@pytest.fixture
def fleet(plane, api):
    with ExitStack() as stack:
        yield Fleet(plane, stack)


def test_a_manager_and_two_workers(fleet, tmp_path):
    bad_secrets_are_named_and_block_no_other_worker(fleet, tmp_path)
    a_job_stays_with_its_cluster_wherever_the_secrets_lead(fleet)
    the_choice_of_a_killed_manager_stands(fleet)
    each_of_a_burst_starts_once_through_kills(fleet)
    a_job_leaves_its_worker_when_either_side_evicts_it(fleet)
    with a_stopped_worker_loses_its_job_and_is_cleared_when_it_resumes(fleet):
        the_end_is_copied_back_and_edits_and_deletion_are_passed_on(fleet, fleet.east)
        another_kind_gets_its_status_too(fleet, fleet.east)
    a_worker_that_starts_a_copy_by_itself_gets_no_more(fleet, fleet.east)
    assert not any(fleet.manager.pods_made.values())
    assert [worker.kubelet.faults for worker in fleet.workers] == [[], []]


def bad_secrets_are_named_and_block_no_other_worker(fleet, tmp_path):
    manager, east, west = fleet.clusters
    fleet.give_access(west, exec={"command": "touch", "args": [str(tmp_path / "ran")]})
    fleet.submit("first")
    fleet.expect(
        lambda: fleet.check("first").split("; ")[:2],
        [
            "Pending: worker east: Secret muster-system/east: not found",
            "worker west: Secret muster-system/west: users[0].user.exec runs a command",
        ],
    )
    assert list(tmp_path.iterdir()) == []
    fleet.give_access(east)
    fleet.expect_running("first", east)

    fleet.give_access(east, token="revoked-token")
    problem = "worker east: Secret muster-system/east: the worker does not accept its credentials"
    fleet.expect(lambda: manager.annotation("first", PROBLEM), problem)
    shown = manager.muster.process.log() + json.dumps(manager.job("first"))
    assert "revoked-token" not in shown
    assert east.token not in shown


def a_job_stays_with_its_cluster_wherever_the_secrets_lead(fleet):
    manager, east, west = fleet.clusters
    fleet.give_access(east, leading_to=west)
    fleet.expect(lambda: "another cluster" in manager.annotation("first", PROBLEM), True)
    fleet.give_access(west, leading_to=east)
    fleet.expect(lambda: manager.annotation("first", WORKER), "west")
    fleet.give_access(east)
    fleet.give_access(west)
    fleet.expect_running("first", east)
    fleet.expect(lambda: manager.annotation("first", PROBLEM), None)
    assert fleet.pods_made("first") == {"east": 2}
    delete_all(fleet)


def a_worker_that_starts_a_copy_by_itself_gets_no_more(fleet, worker):
    """The test plays Kueue."""
    for each in fleet.workers:
        each.set_queue(state="Hold")
    fleet.submit("early")
    fleet.expect(lambda: worker.phase("early"), "Queued")
    worker.api.patch("Job", "early", {"spec": {"suspend": False}})
    fleet.expect(lambda: (worker.job("early"), worker.pods("early")), ({}, []))
    fleet.submit("later")
    fleet.expect(lambda: "unsuspends copies in this namespace" in fleet.check("later"), True)
    assert worker.job("later") == {}


def the_choice_of_a_killed_manager_stands(fleet):
    manager, east, west = fleet.clusters
    east.set_queue(state="Hold")
    fleet.submit("orphan")
    fleet.expect_running("orphan", west)
    rights = "list", "watch", "create"
    with east.allowing_only(*rights), west.allowing_only(*rights):
        fleet.submit("chosen")
        fleet.expect(lambda: "cannot start" in (manager.annotation("chosen", PROBLEM) or ""), True)
        manager.muster.process.kill()
    # Both copies now have room, and a fresh choice would fall on the first by name.
    east.set_queue(state="Open")
    fleet.expect(lambda: [each.phase("chosen") for each in fleet.workers], ["Reserved"] * 2)
    manager.api.delete("Job", "orphan", propagationPolicy="Background")
    manager.start()
    fleet.expect_running("chosen", west)
    fleet.expect(lambda: (east.names(), west.names(), west.pods("orphan")), ([], ["chosen"], []))
    assert fleet.pods_made("chosen") == {"west": 2}
    delete_all(fleet)


def each_of_a_burst_starts_once_through_kills(fleet):
    """Neither worker has room for all."""
    manager, jobs = fleet.manager, [f"burst-{number}" for number in range(6)]
    for batch in (jobs[:3], jobs[3:]):
        for job in batch:
            fleet.submit(job)
        fleet.expect(lambda first=batch[0]: any(each.job(first) for each in fleet.workers), True)
        manager.muster.process.kill()
        manager.start()
    fleet.expect(lambda: [fleet.status(job).get("ready") for job in jobs], [2] * len(jobs))
    for job in jobs:
        assert fleet.pods_made(job) == {manager.annotation(job, WORKER): 2}
    fleet.expect(lambda: sorted(fleet.east.names() + fleet.west.names()), jobs)
    delete_all(fleet)


def a_job_leaves_its_worker_when_either_side_evicts_it(fleet):
    manager, east, west = fleet.clusters
    namesake = west.api.create(manifests.job(manifests.pod("moved"), suspend=True))
    east.set_queue(state="Hold")
    fleet.submit("moved")
    fleet.expect(lambda: "worker west: a namesake is there" in fleet.check("moved"), True)
    east.set_queue(state="Open")
    fleet.expect_running("moved", east)
    assert west.job("moved")["metadata"]["uid"] == namesake["metadata"]["uid"]
    west.api.delete("Job", "moved", propagationPolicy="Background")
    east.set_queue(state="Drain")
    fleet.expect_running("moved", west)

    manager.set_queue(state="Drain")
    fleet.expect(lambda: manager.phase("moved"), "Queued")
    assert (west.pods("moved"), fleet.status("moved").get("active")) == ([], None)
    assert fleet.conditions("moved") == ["Suspended"]
    assert fleet.pods_made("moved") == {"east": 2, "west": 2}
    delete_all(fleet)
    manager.set_queue(state="Open")


@contextmanager
def a_stopped_worker_loses_its_job_and_is_cleared_when_it_resumes(fleet):
    """Its silence takes ten seconds to tell. Meanwhile the other worker must go on as usual."""
    manager, east, west = fleet.clusters
    fleet.submit("stranded")
    fleet.expect_running("stranded", west)
    east.set_queue(state="Open")
    with west.plane.api_server.frozen():
        yield
        problem = f"worker west: no answer from {west.plane.server}: timed out"
        fleet.expect(lambda: manager.annotation("stranded", PROBLEM), problem)
        assert (manager.phase("stranded"), east.job("stranded")) == ("Admitted", {})
        assert manager.muster.metric("muster_dispatch_worker_reachable", worker="west") == 0
        fleet.set_lost_timeout("1s")
        fleet.expect_running("stranded", east)
    fleet.expect(lambda: (west.names(), west.names("JobSet"), west.names("Pod")), ([], [], []))
    east.finish("stranded")
    fleet.expect(lambda: fleet.conditions("stranded"), ["SuccessCriteriaMet", "Complete"])
    assert fleet.pods_made("stranded") == {"east": 2, "west": 2}
    assert fleet.pods_made("succeeds") == {"east": 2}


def the_end_is_copied_back_and_edits_and_deletion_are_passed_on(fleet, worker):
    fleet.submit("succeeds", completionMode="Indexed")
    fleet.submit("fails", backoffLimit=0)
    fleet.submit("cancelled")
    for job in ("succeeds", "fails", "cancelled"):
        fleet.expect_running(job, worker)
    worker.finish("succeeds")
    worker.kubelet.finish(worker.pods("fails")[0], exit_code=1)
    fleet.manager.api.patch("Job", "cancelled", {"spec": {"parallelism": 1}})
    fleet.expect(lambda: len(worker.pods("cancelled")), 1)
    fleet.manager.api.delete("Job", "cancelled", propagationPolicy="Background")
    fleet.expect(lambda: fleet.conditions("succeeds"), ["SuccessCriteriaMet", "Complete"])
    assert fleet.status("succeeds")["completedIndexes"] == "0,1"
    fleet.expect(lambda: fleet.conditions("fails"), ["FailureTarget", "Failed"])
    fleet.expect(lambda: (worker.job("cancelled"), worker.pods("cancelled")), ({}, []))


def another_kind_gets_its_status_too(fleet, worker):
    (jobset,) = example("workloads/jobset.yaml")
    name = jobset["metadata"]["name"]
    jobset["metadata"]["labels"] = {names.QUEUE: QUEUE}
    jobset["spec"] |= {"suspend": True, "managedBy": "muster.sh/dispatch"}
    fleet.manager.api.create(jobset)
    fleet.expect(lambda: worker.phase(name, "JobSet"), "Admitted")
    assert "managedBy" not in worker.job(name, "JobSet")["spec"]
    status = {"conditions": [{"type": "Completed", "status": "True"}]}
    worker.api.patch("JobSet", name, {"status": status}, subresource="status")
    fleet.expect(lambda: fleet.status(name, "JobSet"), status)


def delete_all(fleet):
    __tracebackhide__ = True
    fleet.manager.api.delete_all("Job")
    fleet.expect(lambda: [each.names() + each.names("Pod") for each in fleet.workers], [[], []])
