"""Under `takeOver`, Muster stands in for each of the other systems, with the chart's rights.

These tests upgrade the chart, so they have a control plane of their own.
"""

import json
from fractions import Fraction

import foreign
import kueue
import pytest
import yaml
from foreign import (
    ELASTIC_QUOTA,
    KAI_GROUP,
    KAI_QUEUE,
    QUOTA,
    VOLCANO_GROUP,
    VOLCANO_QUEUE,
    example,
    ignored_fields,
    kai_queue,
    make,
    members,
    status,
)
from scene import BOUND, EVICTED, Scene
from typer.testing import CliRunner

from muster.cli import app
from muster.config import parse_settings
from muster.objects import pods as facts
from muster.objects.amounts import amounts
from muster.objects.manifests import node, pod, pods, priority_class, queue
from muster.objects.names import GPU, GPU_MODEL, RACK, ZONE
from muster.sandbox import definitions
from muster.sandbox.control_plane import NAMESPACE, ControlPlane
from muster.sandbox.ports import free_ports
from muster.sandbox.reset import remove_all

SCHEDULERS = ["kai", "volcano", "koordinator"]
SYSTEMS = [*SCHEDULERS, "kueue"]
EXAMPLES = [*SCHEDULERS, "coscheduling", "coscheduling-sigs"]
OVER_LIMIT, OVER_GUARANTEE = "OverLimit", "OverGuarantee"
ONE_OF_TWO = {BOUND: 1, OVER_LIMIT: 1}
RECLAIM = "reclaimWithinCohort"
VOLCANO = {"schedulerName": "volcano"}


@pytest.fixture(scope="module")
def webhook():
    return f"127.0.0.1:{free_ports(1)[0]}"


@pytest.fixture(scope="module")
def plane(webhook):
    with ControlPlane() as plane:
        definitions.install(plane.api, *foreign.DEFINITIONS, *kueue.DEFINITIONS)
        plane.install_chart()
        values = {"config": {"takeOver": SYSTEMS}, "webhook": {"url": f"https://{webhook}"}}
        plane.install_chart(values)
        yield plane


@pytest.fixture
def api(api):
    yield api
    remove_all(api, *foreign.KINDS, *kueue.KINDS)


@pytest.fixture
def cluster(plane, kubelet, start_muster, webhook):
    scene = Scene(plane, kubelet, lambda *given: start_muster(*given, "--webhook-listen", webhook))
    yield scene
    scene.clean_up()


def kai_pods(name, count, gpus=0, *, queue=None, labels=None, **each):
    labels = {"kai.scheduler/queue": queue or name, **(labels or {})}
    return pods(name, count, gpus, labels=labels, schedulerName="kai-scheduler", **each)


def volcano_pods(name, count, gpus=0, *, queue=None, **each):
    annotations = {"scheduling.volcano.sh/queue-name": queue or name}
    return pods(name, count, gpus, annotations=annotations, **VOLCANO, **each)


def koordinator_pods(name, count, gpus=0, *, labels=None, **each):
    labels = {f"{QUOTA}name": name} | (labels or {})
    return pods(name, count, gpus, labels=labels, schedulerName="koord-scheduler", **each)


def expect_gpus(cluster, kind, name, **wanted):
    __tracebackhide__ = True

    def read():
        written = status(cluster.api, kind, name)
        return {field: amounts(written.get(field)).get(GPU, 0) for field in wanted}

    cluster.eventually(read, wanted)


def expect_phases(cluster, **wanted):
    __tracebackhide__ = True

    def read():
        return {name: status(cluster.api, VOLCANO_GROUP, name).get("phase") for name in wanted}

    cluster.eventually(read, wanted)


def test_the_examples_run_unchanged_and_then_nothing_is_written(cluster):
    def is_rewritten():
        probe = pod("probe", resources={"koordinator.sh/gpu": 50}, **VOLCANO)
        path = cluster.api.path("Pod") + "?dryRun=All"
        return facts.is_sharer(json.loads(cluster.api.request("POST", path, probe)))

    cluster.run_controllers("job")
    for name in ("a-0", "a-1", "b-0", "b-1"):
        cluster.add(node(name, 8, gpu_memory_mib=40960, labels={ZONE: "z", RACK: name[0]}))
    cluster.start()
    cluster.until(is_rewritten, "the webhook to be called")
    objects = [each for name in EXAMPLES for each in example(name)]
    cluster.add(*objects)
    cluster.expect(
        {
            each["metadata"]["name"]: {BOUND: each["spec"].get("parallelism", 1)}
            for each in objects
            if each["kind"] in ("Pod", "Job")
        }
    )

    for together in (["acoustic"], ["decoders"], ["north"], ["south"], ["learner", "actors"]):
        assert len({name[0] for each in together for name in cluster.nodes_of(each)}) == 1
    sharers = ("listen", "radar", "satellite", "viewer")
    assert all(map(cluster.cards_of, sharers))
    for name in ("speech", "labs"):
        expect_gpus(cluster, KAI_QUEUE, name, allocated=Fraction("7.25"))
    expect_gpus(cluster, VOLCANO_QUEUE, "weather", allocated=Fraction("8.5"))
    expect_gpus(cluster, ELASTIC_QUOTA, "grasping", used=Fraction("4.5"))
    expect_phases(cluster, forecast="Running")
    assert status(cluster.api, VOLCANO_QUEUE, "weather")["state"] == "Open"

    cluster.settle()
    written = foreign.versions(cluster.api)
    cluster.expect_restart_to_change_nothing()
    assert foreign.versions(cluster.api) == written
    assert ignored_fields(cluster) == {}

    cluster.delete(*sharers)
    cluster.eventually(cluster.holders, [])
    expect_gpus(cluster, KAI_QUEUE, "speech", allocated=7)


def test_each_system_s_queues_keep_their_own_meaning(cluster):
    cluster.add(node("n1", 32), priority_class("build", 100), priority_class("train", 99))
    wanted = {}

    # KAI counts millicores and MB, and a number that is left out is 0.
    cluster.add(kai_queue("cores", cpu={"limit": 1500}), kai_pods("cores", 2, cpu=1))
    cluster.add(kai_queue("bytes", memory={"limit": 2000}), kai_pods("bytes", 2, memory="1000Mi"))
    cluster.add(
        kai_queue("zero", gpu={}), kai_pods("zero", 1, 1), kai_pods("free", 1, queue="zero")
    )
    cluster.add(kai_queue("above", gpu={"limit": 1.5}), kai_queue("below", parentQueue="above"))
    cluster.add(kai_pods("below", 2, 1), kai_pods("nowhere", 1))
    wanted |= dict.fromkeys(("cores", "bytes", "below"), ONE_OF_TWO)
    wanted |= {"zero": OVER_LIMIT, "free": BOUND, "nowhere": "QueueNotFound"}

    # From a priority of 100 its work is not preemptible, and so must fit the quota.
    cluster.add(kai_queue("small", gpu={"quota": 1, "limit": -1}))
    for name, priority, said in (
        ("kept-high", "build", None),
        ("kept-low", "train", "non-preemptible"),
        ("lent-high", "build", "preemptible"),
        ("lent-low", "train", None),
    ):
        labels = said and {"kai.scheduler/preemptibility": said}
        cluster.add(kai_pods(name, 1, 2, queue="small", labels=labels, priorityClassName=priority))
    cluster.add(make(KAI_GROUP, "kept-group", queue="small", priorityClassName="build"))
    cluster.add(members(KAI_GROUP, "kept-group", 1, 2, schedulerName="kai-scheduler"))
    cluster.add(kai_queue("boundless"), kai_pods("boundless", 1, 2, priorityClassName="build"))
    wanted |= {"kept": OVER_GUARANTEE, "lent": BOUND, "boundless": BOUND}

    # As Volcano stores them, with the defaults of its definition, webhook and controller.
    stored = {"weight": 1, "dequeueStrategy": "traverse", "reclaimable": True, "guarantee": {}}
    cluster.add(make(VOLCANO_QUEUE, "root", **stored | {"reclaimable": False}))
    cluster.add(make(VOLCANO_QUEUE, "capped", parent="root", capability={GPU: 1}, **stored))
    cluster.add(make(VOLCANO_QUEUE, "closed"), volcano_pods("capped", 2, 1, cpu=1))
    closed = {"status": {"state": "Closed"}}
    cluster.api.patch(VOLCANO_QUEUE, "closed", closed, subresource="status")
    cluster.add(make(VOLCANO_QUEUE, "spanning", extendClusters=[{"name": "east"}]))
    cluster.add(volcano_pods("closed", 1), pod("plain", **VOLCANO))
    wanted |= {"capped": ONE_OF_TWO, "closed": "QueueClosed", "plain": BOUND}

    # A resource that `max` does not name is unlimited. A quota may claim a whole namespace.
    cluster.add(make(ELASTIC_QUOTA, "most", max={GPU: 1}), koordinator_pods("most", 2, 1, cpu=1))
    cluster.add(make(ELASTIC_QUOTA, "least", min={GPU: 1}, max={GPU: 8}))
    cluster.add(koordinator_pods("least", 2, 1, labels={f"{QUOTA}preemptible": "false"}))
    claim = {f"{QUOTA}namespaces": '["default"]'}
    cluster.add(make(ELASTIC_QUOTA, "tenant", annotations=claim, max={GPU: 1}))
    cluster.add(pods("tenant", 2, 1, schedulerName="koord-scheduler"))
    wanted |= {"most": ONE_OF_TWO, "least": {BOUND: 1, OVER_GUARANTEE: 1}, "tenant": ONE_OF_TWO}

    cluster.add(kai_queue("twice", gpu={}), queue("twice", limit=1), kai_pods("twice", 2, 1))
    cluster.expect(wanted, twice=ONE_OF_TWO)
    expect_gpus(cluster, KAI_QUEUE, "above", allocated=1, requested=2)
    expect_gpus(cluster, ELASTIC_QUOTA, "most", used=1)
    cluster.eventually(lambda: list(ignored_fields(cluster)), ["Queue/spanning"])
    assert "extendClusters" in ignored_fields(cluster)["Queue/spanning"]
    assert status(cluster.api, VOLCANO_QUEUE, "closed")["state"] == "Closed"

    cluster.api.patch(KAI_QUEUE, "zero", {"spec": {"resources": {"gpu": {"limit": -1}}}})
    cluster.delete("most")
    cluster.expect(zero=BOUND)
    expect_gpus(cluster, ELASTIC_QUOTA, "most", used=0)


def test_a_quota_is_taken_back_from_a_borrower_of_another_system(cluster):
    cluster.add(node("n1", 2), make(VOLCANO_QUEUE, "borrower"))
    cluster.add(kai_queue("owner", gpu={"quota": 1, "limit": -1}))
    cluster.add(volcano_pods("borrower", 2, 1, nodeName="n1"), kai_pods("owner", 1, 1))
    cluster.expect(owner=BOUND, borrower={BOUND: 1, EVICTED: 1})


def test_volcano_s_groups_are_admitted_before_they_have_pods(cluster):
    def group(name, gpus, queue="team"):
        # Volcano's Job controller writes what a ResourceQuota would count.
        needs = {GPU: gpus, f"requests.{GPU}": gpus, "limits.cpu": 500, "count/pods": 2, "pods": 2}
        return make(VOLCANO_GROUP, name, queue=queue, minMember=2, minResources=needs)

    cluster.add(node("n1", 8), make(VOLCANO_QUEUE, "top", capability={GPU: 6}))
    cluster.add(make(VOLCANO_QUEUE, "team", parent="top"), make(VOLCANO_QUEUE, "open"))
    cluster.add(group("first", 4), group("second", 4), group("vast", 9, "open"))
    cluster.add(group("lost", 1, "absent"), make(VOLCANO_GROUP, "bare", minMember=1))
    expect_phases(
        cluster, first="Inqueue", bare="Inqueue", second="Pending", vast="Pending", lost="Pending"
    )
    cluster.restart()
    cluster.add(members(VOLCANO_GROUP, "first", 2, 2, **VOLCANO))
    cluster.expect(first=BOUND)
    expect_phases(cluster, first="Running", second="Pending")
    cluster.finish("first")
    expect_phases(cluster, first="Completed", second="Inqueue")
    assert status(cluster.api, VOLCANO_GROUP, "first")["succeeded"] == 2


def test_kueue_s_example_is_admitted_on_borrowed_quota_to_one_rack_of_its_flavor(cluster):
    model, taints = "NVIDIA-H100-80GB-HBM3", [{"key": GPU, "effect": "NoSchedule"}]
    for name in ("a-0", "b-0", "b-1"):
        cluster.add(node(name, 4, model=model, labels={ZONE: "z", RACK: name[0]}, taints=taints))
    cluster.add(*example("kueue"))
    cluster.eventually(lambda: cluster.api.get("Job", "fold")["spec"]["suspend"], False)
    spec = cluster.api.get("Job", "fold")["spec"]["template"]["spec"]
    assert spec["nodeSelector"] == {GPU_MODEL: model, RACK: "b"}
    assert [each["key"] for each in spec["tolerations"]] == [GPU]
    usage = [{"name": "h100", "resources": [{"name": GPU, "total": "6", "borrowed": "2"}]}]
    cluster.eventually(
        lambda: status(cluster.api, kueue.CLUSTER_QUEUE, "proteins").get("flavorsUsage"), usage
    )
    assert ignored_fields(cluster) == {}


@pytest.fixture
def stopped_kueue(api):
    """Nothing converts ClusterQueues, so they can be listed only in the version that is stored."""
    name = "clusterqueues.kueue.x-k8s.io"
    api.patch(definitions.CRD, name, kueue.conversion(f"https://127.0.0.1:{free_ports(1)[0]}"))
    yield
    undone = {"spec": {"conversion": {"strategy": "None", "webhook": None}}}
    api.patch(definitions.CRD, name, undone)


def test_kueue_s_queues_lend_and_reclaim_though_its_webhook_has_stopped(cluster, stopped_kueue):
    def read(kind, name):
        shown = status(cluster.api, kind, name)
        active = facts.condition({"status": shown}, "Active") or {}
        return active.get("reason"), shown.get("pendingWorkloads"), shown.get("admittedWorkloads")

    cluster.add(node("other", 8), node("pooled", 8, labels={RACK: "a"}))
    cluster.add(make(kueue.FLAVOR, "a", nodeLabels={RACK: "a"}))
    cluster.add(kueue.team("owner", "a", 2, cohortName="all", preemption={RECLAIM: "Any"}))
    cluster.add(kueue.team("borrower", "a", 1, cohortName="all"), kueue.team("typo", "b", 1))
    for name, count in (("borrower", 4), ("typo", 1), ("lost", 1)):
        cluster.add(pods(name, count, 1, labels=kueue.queued(name)))
    cluster.expect(borrower={BOUND: 3, OVER_LIMIT: 1}, typo="QueueInvalid", lost="QueueNotFound")
    assert set(cluster.nodes_of("borrower")) == {"pooled"}
    cluster.eventually(lambda: read(kueue.CLUSTER_QUEUE, "borrower"), ("Ready", 1, 3))
    (usage,) = status(cluster.api, kueue.CLUSTER_QUEUE, "borrower")["flavorsUsage"]
    assert usage == {"name": "a", "resources": [{"name": GPU, "total": "3", "borrowed": "2"}]}

    cluster.add(pods("owner", 2, 1, **kueue.pod_group("owner", 2, "owner")))
    cluster.expect(owner=BOUND, borrower={BOUND: 1, OVER_LIMIT: 1, EVICTED: 2})
    cluster.eventually(lambda: read(kueue.LOCAL_QUEUE, "owner"), ("Ready", 0, 1))
    assert read(kueue.CLUSTER_QUEUE, "typo") == ("Invalid", 1, 0)
    assert "clusterqueues.kueue.x-k8s.io/v1beta1" in cluster.muster.process.log()


def migrate(kubeconfig, *arguments):
    words = ["migrate", "--kubeconfig", str(kubeconfig), *arguments]
    return CliRunner().invoke(app, words, catch_exceptions=False)


def test_a_cluster_s_migrated_queues_are_taken_by_the_api_server(plane, api, monkeypatch):
    monkeypatch.setattr("muster.migration.from_cluster._PAGE", 2)
    for each in (*example("kai"), *example("volcano"), *example("koordinator")):
        api.create(each)
    api.create_all(each for each in example("kueue") if each["kind"] != "Job")
    api.create_all(kueue.team("closed", "h100", 1, namespaceSelector=None, stopPolicy="Hold"))
    api.create_all(kai_queue(name) for name in ("y", "1e3", "007"))
    before = foreign.versions(api)
    printed = migrate(plane.kubeconfig)
    assert (printed.exit_code, printed.stderr) == (0, "")
    assert (foreign.versions(api), api.list("Queue")) == (before, [])

    plane.kubectl("apply", "--validate=strict", "--filename", "-", stdin=printed.stdout)
    made = {each["metadata"]["name"]: each["spec"] for each in api.list("Queue")}
    assert made.keys() == {
        *("labs", "speech", "weather", "robotics", "grasping", "y", "1e3", "007"),
        *("biology", "proteins", "closed"),
    }
    assert (made["closed"]["namespaces"], made["proteins"]["preemption"]["reclaim"]) == ([], "Any")
    assert amounts(made["speech"]["limit"]) == amounts({GPU: 12, "cpu": 64, "memory": "256G"})
    settings = json.loads(migrate(plane.kubeconfig, "-o", "json").stdout)["settings"]
    assert sorted(parse_settings(yaml.safe_dump(settings)).take_over) == sorted(SYSTEMS)


def test_a_kind_that_may_not_be_listed_makes_the_migration_incomplete(plane, api):
    account = {"name": "visitor", "namespace": NAMESPACE}
    api.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account})
    kubeconfig = plane.kubeconfig_for("visitor")
    printed = migrate(kubeconfig)
    assert printed.exit_code == 1
    assert "INCOMPLETE" in printed.stdout
    assert "Queue (scheduling.run.ai/v2)" in printed.stderr

    report = json.loads(migrate(kubeconfig, "-o", "json").stdout)
    unread = {f"{each['apiVersion']}/{each['kind']}" for each in report["unread"]}
    assert not report["complete"]
    assert unread >= foreign.KINDS.keys()
    # Listing those is forbidden too, but this cluster has none.
    assert [kind for kind in unread if kind.startswith(("ray.io", "kubeflow.org"))] == []
