"""Dispatch between real clusters, with the chart's rights on the manager and on the workers.

It is one test, so that the workers are started once however the tests are shared out. Each step
leaves no job behind.
"""

import json
from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("fleet")

from fleet import QUEUE, Fleet, example  # noqa: E402

from muster.controllers.dispatch.jobs import PROBLEM, WORKER  # noqa: E402
from muster.sandbox import manifests  # noqa: E402


@pytest.fixture
def fleet(plane, api):
    with ExitStack() as stack:
        yield Fleet(plane, stack)


def test_a_manager_and_two_workers(fleet, tmp_path):
    bad_secrets_are_named_and_block_no_other_worker(fleet, tmp_path)
    the_end_is_copied_back_and_deleting_cancels(fleet)
    the_choice_of_a_killed_manager_stands(fleet)
    each_of_a_burst_starts_once_through_kills(fleet)
    a_job_leaves_its_worker_when_either_side_evicts_it(fleet)
    another_kind_gets_its_status_too(fleet)
    a_stopped_worker_loses_its_job_and_is_cleared_when_it_resumes(fleet)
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
    fleet.give_access(east)
    fleet.give_access(west)
    fleet.expect(lambda: manager.annotation("first", PROBLEM), None)
    assert fleet.pods_made("first") == {"east": 2}
    delete_all(fleet)


def the_end_is_copied_back_and_deleting_cancels(fleet):
    manager, east, west = fleet.clusters
    east.api.create(manifests.job(manifests.pod("fails"), suspend=True))
    east.set_queue(state="Hold")
    fleet.submit("succeeds", completionMode="Indexed")
    fleet.submit("fails", backoffLimit=0)
    fleet.submit("cancelled")
    for job in manager.names():
        fleet.expect_running(job, west)
    west.finish("succeeds")
    west.kubelet.finish(west.pods("fails")[0], exit_code=1)
    manager.api.delete("Job", "cancelled", propagationPolicy="Background")
    fleet.expect(lambda: fleet.conditions("succeeds"), ["SuccessCriteriaMet", "Complete"])
    assert fleet.status("succeeds")["completedIndexes"] == "0,1"
    fleet.expect(lambda: fleet.conditions("fails"), ["FailureTarget", "Failed"])
    fleet.expect(lambda: (west.job("cancelled"), west.pods("cancelled")), ({}, []))
    fleet.expect(east.names, ["fails"])
    east.api.delete("Job", "fails", propagationPolicy="Background")
    delete_all(fleet)


def the_choice_of_a_killed_manager_stands(fleet):
    manager, east, west = fleet.clusters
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
    manager, jobs = fleet.manager, [f"burst-{number}" for number in range(10)]
    for batch in (jobs[:5], jobs[5:]):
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
    west.set_queue(state="Hold")
    fleet.submit("moved")
    fleet.expect_running("moved", east)
    west.set_queue(state="Open")
    east.set_queue(state="Drain")
    fleet.expect_running("moved", west)

    manager.set_queue(state="Drain")
    fleet.expect(lambda: manager.phase("moved"), "Queued")
    assert (west.pods("moved"), fleet.status("moved").get("active")) == ([], None)
    assert fleet.conditions("moved") == ["Suspended"]
    assert fleet.pods_made("moved") == {"east": 2, "west": 2}
    delete_all(fleet)
    manager.set_queue(state="Open")


def another_kind_gets_its_status_too(fleet):
    manager, _, west = fleet.clusters
    (jobset,) = example("workloads/jobset.yaml")
    name = jobset["metadata"]["name"]
    jobset["metadata"]["labels"] = {manifests.QUEUE: QUEUE}
    jobset["spec"] |= {"suspend": True, "managedBy": "muster.sh/dispatch"}
    manager.api.create(jobset)
    fleet.expect(lambda: west.phase(name, "JobSet"), "Admitted")
    assert "managedBy" not in west.job(name, "JobSet")["spec"]
    status = {"conditions": [{"type": "Completed", "status": "True"}]}
    west.api.patch("JobSet", name, {"status": status}, subresource="status")
    fleet.expect(lambda: fleet.status(name, "JobSet"), status)
    delete_all(fleet, "JobSet")


def a_stopped_worker_loses_its_job_and_is_cleared_when_it_resumes(fleet):
    manager, east, west = fleet.clusters
    fleet.submit("stranded")
    fleet.expect_running("stranded", west)
    east.set_queue(state="Open")
    with west.plane.api_server.frozen():
        fleet.submit("meanwhile")
        fleet.expect_running("meanwhile", east)
        problem = f"worker west: no answer from {west.plane.server}: timed out"
        fleet.expect(lambda: manager.annotation("stranded", PROBLEM), problem)
        assert (manager.phase("stranded"), east.job("stranded")) == ("Admitted", {})
        assert manager.muster.metric("muster_dispatch_worker_reachable", worker="west") == 0
        fleet.set_lost_timeout("1s")
        fleet.expect_running("stranded", east)
    fleet.expect(lambda: (west.names(), west.pods("stranded")), ([], []))
    east.finish("stranded")
    fleet.expect(lambda: fleet.conditions("stranded"), ["SuccessCriteriaMet", "Complete"])
    assert fleet.pods_made("stranded") == {"east": 2, "west": 2}
    assert fleet.pods_made("meanwhile") == {"east": 2}


def delete_all(fleet, kind="Job"):
    __tracebackhide__ = True
    fleet.manager.api.delete_all(kind)
    fleet.expect(lambda: [each.names(kind) + each.names("Pod") for each in fleet.workers], [[], []])
