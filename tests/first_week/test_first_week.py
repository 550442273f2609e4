"""A week with Muster, from its install to its uninstall, on one cluster of two racks and 64 GPUs.

Each step leaves the cluster as the next expects it. Outcomes are asserted, and speeds are printed.
"""

import csv
import io
import json
import re
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import yaml
from onlooker import Onlooker
from sizes import size, timed
from trial import SAVES_ITS_WORK, Trial

from muster.objects import pods as facts
from muster.objects.manifests import container, job, pod, queue
from muster.objects.names import GPU, HOSTNAME, MAX_RUNTIME, QUEUE, RACK, TOPOLOGY_REQUIRED
from muster.sandbox import SandboxError
from muster.sandbox.control_plane import CHART, NAMESPACE, ControlPlane
from muster.sandbox.kubelet import Kubelet

ROOT = Path(__file__).parents[2]
SWEEP = size(40, 2000)
GRACE, USUAL_GRACE = 2, 30
THEIRS = {"schedulerName": "default-scheduler", "labels": {"theirs": "true"}}
SUBMIT = "submit --image example.com/train"


def tree(vision=24, language=24):
    return [
        queue("research", guarantee=48, shareBetween="Users"),
        queue("vision", parent="research", guarantee=vision, namespaces=["vision"]),
        queue("language", parent="research", guarantee=language, limit=32, namespaces=["language"]),
        queue("serving", guarantee=16, namespaces=["serving"]),
    ]


def work(name, gpus, team, **fields):
    return pod(name, gpus, queue=team, namespace=team, **fields)


def saving(seconds):
    return {"labels": {SAVES_ITS_WORK: "true"}, "terminationGracePeriodSeconds": seconds}


def example(file):
    return yaml.safe_load((ROOT / "examples" / "workloads" / file).read_text())


def instant(stamp):
    return datetime.fromisoformat(stamp).timestamp()


def bound_at(item):
    return instant(facts.condition(item, "PodScheduled")["lastTransitionTime"])


def titles(rows):
    return [each["name"] for each in rows]


def team_and_user(item):
    """By who was seen to submit it, and not by any label."""
    team, name = item["metadata"]["namespace"], item["metadata"]["name"]
    bobs = ("notebook", "teammate", "early", "long", "short", "overrun")
    users = {
        "vision": "bob" if name.startswith(bobs) else "ada",
        "language": "lin",
        "serving": "sam",
    }
    return team, f"system_serviceaccount_{team}_{users[team]}" if team in users else "admin"


def install_beside_another_scheduler(week):
    week.operator.apply(pod("before", 3, **THEIRS))
    week.running("before")
    (untouched,) = week.pods("before")

    webhook = {"url": f"https://127.0.0.1:{week.webhook_port}", "failurePolicy": "Fail"}
    config = {"topology": {"levels": [RACK]}, "gangs": {"holdAfter": "1s"}}
    with timed("from the install to a first job", 300):
        week.plane.helm(
            *("install", "muster", CHART, "-n", NAMESPACE, "--create-namespace", "--values", "-"),
            stdin=json.dumps({"webhook": webhook, "config": config}),
        )
        week.start_replicas()
        week.until(lambda: week.operator.ask(f"{SUBMIT} --gpus 8 --name first"), "the first job")
        assert week.running("first") != week.nodes_of("before")
    assert week.operator.ask("nodes")["gpus"]["used"] == 3 + 8

    week.stop_replicas()
    week.operator.apply(pod("meanwhile", cpu=1, **THEIRS))
    week.running("meanwhile")
    week.start_replicas()
    assert week.pods("before") == [untouched]
    week.finish(untouched, *week.pods("first"))


def make_the_queues_with_three_mistakes(week):
    operator = week.operator
    mistakes = [
        queue("speech", parent="reserch"),
        *(queue("hen", parent="egg"), queue("egg", parent="hen")),
        queue("robots", parent="research", guarantee=8),
    ]
    operator.apply(*tree(), *mistakes)
    named = ('did you mean "research"?', "cycle, egg -> hen -> egg", "guaranteed 56 nvidia.com/gpu")
    week.until(lambda: all(words in operator.muster("queues") for words in named), "each mistake")

    week.sam.muster(f"{SUBMIT} --queue serving --gpus 8 --nodes 3 --name borrower")
    week.running("borrower", 3)
    week.sam.muster(f"{SUBMIT} --queue serving --gpus 8 --nodes 6 --name backlog")
    week.waiting("backlog", 6)
    head, *rows = map(str.split, operator.muster("queues").splitlines())
    shown = dict(zip(head, next(row for row in rows if row[0] == "serving"), strict=False))
    figures = [shown[each] for each in ("GUARANTEE", "USED", "BORROWED", "BACKLOG")]
    assert figures == ["16", "24", "8", "48"]

    week.sam.muster("cancel backlog borrower")
    operator.kubectl("delete -f -", *mistakes)


def run_a_script_and_try_another_teams_queue(week):
    ada = week.ada
    with pytest.raises(SandboxError, match="forbidden"):
        ada.kubectl("get nodes")
    told = ada.muster(f"{SUBMIT} --queue vision --name script -- python train.py")
    week.running("script")
    assert "muster explain job/script" in told
    assert ada.ask("explain job/script")["state"] == "Running"
    assert titles(ada.ask("jobs")["jobs"]) == ["script"]
    # As the manual tells someone who has a client certificate.
    week.operator.kubectl("-n vision create serviceaccount viewer")
    week.operator.kubectl(
        "-n vision create rolebinding viewer --clusterrole view --serviceaccount vision:viewer"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MUSTER_TOKEN", ada.kubectl("create token viewer"))
        assert titles(ada.ask("jobs")["jobs"]) == ["script"]
    # No kubelet serves logs here, so this is as far as they can be followed.
    assert ada.kubectl("auth can-i get pods --subresource log") == "yes\n"
    assert ada.muster("cancel script") == "Cancelled Job/script\n"

    refusal = "queue serving does not admit namespace vision"
    assert refusal in ada.muster(f"{SUBMIT} --queue serving", status=2)
    ada.apply(pod("intruder", 1, queue="serving", namespace="vision"))
    assert week.waiting("intruder") == {"QueueForbidden"}
    assert refusal in ada.muster("explain intruder")
    ada.muster("cancel pod/intruder")


def run_pytorch_in_one_rack_and_then_ray(week):
    ada, operators = week.ada, week.operators
    week.sam.apply(
        *(work(name, 1, "serving", nodeSelector={HOSTNAME: name}) for name in ("a0", "b0"))
    )
    assert (week.running("a0"), week.running("b0")) == (["a0"], ["b0"])
    torch = example("pytorchjob.yaml")
    torch["metadata"] |= {"labels": {QUEUE: "vision"}, "annotations": {TOPOLOGY_REQUIRED: RACK}}
    for role in torch["spec"]["pytorchReplicaSpecs"].values():
        role["template"]["spec"]["containers"][0]["resources"]["limits"][GPU] = 8
    ada.apply(torch)
    operators.adopt(torch)
    # Six nodes are free, and no four of them share a rack.
    week.until(lambda: (ada.ask("explain pytorchjob/torch") or {}).get("outlook"), "an answer")
    assert week.nodes_of("torch") == []
    week.finish(*week.pods("b0"))
    assert week.running("torch", 4) == ["b0", "b1", "b2", "b3"]
    week.finish(*week.pods("torch-worker-0"))

    ray = example("raycluster.yaml")
    for part in (ray["spec"]["headGroupSpec"], *ray["spec"]["workerGroupSpecs"]):
        part["template"]["metadata"] = {"labels": {QUEUE: "vision"}}
    operators.withheld = {"ray-gpu-1", "ray-gpu-2"}
    ada.apply(ray)
    operators.adopt(ray)
    assert week.waiting("ray", 2) == {"WaitingForMembers"}
    operators.withheld = set()
    week.running("ray", 4)

    assert len(week.nodes_of("torch")) == 3
    assert ada.ask("explain pytorchjob/torch")["state"] == "Running"
    assert week.api.list("PodGroup") == []
    week.actors.clear()
    ada.muster("cancel pytorchjob/torch raycluster/ray")
    week.finish(*week.pods("a0"))


def tell_three_hopeless_jobs_apart(week):
    lin = week.lin
    hopeless = [
        work("nine", 9, "language"),
        work("typo", 1, "language", nodeSelector={"example.com/rakc": "a"}),
        *yaml.safe_load_all(
            lin.muster(f"{SUBMIT} --queue language --gpus 8 --nodes 5 --name over --dry-run")
        ),
    ]
    causes = {
        "nine": ("Unschedulable", "no node is large enough"),
        "typo": ("Unschedulable", "example.com/rakc"),
        "over": ("OverLimit", "a limit of 32"),
    }

    def check(answers):
        assert {each["name"] for each in answers} == causes.keys()
        for each in answers:
            reason, words = causes[each["name"]]
            assert (each["reason"], each["outlook"]) == (reason, "never")
            assert [it for _, it in causes.values() if it in each["message"]] == [words]

    with timed("three answers from a dry run", 10):
        check(lin.ask("what-if -f -", *hopeless)["wait"])
    assert week.api.list("Job", "language") == []
    with timed("three answers after submitting", 10):
        lin.apply(*hopeless)
        reasons = week.until(lambda: week.waiting("over", 5) - {"WaitingForMembers"}, "all")
        check([lin.ask(f"explain {name}") for name in causes])
    # Autoscalers buy nodes for `Unschedulable` alone.
    assert reasons == {"OverLimit"}

    told = lin.muster(f"{SUBMIT} --queue language --gpus 9 --name warned")
    assert "warning: it cannot start until something is changed: no node is large" in told
    assert "warning" not in lin.muster(f"{SUBMIT} --queue language --gpus 8 --name sound")
    week.running("sound")
    lin.muster("cancel pod/nine pod/typo over warned sound")


def start_sixteen_notebooks_on_half_cards(week):
    half = {"fraction": 0.5, "containers": [container()], "labels": {"app": "notebook"}}
    week.bob.apply(*(work(f"notebook-{index}", 0, "vision", **half) for index in range(16)))
    week.running("notebook", 16)
    cards = [card for each in week.pods("notebook") for card in facts.shared_cards(each)]
    assert sorted(map(cards.count, set(cards))) == [2] * 8
    assert week.bob.ask("nodes")["gpus"]["used"] == 8
    assert "a share is not enforced" in (ROOT / "docs" / "gpus.md").read_text()
    week.bob.muster("cancel --kind pod -l app=notebook")


def let_a_teammate_pass_a_sweep(week):
    leader = week.replicas[week.leader()]

    def writes():
        pattern = r'muster_api_requests_total{.*purpose="(.*?)".*} (.*)'
        made = Counter()
        for purpose, count in re.findall(pattern, leader.get("/metrics")[1]):
            made[purpose] += round(float(count))
        return made

    before, began = writes(), time.monotonic()
    sweep = [job(work(f"sweep-{n}", 2, "vision", **saving(GRACE))) for n in range(SWEEP)]
    for each in sweep:
        each["metadata"]["labels"] = {"sweep": "lr"}
    week.ada.kubectl("create -f -", *sweep)
    week.running("sweep", 32)
    week.waiting("sweep", SWEEP - 32)
    (vision,) = week.ada.ask("queues vision")["queues"]
    assert (vision["gpus"]["used"], vision["gpus"]["borrowed"]) == (64, 40)

    week.bob.muster(f"{SUBMIT} --queue vision --gpus 2 --name teammate")
    week.waiting("teammate")
    assert week.bob.ask("explain teammate")["position"] == 1
    week.finish(next(filter(facts.node_of, week.pods("sweep"))))
    week.running("teammate")
    assert len(week.nodes_of("sweep")) == 31
    made, seconds = writes() - before, time.monotonic() - began
    print(f"{made} for {SWEEP} jobs in {seconds:.0f} s")
    # A pod gets a bind or a reason, and a reason at most one Event.
    assert SWEEP < made["bind"] + made["pod-status"] <= SWEEP + 10
    assert made.pop("event") <= made["pod-status"]
    # Two queues change, and each tells a second's changes as one. The ration alone allows far more.
    assert made.pop("queue-status") <= 2 * seconds + 10
    counted_or_not_for_jobs = ("bind", "pod-status", "lease", "review", "usage")
    assert sum(made[each] for each in made.keys() - counted_or_not_for_jobs) <= 10


def take_servings_guarantee_back(week):
    week.sam.muster(f"{SUBMIT} --queue serving --gpus 8 --nodes 2 --name chat")
    nodes = week.running("chat", 2)
    victims = week.onlooker.evicted()
    assert len({each.job for each in victims}) == len(victims) == 16 // 2
    assert sorted({facts.node_of(each.pod) for each in victims}) == nodes
    starts = [each.bound for each in week.onlooker.stories() if each.job == "chat"]
    assert max(each.ended for each in victims) <= min(starts)
    swept = [each for each in victims if each.job != "teammate"]
    assert {each.grace for each in swept} == {GRACE}
    week.expected_victims = len(victims)

    assert week.ada.muster("cancel -l sweep=lr").endswith(f"{SWEEP:,} in all\n")
    week.bob.muster("cancel teammate")
    week.sam.muster("cancel chat")
    week.emptied()
    # By the next day, the job is gone, and so is the process that evicted it.
    week.roll_out()
    (eviction,) = week.ada.ask(f"explain job/{swept[0].job}")["evictions"]
    assert (eviction["cause"], eviction["by"]["queue"]) == ("Guarantee", "serving")


def start_a_whole_rack_amid_small_jobs(week):
    ada, bob = week.ada, week.bob
    bob.apply(*(work(f"early-{n}", 5, "vision", max_runtime="1h") for n in range(8)))
    week.running("early", 8)
    ada.muster(f"{SUBMIT} --queue vision --gpus 8 --nodes 4 --topology {RACK} --name large")
    week.waiting("large", 4)
    held = week.until(lambda: ada.ask("explain large")["nodes"], "room to be held")
    assert len(held) == 4
    estimate = instant(ada.ask("explain large")["estimatedStart"])
    in_the_way = [each for each in week.pods("early") if facts.node_of(each) in held]
    last = max(map(bound_at, in_the_way))
    assert estimate == pytest.approx(last + 3600 + USUAL_GRACE, abs=5)

    # The other rack has room for four of these.
    bob.apply(*(work(f"long-{n}", 3, "vision", max_runtime="2h") for n in range(6)))
    assert set(week.running("long", 4)).isdisjoint(held)
    bob.apply(work("short", 3, "vision", max_runtime="10m"))
    assert week.running("short")[0] in held
    bob.muster(f"{SUBMIT} --queue vision --gpus 3 --time 2s --name overrun")

    def stopped():
        return [it for it in week.onlooker.evicted() if it.job == "overrun" and it.ended]

    (overrun,) = week.until(stopped, "the overrunning job to be stopped")
    assert facts.node_of(overrun.pod) in held
    bob.kubectl("wait job/overrun --for condition=Failed --timeout 60s")
    week.expected_victims += 1

    def events():
        reasons = [it["reason"] for it in json.loads(bob.kubectl("events -o json"))["items"]]
        return [it for it in reasons if it.startswith("TimeLimit")][:2]

    week.until(
        lambda: events() == ["TimeLimitNear", "TimeLimitExceeded"], "a warning, then the end"
    )
    week.finish(*week.pods("short"))

    # Nobody waits an hour: the limits in the way are cut to seconds, and Muster does the rest.
    # Those pods cannot exit until the new estimate has been read.
    names = [each["metadata"]["name"] for each in in_the_way]
    for name in names:
        week.kubelet.freeze(name, "vision")
    limit = round(time.time() - last) + 3
    bob.kubectl(f"annotate --overwrite pod {' '.join(names)} {MAX_RUNTIME}={limit}s")

    def sooner():
        stamp = ada.ask("explain large")["estimatedStart"]
        return stamp and instant(stamp) < last + 3600 and instant(stamp)

    estimate = week.until(sooner, "an estimate by the new limits")
    for name in names:
        week.kubelet.thaw(name, "vision")
    assert week.running("large", 4) == sorted(held)
    # They exit at once, so the start comes early by their grace period.
    assert last + limit - 1 <= instant(ada.ask("explain large")["started"]) <= estimate
    week.expected_victims += len(in_the_way)
    assert len(week.nodes_of("long")) == 4
    ada.muster("cancel --kind pod -l muster.sh/queue=vision,!job-name")
    ada.muster("cancel large overrun")


def outlast_broken_machines_and_book_maintenance(week):
    operator, lin = week.operator, week.lin
    gang = f"--queue vision --gpus 8 --nodes 3 --topology {RACK} --retries 1 --name gang"
    week.ada.muster(f"{SUBMIT} {gang}")
    drained, broken, kept = week.running("gang", 3)
    members = {facts.node_of(each): each for each in week.pods("gang")}
    own, other = drained[0], "b" if drained[0] == "a" else "a"
    operator.kubectl(f"drain {drained} --delete-emptydir-data --force --pod-selector job-name=gang")
    (spare,) = set(week.running("gang", 3)) - {broken, kept}
    assert (spare[0], spare != drained) == (own, True)
    operator.kubectl(f"uncordon {drained}")

    # The device plugin withdraws a card, and the member that had it crashes.
    failure = json.dumps({"status": {"allocatable": {GPU: "7"}}})
    operator.kubectl(f"patch node {broken} --subresource status --patch '{failure}'")
    week.until(lambda: operator.ask("nodes")["gpus"]["capacity"] == 63, "the card to be missed")
    week.kubelet.finish(members[broken]["metadata"]["name"], "vision", exit_code=1)
    assert week.running("gang", 3) == sorted([drained, kept, spare])
    assert members[kept] in week.pods("gang")

    blocked, *free = (f"{other}{index}" for index in range(4))
    lin.apply(work("stuck", 8, "language", nodeSelector={HOSTNAME: blocked}))
    week.running("stuck")
    week.kubelet.freeze("stuck", "language")
    lin.muster("cancel pod/stuck")
    week.sam.apply(*(work(f"steady-{n}", 8, "serving") for n in range(2)))
    lin.apply(work("steady-2", 8, "language"))
    assert week.running("steady", 3) == free
    lin.apply(work("whole", 8, "language"), work("partial", 7, "language"))
    assert (week.running("partial"), week.waiting("whole")) == ([broken], {"Unschedulable"})
    lin.muster("cancel pod/whole pod/partial")

    start = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
    window = {"start": start, "duration": "4h"}
    friday = {
        "apiVersion": "muster.sh/v1alpha1",
        "kind": "Reservation",
        "metadata": {"name": "friday"},
    }
    operator.apply(friday | {"spec": window})
    operator.kubectl("wait reservation/friday --for condition=Ready --timeout 60s")
    # Language is within its guarantee, and Serving would be borrowing.
    lin.muster(f"{SUBMIT} --queue language --time 2h --name late-owed")
    week.sam.muster(f"{SUBMIT} --queue serving --time 2h --name late-borrowed")
    lin.muster(f"{SUBMIT} --queue language --time 10m --name timely")
    assert (week.running("timely"), week.waiting("late", 2)) == ([broken], {"Unschedulable"})
    assert "reservation friday" in lin.muster("explain late-owed")

    week.kubelet.thaw("stuck", "language")
    lin.muster("cancel late-owed timely pod/steady-2")
    week.sam.muster("cancel late-borrowed pod/steady-0 pod/steady-1")
    week.ada.muster("cancel gang")
    operator.kubectl("delete reservation friday")
    week.api.patch("Node", broken, {"status": {"allocatable": {GPU: "8"}}}, subresource="status")


def move_a_guarantee_through_a_crash_and_an_upgrade(week):
    operator, lin = week.operator, week.lin
    week.ada.apply(*(job(work(f"full-v{n}", 8, "vision", **saving(600))) for n in range(3)))
    lin.apply(*(job(work(f"full-l{n}", 8, "language")) for n in range(3)))
    week.sam.apply(*(job(work(f"full-s{gpus}", gpus, "serving")) for gpus in (8, 6)))
    week.running("full", 8)
    line = ["zeta", "eta", "alpha"]
    for name in line:
        time.sleep(1 - time.time() % 1)  # Kubernetes keeps whole seconds of a pod's age
        lin.muster(f"{SUBMIT} --queue language --gpus 8 --name {name}")
        week.waiting(name)
    # A crash can cost the last half minute of usage, which is much of so short a week. So this
    # stores it, and the export says little of crashes: tests/usage has those.
    week.roll_out()

    preview = operator.ask("what-if -f -", *tree(vision=16, language=32))
    (start,), (evict,) = preview["start"], preview["evict"]
    assert (start["name"], evict["queue"]) == ("zeta", "vision")
    week.expected_victims += 1
    operator.apply(*tree(vision=16, language=32))

    def leaving():
        return [it for it in week.onlooker.evicted() if it.told_to_stop and not it.ended]

    (victim,) = week.until(leaving, "an eviction")
    assert victim.job == evict["name"]

    def check_nothing_is_lost():
        waiting = week.until(lambda: lin.ask("jobs --waiting"), "the new leader")["jobs"]
        assert [it["name"] for it in waiting if it["name"] != "zeta"] == line[1:]
        assert lin.ask("explain zeta")["reason"] == "WaitingForRoom"
        assert leaving() == [victim]

    with timed("from the leader's death to a new pod's start", 30):
        week.kill_leader()
        week.start_replicas()
        lin.apply(work("probe", 0, "language", cpu=1))
        week.running("probe")
    week.finish(*week.pods("probe"))
    check_nothing_is_lost()
    upgrade = ("upgrade", "muster", CHART, "--reset-then-reuse-values", "--set", "image.tag=next")
    for change in (upgrade, ("rollback", "muster")):
        week.plane.helm(*change, "-n", NAMESPACE)
        week.roll_out()
        check_nothing_is_lost()

    week.finish(victim.pod)
    assert week.running("zeta") == start["nodes"]
    assert week.nodes_of("eta") == week.nodes_of("alpha") == []


def export_the_usage(week):
    operator, onlooker = week.operator, week.onlooker
    least = onlooker.gpu_hours(time.time(), team_and_user)
    rows = csv.DictReader(io.StringIO(operator.muster("usage --by queue,user -o csv")))
    most = onlooker.gpu_hours(time.time(), team_and_user)
    hours = {(row["queue"], row["user"]): float(row["total_gpu_hours"]) for row in rows}
    assert hours.keys() == most.keys()
    # Pods run on while the question is answered. Errors in opposite directions do not cancel.
    error = sum(max(least[key] - hours[key], hours[key] - most[key], 0) for key in hours)
    assert error <= least.total() / 100, (hours, most)


def uninstall(week):
    operator, onlooker, api = week.operator, week.onlooker, week.api
    week.sam.apply(work("sharer", 0, "serving", fraction=0.5))
    week.running("sharer")
    theirs = {"schedulerName": "default-scheduler"}
    queued = job(pod("queued", 8, namespace="language", **theirs))
    queued["metadata"]["labels"] = {QUEUE: "language"}
    week.lin.apply(queued, work("gated", 1, "language", **theirs))
    assert week.waiting("gated") == {"SchedulingGated"}
    running = {it["metadata"]["uid"] for it in api.list("Pod") if facts.takes_room(it)}

    victim = onlooker.evicted()[-1].job
    freed = {"queued", "gated", victim}
    assert set(titles(operator.ask("prepare-uninstall --dry-run")["freed"])) == freed
    with week.obeying_the_deployment():
        report = operator.ask("prepare-uninstall")
    assert set(titles(report["freed"])) == freed
    assert set(titles(report["pending"])) == {"eta", "alpha", victim}
    for_helm, again, _ = (step["command"].partition(" ")[2] for step in report["next"])
    week.plane.helm(*for_helm.split())

    week.running("gated")
    week.until(lambda: week.pods("queued"), "the Job that was queued to make its pod")
    assert running <= {it["metadata"]["uid"] for it in api.list("Pod") if facts.takes_room(it)}
    assert not any(it["spec"]["suspend"] for it in api.list("Job"))
    assert not any(it["spec"].get("schedulingGates") for it in api.list("Pod"))
    for kind in ("Pod", "Job", "Node", "Namespace", "Queue", "GangRecord", "EvictionRecord"):
        finalizers = {
            name for it in api.list(kind) for name in it["metadata"].get("finalizers", ())
        }
        assert finalizers <= {"batch.kubernetes.io/job-tracking"}
    guards = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
    for kind in (*guards, "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"):
        assert api.list(kind) == []

    assert len(operator.ask(again)["keptHolders"]) == len(api.list("Pod", NAMESPACE)) == 1
    week.finish(*week.pods("sharer"))
    operator.muster(again)
    week.until(lambda: not api.list("Pod", NAMESPACE), "the last holder to go")
    assert api.list("Lease", NAMESPACE) == []


def export_the_usage_and_uninstall(week):
    export_the_usage(week)
    uninstall(week)


STEPS = (
    install_beside_another_scheduler,
    make_the_queues_with_three_mistakes,
    run_a_script_and_try_another_teams_queue,
    run_pytorch_in_one_rack_and_then_ray,
    tell_three_hopeless_jobs_apart,
    start_sixteen_notebooks_on_half_cards,
    let_a_teammate_pass_a_sweep,
    take_servings_guarantee_back,
    start_a_whole_rack_amid_small_jobs,
    outlast_broken_machines_and_book_maintenance,
    move_a_guarantee_through_a_crash_and_an_upgrade,
    export_the_usage_and_uninstall,
)
BEGUN_ON_THE_LAST_ONES_WORK = (take_servings_guarantee_back, export_the_usage_and_uninstall)


@pytest.fixture
def week():
    with ControlPlane() as plane, Kubelet(plane.api) as kubelet, Onlooker(plane.api) as onlooker:
        yield Trial(plane, kubelet, onlooker)


def test_the_first_week(week):
    for step in STEPS:
        if step not in BEGUN_ON_THE_LAST_ONES_WORK:
            week.emptied()
        print(f"{time.strftime('%X')} {step.__name__}")
        step(week)
        week.check_promises()
        assert len(week.onlooker.evicted()) == week.expected_victims
    assert [it["status"]["phase"] for it in week.pods("meanwhile")] == ["Running"]
