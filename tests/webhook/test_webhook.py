"""The real API server calls Muster's webhooks on loopback, and Muster has the chart's rights.

These tests upgrade and uninstall the chart, so they have a control plane of their own.
"""

import base64
import json
import re
import ssl
import time
from contextlib import closing

import anyio
import pytest
import urllib3
from people import Person, grant
from reviews import HOST, admitted, aged, encoded, injecting_a_sidecar, refusal
from serving import replica_set

from muster.cluster.client import connect
from muster.cluster.credentials import CredentialSource
from muster.controllers import certificate
from muster.controllers.certificate import CONFIGURATIONS, SECRET, CertificateKeeper
from muster.controllers.key_pair import certificates_in
from muster.objects.manifests import container, job, node, pod, queue
from muster.objects.names import GPU, QUEUE, USER
from muster.objects.pods import node_of, shared_cards, waiting_reason
from muster.sandbox import SandboxError
from muster.sandbox.api import STRATEGIC_PATCH, ApiError
from muster.sandbox.control_plane import NAMESPACE, ControlPlane
from muster.sandbox.kubelet import card_uuid
from muster.sandbox.polling import wait_for
from muster.sandbox.ports import free_ports
from muster.server.delivery import CONTAINER_KEY, NO_CARDS, SHARED_CARDS, VISIBLE
from muster.server.translation import NOT_HONOURED_KEY

EXPIRY = "muster_webhook_certificate_expiry_timestamp_seconds"


@pytest.fixture(scope="module")
def port():
    """Where the API server calls."""
    return free_ports(1)[0]


@pytest.fixture(scope="module")
def plane(port):
    with ControlPlane() as plane:
        install(plane, port)
        yield plane


@pytest.fixture
def start_replica(start_muster, port):
    def start(*arguments, port=port):
        return start_muster("--webhook-listen", f"{HOST}:{port}", *arguments)

    return start


@pytest.fixture
def muster(api, start_replica):
    muster = start_replica("--no-leader-election").wait_until_ready()
    wait_until_called(api)
    return muster


def install(plane, port, config=None, **values):
    webhook = {"url": f"https://{HOST}:{port}", **values}
    plane.install_chart({"webhook": webhook, "config": config or {}})


def configure(api, **shares):
    data = {"config.yaml": json.dumps({"shares": shares})}
    api.patch("ConfigMap", "muster", {"data": data}, NAMESPACE)


def share(name="share", annotations=None, **fields):
    """As a user writes it: one annotation, and no variable."""
    return pod(name, fraction=0.25, annotations=annotations, containers=[container()], **fields)


def is_called(api):
    """Whether both webhooks answer."""
    mutated = admitted(api, pod("plain"))["containers"][0].get("env") == [NO_CARDS]
    return mutated and "validate.pods.muster.sh" in refusal(api, pod("bad", fraction="half"))


def wait_until_called(api):
    wait_for(lambda: not refusal(api, pod("plain")) and is_called(api), "the webhooks to be called")


def stored(api):
    data = (api.find("Secret", SECRET, NAMESPACE) or {}).get("data", {})
    return base64.b64decode(data.get("tls.crt", ""))


def store(api, certificate, key):
    data = {"tls.crt": encoded(certificate), "tls.key": encoded(key)}
    api.patch("Secret", SECRET, {"data": data}, NAMESPACE)


def served(port):
    return ssl.get_server_certificate((HOST, port), timeout=30).encode()


def bundles(api):
    hooks = [api.get(kind, "muster")["webhooks"][0] for kind in CONFIGURATIONS]
    return [
        certificates_in(base64.b64decode(hook["clientConfig"].get("caBundle", "")))
        for hook in hooks
    ]


def trust(api, bundle):
    for kind in CONFIGURATIONS:
        trusting = {"clientConfig": {"caBundle": encoded(bundle)}}
        hooks = api.get(kind, "muster")["webhooks"]
        patch = {"webhooks": [{"name": hook["name"]} | trusting for hook in hooks]}
        api.patch(kind, "muster", patch, content_type=STRATEGIC_PATCH)


def test_one_annotation_gets_a_container_its_card_limits_and_runtime(api, kubelet, muster):
    runtime = {
        "kind": "RuntimeClass",
        "metadata": {"name": "nvidia"},
        "handler": "nvidia",
        "overhead": {"podFixed": {"cpu": "100m"}},
        "scheduling": {"nodeSelector": {"runtime": "nvidia"}},
    }
    configure(api, enforcement="hami", runtimeClassName="nvidia", cdiKind="example.com/gpu")
    wait_for(lambda: 'RuntimeClass "nvidia" not found' in refusal(api, share()), "the settings")
    api.create_all([runtime, node("n", 1, gpu_memory_mib=40960, labels={"runtime": "nvidia"})])

    spec = api.create(share(initContainers=[container("fetch")]))["spec"]
    assert (spec["overhead"], spec["nodeSelector"]) == ({"cpu": "100m"}, {"runtime": "nvidia"})
    assert spec["initContainers"][0]["env"] == [NO_CARDS]
    muster.process.wait_for(lambda: node_of(api.get("Pod", "share")), "the pod to be bound")
    annotations = api.get("Pod", "share")["metadata"]["annotations"]
    assert {
        each["name"]: annotations[each["valueFrom"]["fieldRef"]["fieldPath"].split("'")[1]]
        for each in spec["containers"][0]["env"]
        if "valueFrom" in each
    } == {
        VISIBLE: f"example.com/gpu={card_uuid('n', 0)}",
        "MUSTER_GPU_MEMORY_MIB": "10240",
        "MUSTER_GPU_PERCENT": "25",
    }
    (holder,) = api.list("Pod", NAMESPACE)
    assert VISIBLE not in json.dumps(holder["spec"])

    # What the API server stored, defaults and all, needs no second change.
    changed = muster.metric("muster_admissions_total", webhook="mutate", outcome="changed")
    assert admitted(api, share("copy") | {"spec": spec}) == spec
    assert muster.metric("muster_admissions_total", webhook="mutate", outcome="changed") == changed

    configure(api, enforcement="mps")
    wait_for(lambda: "CUDA_MPS" in json.dumps(admitted(api, share("mps"))), "the new settings")


def test_users_read_why_a_pod_was_refused_or_changed(plane, api, muster, port):
    mistakes = {
        'gpu-fraction "half" must be a number': pod("p", fraction="half"),
        'gpu-count "0" must be': share(cards=0),
        'gpu-container "mian"': share(annotations={CONTAINER_KEY: "mian"}),
        "also requests nvidia.com/gpu": pod("p", 1, fraction=0.5),
        "make it a label": pod("p", annotations={"muster.sh/queue": "q"}),
        "spec.containers: Required value": share() | {"spec": {"schedulerName": "muster"}},
    }
    for cause, manifest in mistakes.items():
        assert cause in refusal(api, manifest)
    assert refusal(api, pod("p", fraction="half", schedulerName="default-scheduler")) == ""

    greedy = pod("p", containers=[container(gpus=1, env=[{"name": VISIBLE, "value": "all"}])])
    assert "env" not in admitted(api, greedy)["containers"][0]
    apply = ("create", "--dry-run=server", "--warnings-as-errors", "--filename", "-")
    with pytest.raises(SandboxError, match=f'container "main": its own {VISIBLE} is dropped'):
        plane.kubectl(*apply, stdin=json.dumps(greedy))

    trusting = ssl.create_default_context(cadata=stored(api).decode())
    odd = {"uid": "1", "operation": "CREATE", "kind": {"kind": "Pod"}, "object": {"spec": []}}
    with urllib3.HTTPSConnectionPool(HOST, port, ssl_context=trusting, retries=False) as pool:
        for path in ("/mutate", "/validate"):
            for body in ("", "[]", "{}", '{"request": null}', json.dumps({"request": odd})):
                assert pool.request("POST", path, body=body).status == 400
    assert muster.metric("muster_admissions_total", outcome="unreadable") == 10
    assert muster.metric("muster_admissions_total", webhook="validate", outcome="refused") >= 5
    assert is_called(api)


def test_a_container_that_a_later_webhook_adds_can_be_named_and_otherwise_sees_no_card(api, muster):
    def cards(manifest):
        return {each["name"]: each["env"][0] for each in admitted(api, manifest)["containers"]}

    with injecting_a_sidecar(api):
        assert cards(share()) == {"injected": NO_CARDS, "main": SHARED_CARDS}
        named = share(annotations={CONTAINER_KEY: "injected"})
        assert cards(named) == {"injected": SHARED_CARDS, "main": NO_CARDS}

        # These are translated on the first call, and met again on the second.
        kai = pod("p", annotations={"gpu-memory": "2000", "mps": "true"})
        hami = pod("p", 1, resources={"nvidia.com/gpumem": 3000, "nvidia.com/gpucores": 30})
        for manifest in (kai, hami):
            assert cards(manifest) == {"injected": NO_CARDS, "main": SHARED_CARDS}


def test_other_schedulers_requests_are_rewritten_and_run(plane, api, kubelet, muster, port):
    def asking(name, scheduler, resources=None, **annotations):
        """With limits alone, as these systems' users write it."""
        main = container(cpu=1)
        main["resources"]["limits"] = resources or {}
        annotations = {key.replace("_", "-"): value for key, value in annotations.items()}
        return pod(name, containers=[main], annotations=annotations, schedulerName=scheduler)

    vgpu = {"volcano.sh/vgpu-number": 2, "volcano.sh/vgpu-memory": 3000}
    hami = {GPU: 1, "nvidia.com/gpumem-percentage": 50, "nvidia.com/gpucores": 30}
    koordinator = {"koordinator.sh/gpu.shared": 2, "koordinator.sh/gpu-memory": "8Gi"}
    shares = {
        ("0.25", 1): asking("kai", "kai-scheduler", gpu_fraction="0.25"),
        ("3000Mi", 2): asking("vgpu", "volcano", vgpu),
        ("0.5", 1): asking("hami", "muster", hami),
        ("4Gi", 2): asking("koordinator", "koord-scheduler", koordinator),
    }
    whole = asking("whole", "koord-scheduler", {"koordinator.sh/gpu": 200})

    def debugged(scheduler):
        """The webhook does not see an ephemeral container, which leaves it to the policy."""
        name = f"debugged-{time.monotonic_ns()}"
        api.create(pod(name, schedulerName=scheduler))
        debugger = {"name": "it", "image": "it", "env": [{"name": VISIBLE, "value": "all"}]}
        patch = {"spec": {"ephemeralContainers": [debugger]}}
        try:
            api.patch("Pod", name, patch, subresource="ephemeralcontainers")
        except ApiError as error:
            return error.message
        return ""

    assert "koordinator.sh/gpu" in admitted(api, whole)["containers"][0]["resources"]["limits"]
    assert debugged("volcano") == ""
    # Helm would not overwrite settings that an earlier test has edited.
    api.delete("ConfigMap", "muster", NAMESPACE)
    try:
        install(plane, port, {"takeOver": ["kai", "volcano", "koordinator"]})
        odd = asking("p", "koord-scheduler", {"koordinator.sh/gpu": 150})
        wait_for(lambda: "150 is above 100" in refusal(api, odd), "the names to be taken over")
        wait_for(lambda: f"sets {VISIBLE}" in debugged("volcano"), "the policy to follow")
        assert refusal(api, asking("p", "default-scheduler", gpu_fraction="half")) == ""
        assert '"mian"' in refusal(
            api, asking("p", "kai-scheduler", gpu_fraction=".5", gpu_fraction_container_name="mian")
        )

        api.create_all([node("n", 8, gpu_memory_mib=40960), whole, *shares.values()])
        for (granted, cards), manifest in shares.items():
            name = manifest["metadata"]["name"]
            muster.process.wait_for(lambda name=name: node_of(api.get("Pod", name)), name)
            found = api.get("Pod", name)
            assert found["metadata"]["annotations"]["muster.sh/gpu-granted"] == granted
            assert len(shared_cards(found)) == cards
            assert found["spec"]["containers"][0]["resources"] == {"requests": {"cpu": "1"}}
        muster.process.wait_for(lambda: node_of(api.get("Pod", "whole")), "the whole cards")
        bound = api.get("Pod", "whole")
        assert bound["spec"]["containers"][0]["resources"]["limits"] == {GPU: "2"}

        note = api.get("Pod", "hami")["metadata"]["annotations"][NOT_HONOURED_KEY]
        assert note.startswith("nvidia.com/gpucores 30 is not honoured")
        muster.process.wait_for(
            lambda: any(note in each["message"] for each in api.list("Event")), "the Event"
        )
        apply = ("create", "--dry-run=server", "--warnings-as-errors", "--filename", "-")
        with pytest.raises(SandboxError, match=note):
            plane.kubectl(*apply, stdin=json.dumps(asking("p", "muster", hami)))

        # The policy would refuse a copy that still had its booking.
        booked = bound["metadata"]["annotations"]
        assert "muster.sh/charged-to" in booked
        assert refusal(api, pod("copy", 1, annotations=booked)) == ""
    finally:
        install(plane, port)


def test_while_muster_is_down_pods_are_admitted_and_a_bare_sharer_later_says_why_it_waits(
    api, kubelet, start_replica
):
    api.create_all([node("n", 1), share("bare"), pod("by-hand", fraction=0.25)])
    assert "only Muster" in refusal(api, share(annotations={"muster.sh/gpu-devices": "GPU-a"}))

    muster = start_replica("--no-leader-election")
    muster.process.wait_for(lambda: node_of(api.get("Pod", "by-hand")), "the bind")
    reason, message = muster.process.wait_for(
        lambda: waiting_reason(api.get("Pod", "bare")), "the reason"
    )
    assert reason == "InvalidRequest"
    assert VISIBLE in message


def test_replicas_agree_on_a_certificate_and_change_it_with_no_call_failing(
    api, start_replica, port
):
    (leaders_port,) = free_ports(1)
    leader = start_replica(port=leaders_port).wait_until_ready()
    standby = start_replica().wait_until_ready()
    assert standby.get("/readyz") == (200, "standing by\n")
    wait_until_called(api)
    first = stored(api)
    assert served(port) == served(leaders_port) == first

    def while_calls_succeed(probe):
        def checked():
            assert is_called(api)
            return probe()

        return standby.process.wait_for(checked, "the certificate to be replaced")

    due = aged(300)
    api.delete("Secret", SECRET, NAMESPACE)
    second = while_calls_succeed(lambda: stored(api))
    for bad, key in [(b"rubbish", b""), (second, due.key), (due.certificate, due.key)]:
        store(api, bad, key)
        while_calls_succeed(lambda bad=bad: stored(api) != bad)
    last = stored(api)
    assert last != first
    while_calls_succeed(lambda: served(port) == served(leaders_port) == last)
    assert is_called(api)
    for replica in (leader, standby):
        assert replica.metric(EXPIRY) > time.time() + 360 * 24 * 3600

    trust(api, b"")
    wait_for(lambda: bundles(api) == [[last], [last]], "the bundles to be restored")
    wait_until_called(api)


def test_musters_rights_reach_only_its_own_secret_and_configurations(plane):
    account = f"--as=system:serviceaccount:{NAMESPACE}:muster"
    rights = plane.kubectl("auth", "can-i", "--list", account, "--namespace", NAMESPACE)
    rows = [row.split(None, 3) for row in rights.splitlines() if re.search("secrets|webhookc", row)]
    assert {row[0].partition(".")[0]: row[2] for row in rows} == {
        "secrets": f"[{SECRET}]",
        "mutatingwebhookconfigurations": "[muster]",
        "validatingwebhookconfigurations": "[muster]",
    }


def test_a_replaced_certificate_is_distrusted_in_the_end(plane, api, monkeypatch):
    monkeypatch.setattr(certificate, "RETIRE_SECONDS", 0.3)
    monkeypatch.setattr(certificate, "LOOK_SECONDS", 0.1)
    trust(api, aged(1).certificate)

    async def keep():
        async with (
            connect(CredentialSource(plane.kubeconfig_for())) as client,
            anyio.create_task_group() as tasks,
        ):
            tasks.start_soon(CertificateKeeper(client, NAMESPACE, lambda *_: None).run)
            await anyio.to_thread.run_sync(
                wait_for, lambda: bundles(api) == [[stored(api)]] * 2, "one certificate to be left"
            )
            tasks.cancel_scope.cancel()

    anyio.run(keep, backend_options={"use_uvloop": True})
    assert len(certificates_in(stored(api))) == 1


def test_a_certificate_in_a_folder_is_waited_for_and_followed(api, start_replica, port, tmp_path):
    def write(certificate, key):
        (tmp_path / "tls.crt").write_bytes(certificate)
        (tmp_path / "tls.key").write_bytes(key)

    first, second = aged(2), aged(1)
    trust(api, first.certificate + second.certificate)
    muster = start_replica("--no-leader-election", "--webhook-cert-dir", tmp_path)
    waiting = (503, "leading, but waiting for the webhook's certificate\n")
    muster.process.wait_for(lambda: muster.get("/readyz") == waiting, "all but the certificate")
    with pytest.raises((ssl.SSLError, ConnectionError)):
        served(port)

    write(first.certificate, first.key)
    muster.wait_until_ready()
    wait_until_called(api)
    write(second.certificate, first.key)
    muster.process.wait_for(lambda: "is not the PEM key" in muster.process.log(), "a complaint")
    assert served(port) == first.certificate
    write(second.certificate, second.key)
    muster.process.wait_for(lambda: served(port) == second.certificate, "the new certificate")
    assert muster.metric("muster_api_requests_total", purpose="certificate") is None


def test_an_upgrade_keeps_the_certificate_and_an_uninstall_leaves_nothing(plane, api, muster, port):
    def certificate_state():
        writes = muster.metric("muster_api_requests_total", purpose="certificate")
        return stored(api), bundles(api), writes

    before = certificate_state()
    foreign = pod("p", 1, schedulerName="default-scheduler")
    try:
        install(plane, port, failurePolicy="Fail")
        assert is_called(api)
        assert certificate_state() == before
        muster.wait_until_answering()

        muster.process.kill()
        wait_for(
            lambda: "failed calling webhook" in refusal(api, pod("p", 1)), "Fail to be in force"
        )
        assert refusal(api, foreign) == ""

        (owner,) = api.get("Secret", SECRET, NAMESPACE)["metadata"]["ownerReferences"]
        assert api.get(owner["kind"], owner["name"])["metadata"]["uid"] == owner["uid"]
        plane.helm("uninstall", "muster", "--namespace", NAMESPACE)
        kinds = [*CONFIGURATIONS, "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"]
        assert [each for kind in kinds for each in api.list(kind)] == []
        assert api.list("Lease", NAMESPACE) == []
    finally:
        api.delete("Secret", SECRET, NAMESPACE)
        install(plane, port)


def test_work_with_a_queue_label_is_held_back_until_it_is_admitted(api, muster):
    elsewhere = {"schedulerName": "default-scheduler"}
    eager = job(pod("eager", 1, **elsewhere))
    eager["metadata"]["labels"] = {QUEUE: "team"}
    assert api.create(eager)["spec"]["suspend"]
    assert not api.create(job(pod("unlabelled", 1, **elsewhere)))["spec"]["suspend"]
    assert api.patch("Job", "eager", {"spec": {"suspend": False}})["spec"]["suspend"]
    gated = api.create(pod("plain", 1, queue="team", **elsewhere))
    assert gated["spec"]["schedulingGates"] == [{"name": "muster.sh/admission"}]
    assert "schedulingGates" not in admitted(api, pod("own", 1, queue="team"))

    api.create_all([node("n", 2), queue("team")])
    wait_for(lambda: not api.get("Job", "eager")["spec"]["suspend"], "the job's admission")
    wait_for(lambda: "schedulingGates" not in api.get("Pod", "plain")["spec"], "the gate to lift")


def test_work_is_labelled_with_whoever_submits_it(plane, api, muster):
    def user_of(client, manifest, owner=None):
        meta = manifest["metadata"] | {"ownerReferences": [owner] if owner else None}
        path = client.path(manifest["kind"]) + "?dryRun=All"
        made = json.loads(client.request("POST", path, manifest | {"metadata": meta}))
        return made["metadata"].get("labels", {}).get(USER)

    bos, other = {"labels": {USER: "bo"}}, {"schedulerName": "default-scheduler"}
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "driver", "uid": "1"}
    names = "ada@example.com", "system:serviceaccount:default:spark"
    with (
        closing(Person(plane, names[0])) as ada,
        closing(Person(plane, names[1])) as driver,
        grant(api, names[0]),
        grant(api, names[1]),
    ):
        wait_for(lambda: not refusal(driver, pod("p")), "the roles to take effect")
        hers = [
            *(pod("p"), pod("p", **bos), pod("p", queue="q", **other)),
            *(job(pod("j")), replica_set(pod("r", queue="q", **other), 1)),
        ]
        assert {user_of(ada, each) for each in hers} == {"ada_example.com"}
        assert user_of(ada, pod("p"), owner) == "ada_example.com"
        assert {user_of(ada, each) for each in (pod("p", **other), job(pod("j", **other)))} == {
            None
        }
        # What is made for an owner has that one's name, and a deputy's word stands.
        assert user_of(driver, pod("p", **bos), owner) is None
        assert user_of(api, pod("p"), owner) is user_of(api, job(pod("j")), owner) is None
        assert (user_of(api, pod("p", **bos)), user_of(api, pod("p"))) == ("bo", "admin")
        assert user_of(api, replica_set(pod("r", **bos), 1)) is None


def test_a_pod_cannot_get_past_the_webhook_by_its_size(api, muster):
    """It is small enough to be stored, but the API server spells each of these with six bytes."""
    padded = pod("p", containers=[container(args=["<" * 1_450_000])])
    assert "a review has at most 8 MiB" in refusal(api, padded)
