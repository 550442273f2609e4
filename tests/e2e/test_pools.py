"""Two Helm releases and their two Musters, each with its own rights and its own webhook.

The releases must not outlive the test, so it has a control plane of its own.
"""

import json
from contextlib import closing

import pytest

from muster.objects.manifests import container, job, node, pod, pod_group, queue
from muster.objects.names import GPU, HOLDER, QUEUE
from muster.objects.pods import node_of, shared_cards
from muster.sandbox.api import Api, ApiError
from muster.sandbox.control_plane import NAMESPACE, ControlPlane
from muster.sandbox.polling import wait_for
from muster.sandbox.ports import free_ports

POOL = "muster.sh/pool"
NAMESPACES = {"": NAMESPACE, "a": "muster-a"}


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as plane:
        yield plane


@pytest.fixture
def webhooks(plane):
    """Installs the releases, and gives the address at which each is called."""
    addresses = {
        pool: f"127.0.0.1:{port}" for pool, port in zip(NAMESPACES, free_ports(2), strict=True)
    }
    for pool, namespace in NAMESPACES.items():
        values = {"pool": pool, "webhook": {"url": f"https://{addresses[pool]}"}}
        plane.install_chart(values | {"config": {"fairShare": {"strength": 1}}}, namespace)
    return addresses


def in_a(manifest):
    manifest["metadata"].setdefault("labels", {})[POOL] = "a"
    return manifest


def share(name, scheduler, **fields):
    """It gets its variable from a webhook."""
    return pod(name, fraction=0.5, containers=[container()], schedulerName=scheduler, **fields)


def refusal(write, *arguments):
    with pytest.raises(ApiError) as refused:
        write(*arguments)
    return refused.value.message


def test_two_musters_share_a_cluster(plane, webhooks, api, kubelet, start_muster):
    musters = [
        start_muster(
            *("--namespace", namespace, "--pool", pool, "--webhook-listen", webhooks[pool]),
            kubeconfig=plane.kubeconfig_for(namespace=namespace),
        )
        for pool, namespace in NAMESPACES.items()
    ]
    taint = {"key": POOL, "value": "a", "effect": "NoSchedule"}
    api.create_all([node("n0", 2), in_a(node("a0", 2, taints=[taint]))])
    api.create_all([queue("ours"), in_a(queue("theirs")), pod_group("g", minMember=1)])

    def dry_run(manifest):
        return json.loads(api.request("POST", api.path(manifest["kind"]) + "?dryRun=All", manifest))

    def is_delivered(scheduler):
        return "env" in dry_run(share("probe", scheduler))["spec"]["containers"][0]

    def shown(kind, name, *path):
        found = api.get(kind, name)
        for key in path:
            found = found.get(key, {})
        return found

    for muster in musters:
        muster.wait_until_ready()
    wait_for(lambda: is_delivered("muster") and is_delivered("muster-a"), "both webhooks")
    batch = job(pod("batch", 1, schedulerName="default-scheduler"))
    batch["metadata"]["labels"] = {QUEUE: "theirs"}
    api.create_all(
        [
            share("ours", "muster", queue="ours"),
            share("theirs", "muster-a", queue="theirs", group="g"),
            pod("lost", 1, queue="theirs"),
            in_a(batch),
        ]
    )

    # Each Binding has annotations that the other release's policy leaves to a Muster.
    for name, where, namespace in (("ours", "n0", NAMESPACE), ("theirs", "a0", "muster-a")):
        wait_for(lambda name=name: shared_cards(api.get("Pod", name)), f"{name} to get its card")
        holders = api.list("Pod", namespace, labelSelector=HOLDER)
        assert [node_of(each) for each in (api.get("Pod", name), *holders)] == [where, where]
    wait_for(lambda: shown("Job", "batch", "spec", "suspend") is False, "the job to be admitted")
    assert shown("Job", "batch", "spec", "template", "spec", "nodeSelector") == {POOL: "a"}
    wait_for(lambda: 'pool "a"' in str(shown("Pod", "lost", "status")), "the pod to be told")
    wait_for(lambda: shown("PodGroup", "g", "status", "pool") == "a", "the group's status")
    for name, used in (("ours", "500m"), ("theirs", "1500m")):
        wait_for(
            lambda name=name, used=used: shown("Queue", name, "status", "allocated", GPU) == used,
            f"the status of {name}",
        )
    wait_for(lambda: len(api.list("UsageRecord")) == 2, "each pool's history")
    assert [each.metric("muster_api_requests_total", code="403") for each in musters] == [None] * 2

    batch["metadata"] |= {"name": "misspelt", "labels": {QUEUE: "theirs", POOL: "b"}}
    held = dry_run(batch)
    assert held["spec"]["suspend"]
    assert 'no Muster of pool "b"' in held["metadata"]["annotations"]["muster.sh/reason"]
    moved = {"metadata": {"labels": {POOL: "b"}}}
    assert "must stay as it is" in refusal(api.patch, "Pod", "ours", moved)

    # The name of Muster's ServiceAccount gives no right by itself.
    plane.kubectl("create", "serviceaccount", "muster")
    plane.kubectl("create", "role", "maker", "--verb=create", "--resource=pods")
    plane.kubectl(
        "create", "rolebinding", "maker", "--role=maker", "--serviceaccount=default:muster"
    )
    booked = pod("booked", annotations={"muster.sh/charged-to": "ours"}, schedulerName="other")
    with closing(Api(plane.server, plane.authority, plane.token_for(namespace="default"))) as user:
        wait_for(lambda: "only Muster may" in refusal(user.create, booked), "the policy's refusal")
