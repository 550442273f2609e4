"""Who may ask what, and by which way."""

import asyncio
import gzip
import json
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import anyio
import pytest
import yaml
from typer.testing import CliRunner

from muster.answers import NotFound, Target, opening, remote
from muster.answers.opening import open_oracle
from muster.answers.remote import LARGEST_QUESTION, TOKEN, post_directly
from muster.cli import app
from muster.cluster.client import Client, connect
from muster.cluster.credentials import CredentialSource
from muster.cluster.failures import BadQuestion, Unanswerable
from muster.cluster.kinds import UnknownKind, read_kinds
from muster.cluster.signpost import Signpost
from muster.config import Settings
from muster.controllers.key_pair import KeyPair
from muster.objects.manifests import job, namespace, node, pod, queue
from muster.objects.pods import node_of, waiting_reason
from muster.sandbox.control_plane import NAMESPACE
from muster.sandbox.polling import wait_for
from muster.sandbox.ports import free_ports
from muster.sandbox.reset import remove_nodes, remove_workloads
from muster.sandbox.scheduler import Muster

pytestmark = pytest.mark.anyio

OURS, THEIRS = "access-ours", "access-secret"
POD_IP = "192.0.2.10"
"""Reserved for documentation. Only the test's tunnel is ever asked for it."""

JOBS = {"ask": "jobs", "namespace": None, "queue": None, "waiting": False, "limit": None}
EXPLAIN = {"ask": "explain", "namespace": OURS, "kind": "pod", "name": "our-waiter"}
STEADY = [
    JOBS,
    EXPLAIN,
    {"ask": "queues", "namespace": None},
    {"ask": "nodes", "namespace": None, "names": []},
    {"ask": "overview", "namespace": None, "limit": 10},
    {"ask": "explain", "namespace": None, "kind": "queue", "name": "shared"},
    {"ask": "what-if", "namespace": OURS, "objects": [], "drain": ["n"], "settings": None},
]
FORECAST = {
    "ask": "forecast",
    "namespace": None,
    "settings": None,
    "horizon": 3600,
    "assumedRuntime": 60,
}
USAGE = {
    "ask": "usage",
    "namespace": None,
    "since": (datetime.now(UTC) - timedelta(days=1)).isoformat(),
    "until": None,
    "by": ["namespace"],
    "every": None,
    "queue": None,
}


@pytest.fixture
def anyio_backend():
    return "asyncio", {"use_uvloop": True}


@pytest.fixture(scope="module")
def scene(plane):
    """Each namespace has a pod that runs and one that waits. `reader` may read pods in ours."""
    api = plane.api
    if not api.find("Namespace", OURS):
        api.create_all([namespace(OURS), namespace(THEIRS)])
        account = {"kind": "ServiceAccount", "name": "reader", "namespace": "default"}
        named = {"metadata": {"name": "reader", "namespace": OURS}}
        rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list", "watch"]}
        api.create_all(
            [
                {"kind": "ServiceAccount", "metadata": {"name": "reader"}},
                {"kind": "ServiceAccount", "metadata": {"name": "stranger"}},
                {"kind": "Role", **named, "rules": [rule]},
                {
                    "kind": "RoleBinding",
                    **named,
                    "roleRef": {"kind": "Role", "name": "reader"},
                    "subjects": [account],
                },
            ]
        )
    api.create_all([node("n", 2, labels={"a.io/rack": "1", "a.io/row": "1"}), queue("shared")])
    work = [
        (THEIRS, "secret-runner", 1),
        (OURS, "our-runner", 1),
        (THEIRS, "secret-waiter", 2),
        (OURS, "our-waiter", 2),
    ]
    for where, name, gpus in work:
        api.create(pod(name, gpus, namespace=where, queue="shared"))

    reader = plane.kubeconfig_for("reader", "default")
    content = yaml.safe_load(reader.read_text())
    content["contexts"][0]["context"]["namespace"] = OURS
    reader.write_text(yaml.safe_dump(content))
    token = content["users"][0]["user"]["token"]
    shared = SimpleNamespace(
        leader=None, admin=Target(plane.kubeconfig), reader=Target(reader), token=token
    )
    yield shared
    if shared.leader:
        shared.leader.process.kill()
    remove_workloads(api)
    remove_nodes(api)
    api.delete_all("Lease", NAMESPACE)


@pytest.fixture
def world(plane, scene):
    """With a leader, which is kept for the next test unless this one ends it."""
    api = plane.api

    def has_settled():
        return all(node_of(each) or waiting_reason(each) for each in api.list("Pod"))

    if not scene.leader or scene.leader.process.returncode is not None:
        api.delete_all("Lease", NAMESPACE)
        scene.leader = Muster(plane, forked=True).wait_until_answering()
        scene.leader.process.wait_for(has_settled, "the pods to be decided")
        notes = api.get("Lease", "muster-queries", NAMESPACE)["metadata"]["annotations"]
        scene.signpost = Signpost(notes["muster.sh/address"], notes["muster.sh/certificate"], "")
    yield scene
    print(scene.leader.process.log()[-3000:])


async def ask(target, question):
    async with open_oracle(target) as oracle:
        return await oracle.ask(question)


def names(answer):
    return {each["name"] for each in answer["jobs"]}


async def test_a_user_of_one_namespace_sees_its_jobs_and_no_name_from_another(world):
    async with open_oracle(world.reader) as reader, open_oracle(world.admin) as admin:
        assert (reader.namespace, admin.namespace) == (OURS, "default")
        assert names(await reader.ask(JOBS)) == {"our-runner", "our-waiter"}
        shown_to_admin = set()
        for question in (*STEADY, USAGE):
            answer = await reader.ask(question | {"visible": None})
            assert (answer["source"], answer["onlyNamespaces"]) == ("scheduler", [OURS])
            assert "secret" not in json.dumps(answer), question
            whole = await admin.ask(question)
            assert "onlyNamespaces" not in whole
            if "secret" in json.dumps(whole):
                shown_to_admin.add(question["ask"])
        assert shown_to_admin >= {"jobs", "explain", "nodes", "overview", "what-if"}

        with pytest.raises(NotFound) as missing:
            await reader.ask(EXPLAIN | {"name": "secret-waite"})
        assert "secret-waiter" not in str(missing.value)
        for question in (
            EXPLAIN | {"namespace": THEIRS, "name": "secret-waiter"},
            STEADY[-1] | {"objects": [pod("new", namespace=THEIRS)]},
        ):
            with pytest.raises(Unanswerable, match=f'may not list pods in namespace "{THEIRS}"'):
                await reader.ask(question)
        with pytest.raises(BadQuestion, match="every namespace"):
            await reader.ask(FORECAST)
        with pytest.raises(BadQuestion, match=r'settings: placment: .*did you mean "placement"'):
            await reader.ask(STEADY[-1] | {"settings": {"placment": {}}})
        assert await admin.ask(FORECAST | {"settings": json.loads(Settings().to_json())})


async def test_nothing_is_told_without_a_good_token_and_a_right(plane, world):
    async def post(token, body=None):
        headers = {TOKEN: token} if token else {}
        response = await post_directly(world.signpost, body or json.dumps(JOBS).encode(), headers)
        assert b"-runner" not in response.body
        return response.status

    assert [await post(token) for token in ("", "not-a-token")] == [401, 401]
    assert await post(plane.token_for("stranger", "default")) == 403
    for bad in (b"{", b"[]", b'{"ask": {}}', b'{"ask": "jobs", "namespace": ["a"]}'):
        assert await post(world.token, bad) == 400
    assert await post(world.token, b" " * (LARGEST_QUESTION + 1)) == 413

    told = "".join(world.leader.get(page)[1] for page in ("/metrics", "/healthz", "/readyz"))
    assert 'muster_queries_total{outcome="refused",question="unknown"}' in told
    assert not any(word in told for word in ("-runner", "-waiter", THEIRS))
    assert world.leader.get(remote.ASK)[0] == 404
    assert not any(token in world.leader.process.log() for token in (world.token, "not-a-token"))


async def test_a_token_goes_only_to_the_server_that_has_the_leases_certificate(world):
    question = json.dumps(JOBS | {"namespace": OURS}).encode()
    response = await post_directly(world.signpost, question, {TOKEN: world.token})
    assert names(json.loads(gzip.decompress(response.body))) == {"our-runner", "our-waiter"}

    another = KeyPair.make(["muster"], datetime.now(UTC)).certificate.decode()
    for certificate, said in ((another, "not trusted"), ("", "holds no certificate")):
        signpost = replace(world.signpost, certificate=certificate)
        assert said in (await post_directly(signpost, question, {TOKEN: world.token})).message


@asynccontextmanager
async def behind_the_service(plane, port):
    """Gives the Service a pod, and stands in for the network between it and the API server."""
    api, asked_for, relays = plane.api, [], []

    async def copy(source, sink):
        try:
            with suppress(ConnectionError):
                while chunk := await source.read(1 << 16):
                    sink.write(chunk)
        finally:
            sink.close()

    async def tunnel(reader, writer):
        asked_for.append((await reader.readuntil(b"\r\n\r\n")).split()[1].decode())
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        relays.extend(
            map(asyncio.create_task, (copy(reader, far_writer), copy(far_reader, writer)))
        )

    replica = api.create(pod("replica", namespace=NAMESPACE, schedulerName="none"))["metadata"]
    api.patch("Pod", "replica", {"status": {"podIP": POD_IP}}, NAMESPACE, "status")
    reference = {"kind": "Pod", **{key: replica[key] for key in ("namespace", "name", "uid")}}
    subset = {
        "addresses": [{"ip": POD_IP, "targetRef": reference}],
        "ports": [{"name": "queries", "port": 8443}],
    }
    named = {"metadata": {"name": "muster", "namespace": NAMESPACE}}
    api.create({"kind": "Endpoints", **named, "subsets": [subset]})
    server = await asyncio.start_unix_server(tunnel, plane.tunnel)
    try:
        yield asked_for
    finally:
        api.delete("Endpoints", "muster", NAMESPACE)
        api.delete("Pod", "replica", NAMESPACE)
        server.close()
        for relay in relays:
            relay.cancel()
        await asyncio.gather(*relays, return_exceptions=True)


async def test_a_question_goes_through_the_service_proxy_and_a_standby_to_the_leader(plane, world):
    (port,) = free_ports(1)
    with Muster(plane, "--query-listen", f"127.0.0.1:{port}", forked=True) as standby:
        standby.wait_until_ready().process.wait_for(
            lambda: "taking questions" in standby.process.log(), "the standby's certificate"
        )
        async with behind_the_service(plane, port) as asked_for:
            answer = await ask(world.reader, JOBS)
            assert (answer["source"], names(answer)) == ("scheduler", {"our-runner", "our-waiter"})
            assert set(asked_for) == {f"{POD_IP}:8443"}
            assert standby.metric("muster_queries_total", outcome="forwarded") == 1
            assert not standby.metric("muster_query_cpu_seconds_total")
            assert world.leader.metric("muster_query_cpu_seconds_total")
            with pytest.raises(Unanswerable, match="may not list pods"):
                await ask(world.reader, EXPLAIN | {"namespace": THEIRS})

            async with connect(CredentialSource(world.reader.kubeconfig)) as client:
                services = f"/api/v1/namespaces/{NAMESPACE}/services"
                for other in ("muster:http", "https:muster:webhook"):
                    assert (
                        await client.request("POST", f"{services}/{other}/proxy/")
                    ).status == 403
                path = f"{services}/https:muster:queries/proxy{remote.ASK}"
                twice = {TOKEN: world.token, "X-Muster-Forwarded": "true"}
                body = json.dumps(EXPLAIN).encode()
                assert (
                    b"standing by" in (await client.request("POST", path, body, headers=twice)).body
                )


async def test_a_manifest_is_tried_out_with_the_users_own_rights(plane, world):
    api = plane.api
    stored_job = job(pod("stored", namespace=OURS), suspend=True)
    api.create(stored_job)
    quota = {"metadata": {"name": "none", "namespace": THEIRS}, "spec": {"hard": {"pods": 0}}}
    api.create({"kind": "ResourceQuota", **quota})
    status = {"status": {"hard": {"pods": 0}, "used": {"pods": 0}}}
    api.patch("ResourceQuota", "none", status, THEIRS, "status")
    try:
        async with open_oracle(world.admin) as admin, open_oracle(world.reader) as reader:
            assert (await admin.try_out(pod("new"), exists=False))["spec"]["dnsPolicy"]
            changed = await admin.try_out(queue("shared", weight=3), exists=True)
            assert changed["spec"]["weight"] == 3
            stored_job["spec"]["suspend"] = False
            assert not (await admin.try_out(stored_job, exists=True))["spec"]["suspend"]
            assert (await admin.find("batch/v1", "Job", OURS, "stored"))["spec"]["suspend"]
            assert await admin.find("v1", "Pod", "default", "new") is None
            for manifest, said in (
                (pod("new", nodeSelectr={}), 'unknown field "spec.nodeSelectr"'),
                (pod("new", restartPolicy="Seldom"), "spec.restartPolicy"),
                (pod("new", namespace="access-our"), f'not found; did you mean "{OURS}"'),
                (pod("new", namespace=THEIRS), "exceeded quota"),
                (pod("new") | {"kind": "Jobb"}, 'did you mean kind "Job" of apiVersion "batch/v1"'),
            ):
                with pytest.raises(BadQuestion, match=said):
                    await admin.try_out(manifest, exists=False)

            assert await reader.try_out(pod("new", namespace=OURS), exists=False) is None
            assert await reader.find("v1", "Pod", OURS, "our-runner")
            assert await reader.find("v1", "Pod", THEIRS, "secret-runner") is None
    finally:
        api.delete("ResourceQuota", "none", THEIRS)
        api.delete("Job", "stored", OURS, propagationPolicy="Background")

    async with connect(CredentialSource(world.reader.kubeconfig)) as client:
        kinds = await read_kinds(client)
    assert kinds.named("deploy").path("a", "b") == "/apis/apps/v1/namespaces/a/deployments/b"
    assert kinds.named("Queue").path("a") == "/apis/muster.sh/v1alpha1/queues"
    with pytest.raises(UnknownKind, match='did you mean "deployment"'):
        kinds.named("deploymnt")


async def test_without_a_token_the_answer_is_computed_locally(world, monkeypatch, capsys):
    monkeypatch.setattr(Client, "token", None)
    assert (await ask(world.admin, JOBS))["source"] == "local"
    assert "MUSTER_TOKEN" in capsys.readouterr().err
    monkeypatch.setenv("MUSTER_TOKEN", world.token)
    assert (await ask(world.admin, EXPLAIN))["onlyNamespaces"] == [OURS]


async def test_a_wrong_address_or_namespace_is_named(plane, world, tmp_path):
    with pytest.raises(BadQuestion, match=f'did you mean "{NAMESPACE}"'):
        await ask(replace(world.admin, muster_namespace="muster-sytem"), JOBS)
    closed = f"https://127.0.0.1:{free_ports(1)[0]}"
    (tmp_path / "away").write_text(plane.kubeconfig.read_text().replace(plane.server, closed))
    with pytest.raises(Unanswerable, match=f"cannot reach the cluster: no answer from {closed}"):
        await ask(Target(tmp_path / "away"), JOBS)


def test_commands_suggest_a_namespace_and_go_by_the_one_that_is_named(plane, world):
    def muster(words, kubeconfig):
        return CliRunner().invoke(app, words.split(), env={"KUBECONFIG": str(kubeconfig)})

    for words in ("jobs", "explain a", "usage", "submit --image i", "cancel a"):
        result = muster(f"{words} -n access-our", plane.kubeconfig)
        assert f'did you mean "{OURS}"?' in result.stderr, words
        assert result.exit_code == (0 if words == "usage" else 2)

    # Its context names no namespace, and it has rights in none but ours.
    homeless = plane.kubeconfig_for("reader", "default")
    assert muster(f"usage -A -n {OURS}", homeless).exit_code == 0


def timeless(answer):
    if isinstance(answer, dict):
        return {key: timeless(answer[key]) for key in answer.keys() - {"time", "source"}}
    return answer


async def test_an_administrator_gets_the_same_answers_without_the_scheduler(
    plane, world, monkeypatch, capsys
):
    monkeypatch.setattr(opening, "RETRY_SECONDS", 0)
    async with open_oracle(world.admin) as admin:
        with monkeypatch.context() as hurried, world.leader.process.frozen():
            hurried.setattr(remote, "_PING_SECONDS", 0.1)
            assert (await admin.ask(JOBS))["source"] == "local"
        before = [await admin.ask(question) for question in STEADY]
        assert {each["source"] for each in before} == {admin.source} == {"scheduler"}

        world.leader.process.kill()
        versions = [each["metadata"]["resourceVersion"] for each in plane.api.list("Pod")]
        after = [await admin.ask(question) for question in STEADY]
        assert {each["source"] for each in after} == {admin.source} == {"local"}
        assert list(map(timeless, after)) == list(map(timeless, before))
        assert [each["metadata"]["resourceVersion"] for each in plane.api.list("Pod")] == versions

        plane.api.create(pod("late", 1, namespace=OURS))
        with anyio.fail_after(60):
            while "late" not in names(await admin.ask(JOBS)):  # noqa: ASYNC110
                await anyio.sleep(0.01)
        plane.api.delete("Pod", "late", OURS)
    output = capsys.readouterr()
    (note,) = output.err.splitlines()
    assert note.startswith("muster: computed locally; the scheduler gives no answer (it is silent")
    assert not output.out

    with pytest.raises(Unanswerable, match=r"scheduler gives no answer.*locally: .*forbidden"):
        await ask(world.reader, JOBS)


async def test_a_local_engine_follows_the_settings_and_needs_all_but_foreign_kinds(plane, scene):
    api = plane.api
    groups = ("", "muster.sh", "batch", "policy")
    groups += tuple(f"{each}.k8s.io" for each in ("scheduling", "storage", "resource"))

    def may_list_budgets():
        right = {"verb": "list", "group": "policy", "resource": "poddisruptionbudgets"}
        spec = {"user": "system:serviceaccount:default:auditor", "resourceAttributes": right}
        review = api.create({"kind": "SubjectAccessReview", "metadata": {}, "spec": spec})
        return review["status"]["allowed"]

    def grant(groups):
        rule = {"apiGroups": groups, "resources": ["*"], "verbs": ["list", "watch"]}
        role = {"metadata": {"name": "auditor"}, "rules": [rule]}
        api.request("PUT", api.path("ClusterRole", "auditor"), role)
        wait_for(lambda: may_list_budgets() == ("policy" in groups), "the role to be in force")

    def configure(text):
        api.patch("ConfigMap", "muster", {"data": {"config.yaml": text}}, NAMESPACE)

    async def until_levels_are(levels):
        with anyio.fail_after(60):
            while (await auditor.ask(STEADY[3]))["levels"] != levels:  # noqa: ASYNC110
                await anyio.sleep(0.01)

    installed = api.get("ConfigMap", "muster", NAMESPACE)["data"]["config.yaml"]
    if scene.leader:
        scene.leader.process.kill()
    account = {"kind": "ServiceAccount", "name": "auditor", "namespace": "default"}
    role = {"roleRef": {"kind": "ClusterRole", "name": "auditor"}, "subjects": [account]}
    for each in ({"kind": "ServiceAccount"}, {"kind": "ClusterRoleBinding", **role}):
        api.create(each | {"metadata": {"name": "auditor"}})
    grant(groups)
    target = Target(plane.kubeconfig_for("auditor", "default"), local=True)
    try:
        async with open_oracle(target) as auditor:
            await until_levels_are([])
            configure("topology: {levels: [a.io/rack]}")
            await until_levels_are(["a.io/rack"])
            configure("{topology: {levels: [a.io/row]}, takeOver: [kai]}")
            await until_levels_are(["a.io/row"])
        grant(groups[:3])
        with pytest.raises(Unanswerable, match=r"cannot list \w+: .*forbidden"):
            await ask(target, JOBS)
    finally:
        configure(installed)
        api.delete("ClusterRoleBinding", "auditor")
