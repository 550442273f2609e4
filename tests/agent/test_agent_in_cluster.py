"""`muster agent` on a folder tree, with a real API server and the chart's rights and policy."""

import json
import os
import signal
from contextlib import closing

import pytest
import yaml
from agent_pods import GIB, batch, service
from typer.testing import CliRunner

from bench.agent import measure
from muster.cli import app
from muster.objects import manifests
from muster.objects.amounts import quantity
from muster.sandbox.api import Api, ApiError
from muster.sandbox.cgroups import Kind
from muster.sandbox.control_plane import CHART, NAMESPACE
from muster.sandbox.node_tree import NodeTree
from muster.sandbox.polling import wait_for
from muster.sandbox.ports import free_ports

QUICK = {"interval": "50ms", "reportInterval": "300ms"}
LENDING = {"enabled": True, "warmUp": 0}


def render(plane, *options):
    arguments = ("template", "muster", CHART, "-n", NAMESPACE, "--set=agent.enabled=true")
    objects = filter(None, yaml.safe_load_all(plane.helm(*arguments, *options)))
    return [each for each in objects if each["metadata"]["name"].startswith("muster-agent")]


@pytest.fixture(scope="module")
def chart(plane):
    """What `agent.enabled` adds to the installed chart, by kind."""
    objects = render(plane)
    for each in objects:
        plane.api.create(each)
    yield {each["kind"]: each for each in objects}
    for each in objects:
        plane.api.delete(each["kind"], each["metadata"]["name"], NAMESPACE)


@pytest.fixture
def tree(tmp_path):
    tree = NodeTree(tmp_path, Kind())
    with tree.running():
        yield tree


class Node:
    def __init__(self, plane, tree, start_muster):
        self.plane, self.api, self.tree, self._start = plane, plane.api, tree, start_muster
        self.uid = self.api.create(manifests.node("n", cpu=16, memory="64Gi"))["metadata"]["uid"]
        self.kubeconfig = plane.kubeconfig_for("muster-agent", node="n")
        self.configure()

    def configure(self, agent=None, **settings):
        text = json.dumps({"agent": QUICK | (agent or {}), "overcommit": LENDING, **settings})
        self.api.patch("ConfigMap", "muster", {"data": {"config.yaml": text}}, NAMESPACE)

    def run(self, *pods):
        for each in pods:
            each["spec"]["nodeName"] = "n"
            status = self.tree.start(self.api.create(each))
            self.api.patch(
                "Pod", each["metadata"]["name"], {"status": status}, subresource="status"
            )

    def start(self, kubeconfig=None):
        options = ("--node=n", *self.tree.options())
        self.agent = self._start(
            *options, command="agent", kubeconfig=kubeconfig or self.kubeconfig
        )
        return self.agent

    def until(self, probe, what):
        return self.agent.process.wait_for(probe, what, 30)

    def usage(self, wanted=lambda usage: "reclaimable" in usage["spec"]):
        def probe():
            return (usage := self.api.find("NodeUsage", "n")) and wanted(usage) and usage

        return self.until(probe, "a NodeUsage")

    def events(self, reason):
        found = self.api.list("Event", fieldSelector=f"reason={reason}")
        return {each["involvedObject"]["name"]: each["message"] for each in found}


@pytest.fixture
def node(plane, chart, tree, start_muster):
    return Node(plane, tree, start_muster)


def exit_status(process):
    wait_for(lambda: process.returncode is not None, "the command to end")
    return process.returncode


def reason(usage):
    return usage["status"]["conditions"][0]["reason"]


def test_it_reports_and_lends_follows_the_settings_and_restores_as_it_stops(api, tree, node):
    foreign = service("foreign", labels={"koordinator.sh/qosClass": "BE"})
    node.run(service("web"), batch("job", 2000), service("odd", "Exclusive", "500m"), foreign)
    api.create(batch("elsewhere", nodeName="m"))
    tree.demand = {"web": 4, "job": 99}
    tree.hold("web", 10 * GIB)
    tree.hold("job", GIB)
    tree.press("memory", 1.5)
    tree.press("cpu", 40, "job")
    before = tree.controls()
    agent = node.start()

    def is_near(text, cores):
        return abs(quantity(text) - cores) < 0.3

    def has_settled(usage):
        spec = usage["spec"]
        is_lent = "reclaimable" in spec
        return is_lent and is_near(spec["node"]["cpu"], 6) and is_near(spec["batch"]["cpu"], 2)

    usage = node.usage(has_settled)
    spec, pods = usage["spec"], {each["name"]: each for each in usage["spec"]["pods"]}
    assert (spec["node"]["memory"], spec["batch"]["memory"]) == ("11264Mi", "1024Mi")
    assert quantity(spec["reclaimable"]["memory"]) == 48 * GIB - 11 * GIB
    assert quantity(spec["reclaimable"]["cpu"]) < 12 - 4
    assert pods.keys() == {"web", "job", "odd", "foreign"}
    assert (spec["pressure"], pods["job"]["pressure"]) == ({"memory": 1.5}, {"cpu": 40})
    assert usage["metadata"]["ownerReferences"][0]["uid"] == node.uid
    assert "request whole CPUs" in node.until(lambda: node.events("NoExclusiveCores"), "it")["odd"]

    assert agent.metric("muster_agent_use", by="batch", resource="memory") == GIB

    assert tree.quota("foreign") is None
    node.configure(takeOver=["koordinator"], overcommit={"enabled": False})
    node.until(
        lambda: tree.read("foreign", "cpu.max")[:1].isdigit(), "a quota on Koordinator's pod"
    )
    node.usage(lambda usage: "reclaimable" not in usage["spec"])
    node.configure()
    node.usage()

    assert agent.process.stop() == 0
    assert tree.controls() == before
    last = api.get("NodeUsage", "n")
    assert (reason(last), "reclaimable" in last["spec"]) == ("Stopped", False)
    assert '"level": "warning"' not in agent.process.log()


def test_a_rolling_update_keeps_protection_and_the_prediction(tree, node):
    node.run(service("web"), batch("job"))
    tree.hold("web", 20 * GIB)
    before = tree.controls()
    old = node.start()
    node.usage()
    tree.hold("web", GIB)
    new = node.start().wait_until_ready()
    assert new.get("/readyz")[1] == "standing by\n"

    limit = tree.path(tree.folder("job"), "memory.max")
    with new.process.frozen():
        assert old.process.stop() == 0
        assert limit.read_text().strip() == str(GIB)
    tree.hold("web", 2 * GIB)
    usage = node.usage(lambda usage: usage["spec"]["node"]["memory"] == "2048Mi")
    assert usage["spec"]["predictedPeak"]["memory"] == "20480Mi"

    restore = ["agent", "--restore", *tree.options()]
    refused = node.plane.processes.fork_muster(restore)
    assert (exit_status(refused), "an agent is running" in refused.log()) == (1, True)
    new.process.kill()
    assert tree.controls() != before
    mistaken = node.plane.processes.fork_muster([*restore, f"--cgroup-root={tree.proc}"])
    assert exit_status(mistaken) == 2
    assert exit_status(node.plane.processes.fork_muster(restore)) == 0
    assert tree.controls() == before


def test_two_agents_that_are_stopped_in_mid_update_still_restore(tree, node):
    node.run(batch("job"))
    before = tree.controls()
    old = node.start()
    node.until(lambda: tree.read("job", "memory.max") == str(GIB), "a limit")
    new = node.start().wait_until_ready()
    with new.process.frozen():
        assert old.process.stop() == 0
        os.kill(new.process.pid, signal.SIGTERM)
    assert exit_status(new.process) == 0
    assert tree.controls() == before


def test_a_victim_is_marked_and_deleted_or_with_no_api_server_killed(api, tree, node, tmp_path):
    node.run(service("web"), batch("first"), batch("second"))
    for name, held in {"web": 40, "first": 6, "second": 5}.items():
        tree.hold(name, held * GIB)
    node.start()
    node.usage()
    tree.hold("web", 45 * GIB)
    assert "88% full" in node.until(lambda: node.events("Evicted"), "an eviction")["first"]
    first = api.get("Pod", "first")
    assert first["metadata"]["deletionGracePeriodSeconds"] == 10
    assert [each["type"] for each in first["status"]["conditions"]] == ["DisruptionTarget"]
    assert "deletionTimestamp" not in api.get("Pod", "second")["metadata"]
    tree.stop("first")

    node.agent.process.kill()
    unreachable = tmp_path / "kubeconfig"
    closed = f"https://127.0.0.1:{free_ports(1)[0]}"
    unreachable.write_text(node.kubeconfig.read_text().replace(node.plane.server, closed))
    node.start(unreachable)
    tree.hold("web", 58 * GIB)
    node.until(lambda: tree.read("second", "cgroup.kill"), "a kill")
    assert tree.read("web", "cgroup.kill") == ""


def test_on_an_unknown_layout_it_reports_the_node_and_lends_nothing(tree, node):
    (tree.root / "cgroup.controllers").unlink()
    agent = node.start()
    usage = node.usage(lambda usage: True)
    assert (reason(usage), usage["spec"].keys()) == (
        "UnknownLayout",
        {"time", "node", "pods", "pressure"},
    )
    assert agent.get("/readyz") == (200, "not enforcing: UnknownLayout\n")


def test_an_agent_changes_only_what_is_on_its_own_node(plane, api, node):
    for name in "nm":
        api.create(batch(name, nodeName=name))
    api.create(batch("unbound"))

    def usage(name):
        return {"apiVersion": "muster.sh/v1alpha1", "kind": "NodeUsage", "metadata": {"name": name}}

    def allowed(token, name):
        requests = [
            ("DELETE", api.path("Pod", name), None),
            ("PATCH", api.path("Pod", name) + "/status", {"status": {"message": "x"}}),
            ("POST", api.path("NodeUsage"), usage(name)),
        ]
        outcomes = []
        with closing(Api(plane.server, plane.authority, token)) as own:
            for method, path, body in requests:
                form = f"application/{'merge-patch+' if method == 'PATCH' else ''}json"
                try:
                    outcomes.append(bool(own.request(method, f"{path}?dryRun=All", body, form)))
                except ApiError as error:
                    outcomes.append("only what is on its own node" not in error.message and error)
        return outcomes

    own, of_no_node = plane.token_for("muster-agent", node="n"), plane.token_for("muster-agent")
    wait_for(lambda: allowed(own, "m") == [False] * 3, "the policy to take effect", 20)
    assert allowed(own, "n") == [True] * 3
    assert allowed(own, "unbound") == allowed(of_no_node, "unbound") == [False] * 3


def test_the_daemon_set_has_its_pools_nodes_and_only_options_that_exist(plane, chart):
    def terms(daemon_set):
        affinity = daemon_set["spec"]["template"]["spec"]["affinity"]["nodeAffinity"]
        required = affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
        return [each["matchExpressions"][0].get("values") for each in required]

    of_pool = {each["kind"]: each for each in render(plane, "--set=pool=a")}
    assert (terms(chart["DaemonSet"]), terms(of_pool["DaemonSet"])) == ([[""], None], [["a"]])
    assert of_pool["ClusterRoleBinding"]["roleRef"]["name"] == "muster-agent.a"
    arguments = of_pool["DaemonSet"]["spec"]["template"]["spec"]["containers"][0]["args"]
    assert CliRunner().invoke(app, [*arguments, "--help"]).exit_code == 0


@pytest.mark.parametrize(
    ("option", "said"),
    [
        ("--node=Node_1", "--node 'Node_1'"),
        ("--cgroup-root={}/absent", "no such folder"),
        ("--proc-root={}", "meminfo: No such file or directory; check --proc-root"),
        ("--state-dir={}/cpu_manager_state/below", "Not a directory"),
    ],
)
def test_a_bad_option_is_named(plane, tmp_path, option, said):
    options = ("--node=n", *NodeTree(tmp_path, Kind()).options(), option.format(tmp_path))
    process = plane.processes.fork_muster(["agent", "--kubeconfig", plane.kubeconfig, *options])
    assert exit_status(process) == 2
    assert said in process.log()


def test_a_tiny_benchmark_measures_an_agent_at_work(plane, api, chart):
    text = "agent: {interval: 100ms}"
    api.patch("ConfigMap", "muster", {"data": {"config.yaml": text}}, NAMESPACE)
    cases = measure(plane, Kind(), pods=12, seconds=0.4)
    assert sum(each["writes_a_second"] for each in cases.values()) > 0
    assert 20 < cases["calm"]["peak_mib"] < 100
