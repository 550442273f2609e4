import json

import pytest
from world import JOB

from muster.config import Pool, parse_settings
from muster.config.values import seconds
from muster.controllers.dispatch import status
from muster.controllers.dispatch.copies import COPY_OF, ORIGIN, Copy, catching_up, manifest
from muster.controllers.dispatch.jobs import ADMISSION, BOOKING, CHECK, Job, dispatched_kinds

OWN_KIND = """
owners:
  - {apiVersion: a.io/v1, kind: Run, plural: runs, suspend: spec.paused,
     managedBy: spec.by=muster.sh/dispatch, finishedIf: [status.done=true, status.error]}
"""
KINDS = {kind.name: kind for kind in dispatched_kinds(parse_settings(OWN_KIND))}
GENERATED = {"batch.kubernetes.io/controller-uid": "uid", "controller-uid": "uid", "job-name": "j"}
NOON, LATER = "2027-01-01T12:00:00Z", "2027-01-01T13:00:00Z"


def stored(spec, **more):
    metadata = {
        "namespace": "team",
        "name": "j",
        "uid": "uid",
        "resourceVersion": "7",
        "labels": {ADMISSION: "Reserved", "muster.sh/queue": "q"},
        "annotations": {
            BOOKING: json.dumps({"uid": "uid", "phase": "Reserved"}),
            CHECK: "Ready",
            "check.muster.sh/x": "Ready",
            "note": "kept",
        },
        "ownerReferences": [{"kind": "CronJob"}],
        "finalizers": ["example.com/keep"],
    }
    return {"metadata": metadata, "spec": spec, **more}


def condition(name):
    return {"type": name, "status": "True"}


def copied(own, theirs):
    job = Job(JOB, stored({}, status=own))
    return status.copied(job, Copy.read(JOB, manifest(job, "o") | {"status": theirs}))


def test_a_job_that_is_too_deep_for_admission_is_not_dispatched():
    def read(levels):
        deep = json.loads("[" * levels + "]" * levels)
        return Job.read(JOB, stored({"managedBy": "muster.sh/dispatch", "a": deep}))

    assert read(124)
    assert read(125) is None


def test_a_job_is_dispatched_by_the_pool_that_booked_it_which_its_copy_does_not_name():
    state = stored({"managedBy": "muster.sh/dispatch"})
    assert Job.read(JOB, state, Pool("a")) is None
    booking = {"uid": "uid", "phase": "Reserved", "pool": "a"}
    state["metadata"]["annotations"][BOOKING] = json.dumps(booking)
    state["metadata"]["labels"]["muster.sh/pool"] = "a"
    assert Job.read(JOB, state) is None
    made = manifest(Job.read(JOB, state, Pool("a")), "origin")
    assert "muster.sh/pool" not in made["metadata"]["labels"]


def test_a_copy_has_what_its_author_wrote_and_nothing_of_the_managers():
    spec = {
        "managedBy": "muster.sh/dispatch",
        "ttlSecondsAfterFinished": 0,
        "selector": {"matchLabels": GENERATED},
        "template": {"metadata": {"labels": GENERATED | {"app": "x"}}},
    }
    job = Job.read(JOB, stored(spec, status={"failed": 1}))
    before = json.dumps(job.state)
    made = manifest(job, "origin")
    assert json.loads(made["metadata"]["annotations"].pop(COPY_OF))["uid"] == "uid"
    assert made == {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "namespace": "team",
            "name": "j",
            "labels": {"muster.sh/queue": "q", ORIGIN: "origin"},
            "annotations": {"note": "kept", CHECK: "Pending"},
        },
        "spec": {"suspend": True, "template": {"metadata": {"labels": {"app": "x"}}}},
    }
    assert json.dumps(job.state) == before


def test_a_selector_that_the_author_chose_is_kept():
    spec = {"manualSelector": True, "selector": {"matchLabels": {"job-name": "mine"}}}
    assert manifest(Job(JOB, stored(spec)), "o")["spec"] == spec | {"suspend": True}


def test_other_kinds_have_their_fields_where_the_table_says():
    spec = {"runPolicy": {"managedBy": "kueue.x-k8s.io/multikueue", "backoffLimit": 3}}
    made = manifest(Job.read(KINDS["PyTorchJob"], stored(spec)), "o")
    assert made["spec"] == {"runPolicy": {"suspend": True, "backoffLimit": 3}}


def test_numbers_follow_an_edit_of_the_job_and_otherwise_are_the_workers_to_change():
    def cluster(replicas, grace=30, **more):
        pod = {"containers": [], "terminationGracePeriodSeconds": grace}
        groups = [{"replicas": replicas, "template": {"spec": pod}}]
        return Job(KINDS["RayCluster"], stored({"workerGroupSpecs": groups, **more}))

    made = manifest(cluster(4), "o")
    made["spec"]["workerGroupSpecs"][0]["replicas"] = 3
    copy = Copy.read(KINDS["RayCluster"], made)
    assert catching_up(cluster(4, grace=5, suspend=False, ttlSecondsAfterFinished=0), copy) == []
    change, mark = catching_up(cluster(1), copy)
    assert change == {"op": "add", "path": "/spec/workerGroupSpecs/0/replicas", "value": 1}
    made["metadata"]["annotations"][COPY_OF] = mark["value"]
    assert catching_up(cluster(1), Copy.read(KINDS["RayCluster"], made)) == []


def passed_on(before, on_worker, after):
    """What an edit of the job's spec does to a copy that its worker has changed."""
    made = manifest(Job(JOB, stored(before)), "o")
    made["spec"] |= on_worker
    *changes, _ = catching_up(Job(JOB, stored(after)), Copy.read(JOB, made))
    return {each["path"].removeprefix("/spec/"): each.get("value", each["op"]) for each in changes}


def test_a_number_that_is_removed_goes_from_the_copy_and_one_that_the_worker_added_stays():
    changes = passed_on({"activeDeadlineSeconds": 60}, {"backoffLimit": 6}, {})
    assert changes == {"activeDeadlineSeconds": "remove"}


@pytest.mark.parametrize(
    ("edit", "changes"),
    [
        ({"activeDeadlineSeconds": 60}, {"activeDeadlineSeconds": 60}),
        ({"parallelism": 3}, {}),
        ({"parallelism": 1}, {"parallelism": 1}),
    ],
)
def test_an_edit_does_not_undo_a_partial_admission_on_the_worker(edit, changes):
    assert passed_on({"parallelism": 4}, {"parallelism": 2}, {"parallelism": 4} | edit) == changes


def test_numbers_stay_with_their_group_when_groups_come_and_go():
    def groups(**sizes):
        return {"groups": [{"groupName": name, "replicas": size} for name, size in sizes.items()]}

    assert passed_on(groups(a=1, b=4), {}, groups(b=3, c=2, d=2)) == {"groups/1/replicas": 3}


def test_a_job_is_left_alone_without_the_manager_field_or_the_booking():
    unbooked = stored({"managedBy": "muster.sh/dispatch"})
    del unbooked["metadata"]["annotations"][BOOKING]
    for state in (unbooked, stored({}), stored({"managedBy": "example.com/other"})):
        assert Job.read(JOB, state) is None


@pytest.mark.parametrize(
    ("label", "booking", "phase"),
    [
        ("Reserved", '{"uid": "uid", "phase": "Queued"}', "Queued"),
        (None, '{"uid": "uid", "phase": "Admitted"}', "Admitted"),
        ("Paused", '{"uid": "uid", "phase": "Admitted"}', "Paused"),
        ("Reserved", '{"uid": "that of its original", "phase": "Reserved"}', None),
        ("Reserved", "[]", None),
        ("Reserved", "{", None),
    ],
)
def test_the_booking_tells_the_phase_and_the_label_can_only_pause(label, booking, phase):
    state = stored({})
    state["metadata"] |= {"labels": label and {ADMISSION: label}, "annotations": {BOOKING: booking}}
    assert Job(JOB, state).phase == phase


def test_what_only_inherits_a_copys_marks_is_no_copy():
    made = manifest(Job(KINDS["RayJob"], stored({})), "o")
    assert Copy.read(KINDS["RayJob"], made)
    assert Copy.read(KINDS["RayCluster"], made) is None
    assert Copy.read(KINDS["RayJob"], {"metadata": made["metadata"] | {"name": "clone"}}) is None
    for mark in ("", "[]", '{"job": "RayJob/j"}'):
        made["metadata"]["annotations"][COPY_OF] = mark
        assert Copy.read(KINDS["RayJob"], made) is None


@pytest.mark.parametrize(
    ("kind", "reported", "is_finished"),
    [
        ("Job", {"conditions": [condition("Failed")]}, True),
        ("Job", {"conditions": [condition("FailureTarget")]}, False),
        ("JobSet", {"conditions": [condition("Completed")]}, True),
        ("PyTorchJob", {"conditions": [{"type": "Succeeded", "status": "False"}, 7]}, False),
        ("RayJob", {"jobDeploymentStatus": "Complete"}, True),
        ("RayJob", {"jobDeploymentStatus": "Running"}, False),
        ("Run", {"done": True}, True),
        ("Run", {"error": "out of memory"}, True),
        ("Run", "nonsense", False),
    ],
)
def test_each_kind_tells_its_end_in_its_own_way(kind, reported, is_finished):
    assert Job(KINDS[kind], stored({}, status=reported)).is_finished == is_finished


def test_a_second_copy_lowers_no_counter_and_moves_no_start():
    own = {"succeeded": 3, "failed": 1, "startTime": LATER}
    assert copied(own, {"active": 2, "succeeded": 4, "startTime": NOON}) == own | {
        "active": 2,
        "succeeded": 4,
    }
    assert copied(own, {"completionTime": NOON})["completionTime"] == LATER


def test_a_jobs_failure_is_foretold_only_once_it_has_come():
    doomed = [condition("FailureTarget")]
    assert copied({}, {"failed": 7, "conditions": doomed}) == {"failed": 7}
    failed = {"failed": 7, "conditions": [*doomed, condition("Failed")]}
    assert copied({}, failed) == failed


def test_at_rest_a_job_keeps_its_counts_and_another_kind_has_no_status():
    running = {"active": 2, "ready": 1, "succeeded": 1}
    rested = status.at_rest(Job(JOB, stored({"suspend": True}, status=running)), NOON)
    assert status.at_rest(Job(JOB, stored({"suspend": True}, status=rested)), LATER) == rested
    assert [each["type"] for each in rested.pop("conditions")] == ["Suspended"]
    assert rested == {"succeeded": 1}
    assert status.at_rest(Job(KINDS["JobSet"], stored({}, status=running)), NOON) == {}


def test_a_timeout_counts_every_unit():
    assert seconds("1d1h1m1s500ms") == 90061.5
