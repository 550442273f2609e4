"""An evicted workload is suspended whole, waits with no pods, and is resumed in its turn."""

from scene import BOUND, UNSCHEDULABLE
from workloads import documents, example, only, room

from muster.objects import pods as facts
from muster.objects.manifests import pod
from muster.objects.names import GROUP, MIN_MEMBER

MARK = "muster.sh/suspended"
NO_PODS = {}


def told(cluster, reason):
    """The objects that have an Event of Muster's with this reason."""
    events = (
        each for each in cluster.events(reason) if each["reportingComponent"] != "job-controller"
    )
    return {"{kind}/{name}".format(**each["involvedObject"]) for each in events}


def is_suspended(owner):
    """Whether it is, and whether by Muster."""
    spec = owner["spec"]
    return bool(spec.get("runPolicy", spec).get("suspend")), MARK in facts.annotations(owner)


def test_a_job_without_retries_survives_preemption_and_a_restart_of_muster(cluster, api, high):
    cluster.run_controllers("job")
    cluster.add(room("indexed", 4), example("indexed-job"))
    cluster.add(room("paused", 4), example("job", "paused", suspend=True))
    cluster.expect(indexed={BOUND: 4})

    cluster.add(pod("urgent", 1, **only("indexed"), **high))
    cluster.expect(urgent=BOUND, indexed=NO_PODS)
    assert is_suspended(api.get("Job", "indexed")) == (True, True)
    assert cluster.evictions() == {("Priority", "urgent"): 4}
    cluster.eventually(lambda: told(cluster, "Suspended"), {"Job/indexed"})
    cluster.eventually(lambda: "Job/indexed" in told(cluster, "FailedScheduling"), True)

    # The Job is the older, so the room is its before the newcomer's.
    cluster.restart()
    cluster.add(pod("newcomer", 4, **only("indexed")))
    cluster.expect(newcomer=UNSCHEDULABLE, indexed=NO_PODS)
    cluster.finish("urgent")
    cluster.expect(indexed={BOUND: 4}, newcomer=UNSCHEDULABLE)
    cluster.eventually(lambda: is_suspended(api.get("Job", "indexed")), (False, False))
    cluster.eventually(lambda: told(cluster, "Resumed"), {"Job/indexed"})

    cluster.finish("indexed")
    cluster.expect(newcomer=BOUND)
    cluster.eventually(lambda: api.get("Job", "indexed")["status"].get("succeeded"), 4)
    assert not api.get("Job", "indexed")["status"].get("failed")
    assert is_suspended(api.get("Job", "paused")) == (True, False)


def test_the_top_owner_is_suspended_and_resumed_where_its_kind_allows(cluster, operators, high):
    # By file: its kind, its GPUs and its pods.
    suspended = {
        "pytorchjob": ("PyTorchJob", 4, 4),
        "mpijob": ("MPIJob", 2, 3),
        "jobset": ("JobSet", 4, 5),
        "trainjob": ("TrainJob", 3, 3),
        "raycluster": ("RayCluster", 3, 4),
        "rayjob": ("RayJob", 2, 3),
    }
    left = {"lasting": ("RayJob", 2, 3), "grouped": ("JAXJob", 3, 3)}
    everything = suspended | left
    for file in suspended:
        operators.submit(*documents(file, file))
    # KubeRay would fail this one for good if it were suspended.
    operators.submit(example("rayjob", "lasting", shutdownAfterJobFinishes=False))
    grouped = example("jaxjob", "grouped")
    by_hand = {"labels": {GROUP: "grouped"}, "annotations": {MIN_MEMBER: "3"}}
    grouped["spec"]["jaxReplicaSpecs"]["Worker"]["template"]["metadata"] = by_hand
    operators.submit(grouped)
    cluster.add([room(name, gpus) for name, (_, gpus, _) in everything.items()])
    running = {name: {BOUND: pods} for name, (_, _, pods) in everything.items()}
    cluster.expect(running)

    def states():
        return {
            name: is_suspended(cluster.api.get(kind, name))
            for name, (kind, *_) in everything.items()
        }

    cluster.add(
        [
            pod(f"urgent-{name}", gpus, **only(name), **high)
            for name, (_, gpus, _) in everything.items()
        ]
    )
    waiting = {name: {UNSCHEDULABLE: pods} for name, (_, _, pods) in left.items()}
    cluster.expect(dict.fromkeys(suspended, NO_PODS) | waiting, urgent=BOUND)
    assert states() == {name: (name in suspended,) * 2 for name in everything}
    titles = {f"{kind}/{name}" for name, (kind, *_) in suspended.items()}
    cluster.eventually(lambda: told(cluster, "Suspended"), titles)

    cluster.expect_restart_to_change_nothing()
    cluster.finish("urgent")
    cluster.expect(running)
    cluster.eventually(states, dict.fromkeys(everything, (False, False)))
    cluster.eventually(lambda: told(cluster, "Resumed"), titles)
