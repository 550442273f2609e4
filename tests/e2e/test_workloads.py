"""An owner makes a gang of its pods, with no group written by hand.

Kubernetes' own kinds have their real controllers, and the others the stand-ins of `operators`.
"""

from datetime import UTC, datetime, timedelta
from itertools import groupby

from operators import EXCLUSIVE, TRAINING, reference_to
from scene import BOUND, UNSCHEDULABLE
from workloads import EXAMPLES, documents, example, only, room

from muster.objects import pods as facts
from muster.objects.manifests import pod, queue
from muster.objects.names import (
    GPU,
    MAX_RUNTIME,
    MIN_MEMBER,
    QUEUE,
    RACK,
    SHARE_FRACTION,
    TOPOLOGY_REQUIRED,
)
from muster.sandbox import definitions

INCOMPLETE = "WaitingForMembers"
INVALID = "InvalidRequest"
SUCCEEDED = "Succeeded"

# By file: the GPUs that its minimum needs, and the pods that there are at first.
BUILT_IN = {
    "job": (4, 4),
    "indexed-job": (4, 4),
    "cronjob": (2, 2),
    "deployment": (2, 3),
    "statefulset": (3, 3),
}
# The same for other projects' kinds, with the end of the name of one pod that has a GPU.
RIGID = {
    "jobset": (4, 5, "workers-1-1"),
    "trainjob": (3, 3, "node-0-2"),
    "pytorchjob": (4, 4, "master-0"),
    "tfjob": (3, 4, "worker-1"),
    "xgboostjob": (3, 3, "worker-0"),
    "jaxjob": (3, 3, "worker-2"),
    "paddlejob": (3, 3, "worker-1"),
    "rayjob": (2, 3, "ray-gpu-1"),
    "rayservice": (2, 3, "ray-gpu-0"),
}
ELASTIC = ("pytorchjob-elastic", "raycluster", "leaderworkerset", "workflow")
STAGED = ("mpijob", "sparkapplication", "flinkdeployment")


def owned_pod(owner, name, labels):
    made = pod(name, 1, labels=labels, **only(owner["metadata"]["name"]))
    made["metadata"]["ownerReferences"] = [reference_to(owner)]
    return made


def test_every_example_is_tried():
    assert {path.stem for path in EXAMPLES.iterdir()} == {*BUILT_IN, *RIGID, *ELASTIC, *STAGED}


def test_kubernetes_own_kinds_start_whole_unless_they_say_otherwise(cluster, api):
    for file, (gpus, _) in BUILT_IN.items():
        cluster.add(room(file, gpus - 1), example(file, file))
    yesterday = (datetime.now(UTC) - timedelta(hours=25)).strftime("%FT%TZ")
    api.patch(
        "CronJob", "cronjob", {"status": {"lastScheduleTime": yesterday}}, "default", "status"
    )
    lone = example("deployment", "lone")
    del lone["metadata"]["annotations"][MIN_MEMBER]
    cluster.add(room("lone", 1), lone)
    cluster.add(room("loose", 1), example("job", "loose", annotations={MIN_MEMBER: "1"}))
    cluster.add(room("few", 2), example("job", "few", completions=2))
    ordered = example("statefulset", "ordered", podManagementPolicy="OrderedReady")
    cluster.add(room("ordered", 3), ordered)
    cluster.run_controllers("job", "cronjob", "deployment", "replicaset", "statefulset")

    cluster.expect({file: {UNSCHEDULABLE: pods} for file, (_, pods) in BUILT_IN.items()})
    cluster.expect(lone={BOUND: 1, UNSCHEDULABLE: 2}, loose={BOUND: 1, UNSCHEDULABLE: 3})
    cluster.expect(few={BOUND: 2}, ordered={INVALID: 1})
    assert "podManagementPolicy" in cluster.message("ordered")

    cluster.add([room(file, 1) for file in BUILT_IN])
    whole = {file: {BOUND: pods} for file, (_, pods) in BUILT_IN.items()}
    cluster.expect(whole, deployment={BOUND: 2, UNSCHEDULABLE: 1})

    # Of ten completions, the last two are fewer than the parallelism.
    cluster.finish("job")
    cluster.expect(job={SUCCEEDED: 4, BOUND: 4})
    cluster.finish("job")
    cluster.expect(job={SUCCEEDED: 8, BOUND: 2})
    cluster.finish("job")
    cluster.eventually(lambda: api.get("Job", "job")["status"].get("succeeded"), 10)
    assert cluster.evictions() == {}


def test_nothing_binds_while_one_pod_is_missing_or_does_not_fit(cluster, operators):
    for file, (gpus, _, last) in RIGID.items():
        operators.withheld.add(f"{file}-{last}")
        cluster.add(room(file, gpus - 1))
        operators.submit(*documents(file, file))
    cluster.expect({file: {INCOMPLETE: pods - 1} for file, (_, pods, _) in RIGID.items()})

    operators.withheld.clear()
    cluster.expect({file: {UNSCHEDULABLE: pods} for file, (_, pods, _) in RIGID.items()})

    cluster.add([room(file, 1) for file in RIGID])
    cluster.expect({file: {BOUND: pods} for file, (_, pods, _) in RIGID.items()})
    cluster.expect_restart_to_change_nothing()


def test_what_is_beyond_an_owners_minimum_takes_room_as_it_comes(cluster, operators):
    lowered = example("tfjob", runPolicy={"schedulingPolicy": {"minAvailable": 3}})
    del lowered["spec"]["tfReplicaSpecs"]["PS"]
    lowered["spec"]["tfReplicaSpecs"]["Worker"]["replicas"] = 3
    operators.submit(*map(example, ELASTIC), lowered)
    pools = {"elastic": 1, "ray": 1, "llm": 2, "pipeline": 0, "tf": 2}
    cluster.add([room(name, gpus) for name, gpus in pools.items()])
    sizes = {"elastic": 4, "ray": 4, "llm": 6, "pipeline": 2, "tf": 4}
    cluster.expect({name: {UNSCHEDULABLE: size} for name, size in sizes.items()})

    def grow(**bound):
        __tracebackhide__ = True
        cluster.add([room(name, 1) for name in pools])
        states = {name: {BOUND: n, UNSCHEDULABLE: sizes[name] - n} for name, n in bound.items()}
        cluster.expect(
            {name: {k: n for k, n in each.items() if n} for name, each in states.items()}
        )

    grow(elastic=2, ray=3, llm=3, pipeline=1, tf=3)
    assert len(cluster.nodes_of("llm-0")) in (0, 3)
    assert cluster.nodes_of("ray-head")
    assert cluster.nodes_of("tf-chief")
    assert cluster.nodes_of("elastic-worker-2") == cluster.nodes_of("elastic-worker-3") == []
    grow(elastic=3, ray=4, llm=3, pipeline=2, tf=4)
    grow(elastic=4, llm=3)
    grow(llm=6)


def test_pods_that_are_made_only_once_others_run_are_not_waited_for(cluster, operators):
    in_order = example("jobset", "order", startupPolicy={"startupPolicyOrder": "InOrder"})
    after = example("jobset", "after")
    after["spec"]["replicatedJobs"][1]["dependsOn"] = [
        {"name": "coordinator", "status": "Complete"}
    ]
    submitted = example("rayjob")
    head = submitted["spec"]["rayClusterSpec"]["headGroupSpec"]
    submitted["spec"]["submitterPodTemplate"] = head["template"]
    operators.submit(*map(example, STAGED), in_order, after, submitted)
    operators.submit(example("leaderworkerset", replicas=1, startupPolicy="LeaderReady"))
    operators.submit(example("jobset", "apart", annotations={EXCLUSIVE: RACK}))
    pools = dict(mpi=1, etl=1, stream=1, order=3, after=3, rollout=1, llm=2, apart=4)  # noqa: C408
    cluster.add([room(name, gpus) for name, gpus in pools.items()])
    cluster.expect(after={BOUND: 1})
    cluster.finish("after")

    # Each later stage lacks one GPU, and starts whole or not at all.
    cluster.expect(
        mpi={UNSCHEDULABLE: 2},
        etl={BOUND: 1, UNSCHEDULABLE: 3},
        stream={BOUND: 2, UNSCHEDULABLE: 1},
        order={BOUND: 1, UNSCHEDULABLE: 4},
        after={SUCCEEDED: 1, UNSCHEDULABLE: 4},
        rollout={UNSCHEDULABLE: 3},
        llm={BOUND: 1, UNSCHEDULABLE: 2},
        apart={BOUND: 5},
    )
    cluster.add([room(name, 1) for name in pools])
    cluster.expect(
        mpi={BOUND: 3},
        etl={BOUND: 3, UNSCHEDULABLE: 1},
        stream={BOUND: 3},
        order={BOUND: 5},
        after={SUCCEEDED: 1, BOUND: 4},
        rollout={BOUND: 4},
        llm={BOUND: 3},
    )
    assert cluster.evictions() == {}


def test_pods_take_musters_keys_from_their_owners_and_the_nearest_wins(cluster, operators):
    vision = {QUEUE: "vision"}
    cluster.add(queue("vision"), queue("speech"))
    deep = {"trainjob": 3, "leaderworkerset": 6, "flinkdeployment": 2, "workflow": 2}
    for file, gpus in deep.items():
        cluster.add(room(file, gpus))
        operators.submit(*documents(file, file, labels=vision))
    nearer = example("jaxjob", "nearer", labels=vision)
    template = nearer["spec"]["jaxReplicaSpecs"]["Worker"]["template"]
    template["metadata"] = {"labels": {QUEUE: "speech"}}
    operators.submit(
        nearer,
        example("pytorchjob", "racked", annotations={TOPOLOGY_REQUIRED: RACK}),
        example("workflow", "brief", annotations={MAX_RUNTIME: "2s"}),
        example("jaxjob", "shared", annotations={SHARE_FRACTION: "0.5"}),
    )
    cluster.add(room("nearer", 3), room("brief", 2), room("shared", 3))
    cluster.add([room("racked", 3, {RACK: rack}) for rack in "ab"])

    cluster.expect(racked={UNSCHEDULABLE: 4}, shared={INVALID: 3})
    assert RACK in cluster.message("racked")
    assert SHARE_FRACTION in cluster.message("shared")
    cluster.add(room("racked", 1, {RACK: "b"}))
    cluster.expect(racked={BOUND: 4})
    cluster.expect_usage("vision", GPU, sum(deep.values()))
    cluster.expect_usage("speech", GPU, 3)
    cluster.eventually(cluster.evictions, {("TimeLimit", None): 2})


def test_neighbouring_ranks_of_an_owner_are_on_one_node(cluster, operators):
    # There are more than ten, so that the order of the pods' names is not that of their ranks.
    racked = {"annotations": {TOPOLOGY_REQUIRED: RACK}}
    jax, ray, slices = (example(file, **racked) for file in ("jaxjob", "rayjob", "jobset"))
    llm = example("leaderworkerset", replicas=1, **racked)
    jax["spec"]["jaxReplicaSpecs"]["Worker"]["replicas"] = 12
    ray["spec"]["rayClusterSpec"]["workerGroupSpecs"][0] |= {"replicas": 4, "numOfHosts": 3}
    slices["spec"]["replicatedJobs"][1]["replicas"] = 6
    llm["spec"]["leaderWorkerTemplate"]["size"] = 12
    ranks = {
        "jax": [f"jax-worker-{rank}" for rank in range(12)],
        "rollout": [f"rollout-ray-gpu-{rank}" for rank in range(12)],
        "slices": [f"slices-workers-{rank // 2}-{rank % 2}" for rank in range(12)],
        "llm": ["llm-0", *(f"llm-0-{rank}" for rank in range(1, 12))],
    }
    cluster.add([room(name, 3, {RACK: name}) for name in ranks for _ in range(4)])
    operators.submit(jax, ray, slices, llm)
    cluster.expect(jax={BOUND: 12}, rollout={BOUND: 13}, slices={BOUND: 13}, llm={BOUND: 12})

    for name, in_order in ranks.items():
        nodes = {each["metadata"]["name"]: facts.node_of(each) for each in cluster.pods(name)}
        runs = [len(list(run)) for _, run in groupby(in_order, nodes.get)]
        assert (name, runs) == (name, [3, 3, 3, 3])


def test_a_kind_that_is_added_to_the_settings_makes_gangs(cluster, plane, api, request):
    kind = {"apiVersion": "example.com/v1", "kind": "Rollout"}
    role = {"each": "spec.teams", "replicas": ["size"]}
    row = {**kind, "plural": "rollouts", "roles": [role], "roleLabels": ["example.com/team"]}
    teams = [{"name": "learner", "size": 1}, {"name": "actor", "size": 2}]

    def submit(name):
        owner = api.create({**kind, "metadata": {"name": name}, "spec": {"teams": teams}})
        members = [team["name"] for team in teams for _ in range(team["size"])]
        labels = ({"example.com/team": team} for team in members)
        cluster.add(room(name, 2))
        cluster.add([owned_pod(owner, f"{name}-{n}", each) for n, each in enumerate(labels)])

    cluster.define(definitions.definition(*kind.values()))
    submit("before")
    cluster.expect(before={BOUND: 2, UNSCHEDULABLE: 1})
    cluster.delete("before")

    request.addfinalizer(plane.install_chart)
    plane.install_chart({"config": {"owners": [row]}})
    cluster.until(lambda: "owners changed" in cluster.muster.process.log(), "a new term")
    submit("after")
    cluster.expect(after=UNSCHEDULABLE)
    cluster.add(room("after", 1))
    cluster.expect(after=BOUND)


def test_a_kind_may_appear_and_vanish_while_muster_runs(cluster, api):
    def workers(owner, prefix):
        labels = {TRAINING + "replica-type": "worker"}
        return [owned_pod(owner, f"{prefix}-{index}", labels) for index in range(3)]

    cluster.add(room("jax", 2))
    cluster.start()
    kind = definitions.definition("kubeflow.org/v1", "JAXJob")
    cluster.define(kind)
    # These come before Muster has noticed the kind, and must not be taken for lone pods.
    owner = api.create(example("jaxjob"))
    cluster.add(workers(owner, "jax"))
    cluster.expect(jax=UNSCHEDULABLE)
    cluster.add(room("jax", 1))
    cluster.expect(jax=BOUND)

    # No garbage collector runs here, so the pods outlive their owner.
    definitions.remove(api, kind)
    cluster.add(room("jax", 2), workers(owner, "orphan"))
    cluster.expect(jax=BOUND, orphan={BOUND: 2, UNSCHEDULABLE: 1})
