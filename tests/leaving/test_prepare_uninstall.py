"""A real Muster brings work into every state that it can hold it in, and is then made to let go.

What follows `helm uninstall` is the last step of tests/first_week.
"""

import json
from contextlib import ExitStack
from itertools import count

import anyio
import pytest
from typer.testing import CliRunner

from muster.cli import app
from muster.cluster.failures import Unanswerable
from muster.config import Pool
from muster.leaving.census import Census
from muster.leaving.freeing import Freeing
from muster.leaving.holders import remove_idle
from muster.leaving.release import Release
from muster.objects import pods as facts
from muster.objects.manifests import job, namespace, node, pod, priority_class, queue
from muster.objects.names import GPU, HOLDER, QUEUE
from muster.sandbox import definitions
from muster.sandbox import device_manifests as dra
from muster.sandbox.api import ApiError
from muster.sandbox.control_plane import CLAIM_CONTROLLER, NAMESPACE
from muster.sandbox.faulty_proxy import FaultyProxy, answer
from muster.sandbox.polling import wait_for
from muster.sandbox.ports import free_ports

ADMISSION = "muster.sh/admission"
POOL = "muster.sh/pool"
ELSEWHERE = {"schedulerName": "default-scheduler"}
ON_HOLD = {"check.muster.sh/budget": "Pending"}
TORCH = definitions.definition("kubeflow.org/v1", "PyTorchJob")
BATCH = {"kubernetes.io/batch-cpu": "4k", "kubernetes.io/batch-memory": "1Gi"}


def queued(name, in_queue, size=1, *, member=ELSEWHERE, labels=None, annotations=None, **spec):
    manifest = job(pod(name, 1, **member), size, **spec)
    manifest["metadata"]["labels"] = {QUEUE: in_queue, **(labels or {})}
    manifest["metadata"]["annotations"] = annotations
    return manifest


def prepare(kubeconfig, *options, status=0):
    words = ["prepare-uninstall", "--kubeconfig", str(kubeconfig), *options]
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    assert status is None or result.exit_code == status, result.output
    return json.loads(result.stdout) if "json" in options else result


def names(report, key):
    return sorted(each["name"] for each in report[key])


class Site:
    """A cluster with the webhook on, and refusing while Muster is down."""

    def __init__(self, plane, start_muster):
        self.plane, self.api, self._start_muster = plane, plane.api, start_muster
        (self._port,) = free_ports(1)
        self.stall = ExitStack()

    def install(self):
        webhook = {"url": f"https://127.0.0.1:{self._port}", "failurePolicy": "Fail"}
        flavors = {"a100": {"nodeSelector": {"card": "a100"}}}
        self.plane.install_chart({"webhook": webhook, "config": {"flavors": flavors}})
        self.muster = self._start_muster("--webhook-listen", f"127.0.0.1:{self._port}")
        self.muster.process.wait_for(self._is_called, "the webhook to be called")

    def _is_called(self):
        path = self.api.path("Job") + "?dryRun=All"
        try:
            return json.loads(self.api.request("POST", path, queued("probe", "q")))["spec"][
                "suspend"
            ]
        except ApiError:
            return False

    def expect(self, kind="Job", **states):
        for name, state in states.items():
            self.muster.process.wait_for(
                lambda name=name, state=state: self.state(name, kind) == state,
                f"{name} to be {state}",
            )

    def state(self, name, kind="Job"):
        return facts.labels(self.api.get(kind, name)).get(ADMISSION)

    def pods(self, name):
        return self.api.list("Pod", labelSelector=f"job-name={name}")

    def running(self, name):
        def probe():
            return [it for it in self.pods(name) if it["status"]["phase"] == "Running"]

        return wait_for(probe, f"{name} to run")[0]["metadata"]["name"]

    def suspended(self):
        return sorted(
            it["metadata"]["name"] for it in self.api.list("Job") if it["spec"]["suspend"]
        )

    def held(self):
        """Changes when anything is freed. The Job controller writes only statuses."""
        items = [*self.api.list("Job"), *self.api.list("PyTorchJob"), self.api.get("Pod", "gated")]
        return [(it["spec"], facts.labels(it), it["metadata"]["generation"]) for it in items]

    def replicas(self, namespace=NAMESPACE):
        return self.api.get("Deployment", "muster", namespace)["spec"]["replicas"]


@pytest.fixture
def site(plane, api, kubelet, start_muster):
    site = Site(plane, start_muster)
    definitions.install(api, TORCH)
    api.create(priority_class("urgent", 100))
    with plane.start_controller_manager(["job", CLAIM_CONTROLLER]) as site.controllers, site.stall:
        yield site
    api.delete("PriorityClass", "urgent")
    definitions.remove(api, TORCH)
    if api.find("ConfigMap", "muster", "muster-leaving"):
        plane.helm("uninstall", "muster", "--namespace", "muster-leaving")
    plane.install_chart()


def fill(site, kubelet):
    """Each job is named after how it stands in the end."""
    api, on_small = site.api, {"nodeSelector": {"kubernetes.io/hostname": "small"}}
    api.create_all(
        [node("large", 16, labels={"card": "a100"}), node("small", 2, labels={"card": "a100"})]
    )
    api.create_all([queue("open"), queue("held", state="Hold"), queue("narrow", limit=2)])
    api.create(queued("evicting", "open", member=on_small))
    api.create(job(pod("evicted", 1, queue="open", **on_small)))
    site.running("evicted")
    kubelet.freeze(site.running("evicting"))

    on_large = {"nodeSelector": {"kubernetes.io/hostname": "large"}}
    shrinkable = ON_HOLD | {"muster.sh/min-parallelism": "2"}
    copy = {"labels": {"muster.sh/origin": "manager"}, "annotations": ON_HOLD}
    torch = {"Worker": {"replicas": 2, "template": {"spec": pod("worker", 1)["spec"]}}}
    api.create_all(
        [
            *(queued(name, "open") for name in ("admitted", "stopped")),
            queued("waiting", "held"),
            queued("reserved", "narrow", 4, annotations=shrinkable),
            queued("paused", "held", labels={ADMISSION: "Paused"}),
            queued("copy", "open", **copy),
            *(queued(name, "held", managedBy="muster.sh/dispatch") for name in ("sent", "unsent")),
            queued("pooled", "held", labels={POOL: "leaving"}),
            queued("poolless", "held", labels={POOL: "absent"}),
            job(pod("own", 1), suspend=True),
            pod("gated", queue="held", schedulingGates=[{"name": "example.com/own"}], **ELSEWHERE),
            *(pod(name, fraction=0.75, **on_large) for name in ("sharer", "former")),
            {
                **{"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob"},
                "metadata": {"name": "torch", "labels": {QUEUE: "held"}},
                "spec": {"pytorchReplicaSpecs": torch},
            },
        ]
    )
    site.expect(admitted="Admitted", stopped="Admitted")
    site.expect(reserved="Reserved", copy="Reserved", waiting="Queued")
    wait_for(lambda: site.pods("stopped") and site.pods("admitted"), "the admitted Jobs' pods")
    for name in ("sharer", "former"):
        wait_for(lambda name=name: facts.node_of(api.get("Pod", name)), f"{name} to be bound")
    assert api.get("Job", "reserved")["spec"]["parallelism"] == 2

    # A job is Evicting only until its controller has seen the suspension.
    wait_for(lambda: api.get("Job", "evicting")["status"].get("active"), "a pod to be counted")
    site.stall.enter_context(site.controllers.frozen())
    api.create(pod("urgent", 2, queue="open", priorityClassName="urgent", **on_small))
    site.expect(evicting="Evicting")
    wait_for(lambda: "evicted" in site.suspended(), "the evicted Job to be suspended")


def test_all_that_only_waits_is_freed_however_often_it_is_interrupted(site, kubelet, monkeypatch):
    plane, api, admin = site.plane, site.api, site.plane.kubeconfig
    plane.install_chart({"pool": "leaving"}, "muster-leaving")
    site.install()
    fill(site, kubelet)
    assert "sent" in site.suspended()

    # One pool among several is freed alone.
    mistaken = prepare(admin, "--pool", "leaving", status=2)
    assert 'installed in "muster-leaving"' in mistaken.stderr
    report = prepare(admin, "--muster-namespace", "muster-leaving", "-o", "json")
    assert (names(report, "freed"), report["keptHolders"]) == (["pooled"], [])
    assert (site.replicas("muster-leaving"), site.replicas()) == (0, 2)

    # Nothing is freed by a dry run, without the rights, or while a Muster leads.
    before = site.held()
    assert "Would unsuspend or ungate (6)" in prepare(admin, "--dry-run").stdout
    assert "forbidden" in prepare(plane.kubeconfig_for("muster-holder"), status=1).stderr
    assert (
        'installed in "muster-system"' in prepare(admin, "--muster-namespace", "x", status=2).stderr
    )
    assert site.replicas() == 2
    assert "nothing is freed" in prepare(admin, "--timeout", "1s", status=1).stderr
    assert (site.held(), site.replicas()) == (before, 0)

    site.muster.process.kill()
    site.stall.close()
    assert site.state("evicting") == "Evicting"
    api.patch("Lease", "muster", {"spec": {"leaseDurationSeconds": 1}}, NAMESPACE)
    kubelet.finish("former")
    api.patch("Job", "stopped", {"spec": {"suspend": True}})
    api.patch("Job", "sent", {"metadata": {"annotations": {"muster.sh/worker": "east"}}})
    lent = {"capacity": BATCH, "allocatable": BATCH}
    lending = {"metadata": {"annotations": {"muster.sh/overcommit": "true"}}, "status": lent}
    api.patch("Node", "large", lending, subresource="status")
    foretold = prepare(admin, "--dry-run", "-o", "json")
    assert names(foretold, "freed") == [
        "evicted",
        "evicting",
        "gated",
        "reserved",
        "torch",
        "waiting",
    ]
    assert names(foretold, "paused") == ["copy", "paused", "stopped"]
    assert (names(foretold, "running"), names(foretold, "stranded")) == (["admitted"], ["unsent"])
    assert [(it["name"], it["worker"]) for it in foretold["abroad"]] == [("sent", "east")]
    assert names(foretold, "pending") == ["evicted", "evicting", "torch", "urgent"]
    assert names(foretold, "withdrawn") == ["large"]

    async def send_and_break_off(self, steps, send=Freeing._send):
        await send(self, steps)
        raise Unanswerable("interrupted")

    with monkeypatch.context() as patched:
        patched.setattr(Freeing, "_send", send_and_break_off)
        runs = next(n for n in count(1) if n > 20 or not prepare(admin, status=None).exit_code)
    assert 4 < runs <= 20

    staying = ["copy", "own", "paused", "poolless", "sent", "stopped", "unsent"]
    assert site.suspended() == staying
    assert not api.get("PyTorchJob", "torch")["spec"]["runPolicy"]["suspend"]
    assert api.get("Pod", "gated")["spec"]["schedulingGates"] == [{"name": "example.com/own"}]
    for name in ("reserved", "evicting", "stopped", "copy"):
        template = api.get("Job", name)["spec"]["template"]
        assert "card" not in template["spec"].get("nodeSelector", {}), name
        assert "muster.sh/admitted" not in facts.annotations(template), name
    wait_for(lambda: len(site.pods("reserved")) == 4, "all the pods that the Job asked for")
    wait_for(lambda: site.pods("evicted"), "a pod for Muster, which no webhook refuses")
    assert api.get("Node", "large")["status"]["allocatable"].keys() == {
        "cpu",
        "memory",
        "pods",
        GPU,
    }
    wait_for(lambda: len(api.list("Pod", NAMESPACE)) == 1, "the idle holder to go")
    (holder,) = api.list("Pod", NAMESPACE)
    assert [facts.held_card(holder)] == facts.shared_cards(api.get("Pod", "sharer"))

    # A further run changes nothing, and tells what is left.
    before = site.held()
    told = prepare(admin).stdout
    assert site.held() == before
    for words in (
        "on large: default/sharer",
        "Job default/sent: worker east",
        "Pod default/urgent",
        "run this with --pool NAME",
        f"helm uninstall muster -n {NAMESPACE}",
        "--force-conflicts",
    ):
        assert words in told
    assert names(prepare(admin, "--pool", "absent", "-o", "json"), "freed") == ["poolless"]
    staying.remove("poolless")

    # The only finalizer that Muster adds is one that Kubernetes removes.
    claim = dra.claim("protected")
    claim["metadata"]["finalizers"] = ["resource.kubernetes.io/delete-protection"]
    api.create(claim)
    api.delete("ResourceClaim", "protected")
    wait_for(lambda: not api.find("ResourceClaim", "protected"), "the claim to go")

    # The way back: what was freed runs on, and new work is queued.
    site.install()
    api.create(queued("later", "narrow"))
    site.expect(later="Admitted", admitted="Admitted", stopped="Paused")
    assert (site.suspended(), site.replicas()) == (staying, 2)
    assert api.list("Pod", NAMESPACE) == [holder]


def test_what_cannot_be_read_has_failed_and_holds_up_nothing_else(plane, api):
    """Of a pool that is not installed, so that the chart stays as it is."""

    def failures(report):
        return {(it["kind"], it["name"]): it["message"] for it in report["failed"]}

    if not api.find("Namespace", "muster-gone"):
        api.create(namespace("muster-gone"))
    api.create(
        pod("idle", namespace="muster-gone", labels={HOLDER: "true"}, nodeName="n", **ELSEWHERE)
    )
    gates = [{"name": ADMISSION}]
    api.create(pod("gated", queue="q", labels={POOL: "gone"}, schedulingGates=gates, **ELSEWHERE))
    deep = json.loads("[" * 130 + "]" * 130)
    torch = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "metadata": {"name": "deep"}}
    options = ("--pool", "gone", "--muster-namespace", "muster-gone")
    definitions.install(api, TORCH)
    try:
        api.create(torch | {"spec": {"a": deep}})
        with FaultyProxy(plane) as proxy:
            admin = plane.write_kubeconfig("leaving", {"token": plane.token}, proxy.url)

            proxy.on(r"GET /api/v1/pods\?", answer(500), times=2)
            told = prepare(admin, *options, status=1).stdout
            assert "Pod *: cannot list pods: injected" in told
            assert "PyTorchJob default/deep: " in told

            proxy.on(r"GET /apis/batch/v1/jobs\?", answer(500))
            report = prepare(admin, *options, "-o", "json", status=1)
    finally:
        definitions.remove(api, TORCH)
    assert (names(report, "freed"), names(report, "removedHolders")) == (["gated"], ["idle"])
    assert not api.get("Pod", "gated")["spec"].get("schedulingGates")
    assert failures(report).keys() == {("Job", "*"), ("PyTorchJob", "deep")}
    assert "recursion limit" in failures(report)["PyTorchJob", "deep"]


def test_no_holder_is_idle_while_some_pods_were_not_seen():
    census = Census(Release(Pool(), "default"))
    census.count(
        pod("holder", labels={HOLDER: "true"}) | {"status": {"phase": "Running"}}, is_ours=False
    )
    assert anyio.run(remove_idle, None, census, True).removed
    census.has_every_pod = False
    assert not anyio.run(remove_idle, None, census, True).removed


def test_a_tenants_config_map_does_not_pass_for_a_muster(plane, api):
    labels = {"app.kubernetes.io/name": "muster", POOL: "gone"}
    api.create({"kind": "ConfigMap", "metadata": {"name": "muster", "labels": labels}})
    try:
        report = prepare(plane.kubeconfig, "--pool", "gone", "--dry-run", "-o", "json")
        words = ["queues", "--local", "--muster-namespace", "defaul"]
        mistaken = CliRunner().invoke(app, [*words, "--kubeconfig", str(plane.kubeconfig)])
    finally:
        api.delete("ConfigMap", "muster")
    assert (report["pool"], report["namespace"]) == ("gone", None)
    assert NAMESPACE in mistaken.stderr
    assert "default" not in mistaken.stderr


@pytest.mark.parametrize("options", ["--timeout 0s", "--timeout soon", "--pool A"])
def test_a_bad_option_is_named_before_any_cluster_is_asked(options):
    result = prepare("/absent", *options.split(), status=2)
    assert result.stderr.startswith(f"muster: {options.split()[0]} ")
