"""Muster's ports are sent what no API server or command would, under a cap on its memory.

MUSTER_FUZZ=20 sends twenty times as many random inputs.
"""

import copy
import gzip
import json
import os
import random
import resource
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
import urllib3
from reviews import HOST, aged

from muster.answers.remote import ASK, LARGEST_QUESTION, TOKEN
from muster.objects.manifests import container, job, node, pod, queue
from muster.objects.names import GPU, QUEUE
from muster.sandbox.control_plane import NAMESPACE
from muster.sandbox.ports import free_ports
from muster.sandbox.reset import remove_nodes, remove_workloads
from muster.sandbox.scheduler import Muster
from muster.server.bodies import MOST_MARKS
from muster.server.judges import MOST_CONTAINERS
from muster.server.listening import MOST_CONNECTIONS
from muster.server.webhook import LARGEST_REVIEW

ROUNDS = int(os.environ.get("MUSTER_FUZZ", 1))
SPARE_MEMORY = 400 << 20
SECONDS = 30
PATHS = ("/profile", "/user", "/mutate", "/queue", "/validate")
SETTINGS = {
    "takeOver": ["kueue"],
    "shares": {"enforcement": "mps"},
    "profiles": {"all": {"namespaces": ["default"]}},
}


@pytest.fixture(scope="module")
def served(plane, tmp_path_factory):
    folder, pair, (hooks, asks) = tmp_path_factory.mktemp("served"), aged(0), free_ports(2)
    (folder / "tls.crt").write_bytes(pair.certificate)
    (folder / "tls.key").write_bytes(pair.key)
    (folder / "config.yaml").write_text(json.dumps(SETTINGS))
    arguments = (
        *("--no-leader-election", "--config", folder / "config.yaml"),
        *("--webhook-listen", f"{HOST}:{hooks}", "--webhook-cert-dir", folder),
        *("--query-listen", f"{HOST}:{asks}"),
    )
    plane.api.create_all([node("n", 2), queue("q"), pod("runs", 2), pod("waits", 1, queue="q")])
    with ExitStack() as stack:
        muster = stack.enter_context(Muster(plane, *arguments, forked=True)).wait_until_answering()
        notes = plane.api.get("Lease", "muster-queries", NAMESPACE)["metadata"]["annotations"]
        pid = muster.process.pid
        data = int(Path(f"/proc/{pid}/statm").read_text().split()[5]) * resource.getpagesize()
        resource.prlimit(pid, resource.RLIMIT_DATA, (data + SPARE_MEMORY,) * 2)

        def poster(port, certificate, **headers):
            tls = ssl.create_default_context(cadata=certificate)
            tls.check_hostname = False
            options = {"retries": False, "timeout": SECONDS, "assert_hostname": False}
            pool = urllib3.HTTPSConnectionPool(HOST, port, ssl_context=tls, maxsize=32, **options)
            stack.enter_context(pool)
            return lambda path, body, **more: pool.urlopen("POST", path, body, headers | more)

        yield SimpleNamespace(
            muster=muster,
            review=poster(hooks, pair.certificate.decode()),
            ask=poster(asks, notes["muster.sh/certificate"], **{TOKEN: plane.token_for()}),
        )
    remove_workloads(plane.api)
    remove_nodes(plane.api)
    plane.api.delete_all("Lease", NAMESPACE)


@pytest.fixture(autouse=True)
def unharmed(served):
    yield
    assert served.muster.get("/readyz") == (200, "leading\n")
    assert [line for line in served.muster.process.log().splitlines() if '"error"' in line] == []


def review(manifest):
    request = {"uid": "1", "operation": "CREATE", "kind": {"kind": manifest["kind"]}}
    request |= {"namespace": "default", "userInfo": {"username": "ada"}, "object": manifest}
    return {"request": request}


def encoded(value):
    return json.dumps(value, separators=(",", ":")).encode()


def cause(response):
    return response.json()["response"]["status"]["message"]


def test_a_body_past_a_limit_is_refused_with_the_limit(served):
    crowded = b"[" + b"[]," * MOST_MARKS + b"0]"
    for post, path, largest in [
        (served.review, "/queue", LARGEST_REVIEW),
        (served.ask, ASK, LARGEST_QUESTION),
    ]:
        for body, words in [
            (b" " * (largest + 1), f"at most {largest >> 20} MiB"),
            (iter([b" " * largest, b" "]), f"at most {largest >> 20} MiB"),
            (crowded, f"at most {MOST_MARKS} brackets"),
        ]:
            response = post(path, body, Connection="close")
            assert (response.status, words in response.data.decode()) == (413, True)
        packed = gzip.compress(encoded(review(pod("p")) | {"ask": "queues"}))
        assert post(path, packed, **{"Content-Encoding": "gzip"}).status == 400
        assert post(path, b"[" * 100_000).status == 400


def test_a_pod_that_cannot_be_given_its_cards_is_refused_and_not_left_to_the_policy(served):
    many = [container(f"c{n}") for n in range(MOST_CONTAINERS + 1)]
    assert "257 containers" in cause(
        served.review("/mutate", encoded(review(pod("p", containers=many))))
    )
    deep = encoded(review(pod("p", hostname="DEEP"))).replace(b'"DEEP"', b"[" * 5000 + b"]" * 5000)
    assert "cannot read this pod" in cause(served.review("/mutate", deep))


def test_the_dearest_bodies_are_answered_many_at_once(served):
    mounts = [{"name": "v", "mountPath": f"/{n}"} for n in range(60_000)]
    sharer = pod("p", fraction=0.5, cards=1024, containers=[container(volumeMounts=mounts)])
    hollow = job(pod("j", queue="q", hostAliases=[{}] * (MOST_MARKS // 2 - 100)))
    hollow["metadata"]["labels"] = {QUEUE: "q"}
    padded = encoded(review(pod("p", hostname="x" * (LARGEST_REVIEW - 1000))))
    calls = [("/mutate", encoded(review(sharer))), ("/queue", encoded(review(hollow)))]
    with ThreadPoolExecutor(14) as threads:
        answers = threads.map(
            lambda call: served.review(*call), [*calls, *[("/user", padded)] * 12]
        )
        assert {each.json()["response"]["allowed"] for each in answers} == {True}


def test_connections_that_say_nothing_or_no_http_keep_nobody_out(served):
    with ExitStack() as stack:
        connect = lambda: stack.enter_context(  # noqa: E731
            socket.create_connection((HOST, served.muster.port), SECONDS)
        )
        first, *_ = [connect() for _ in range(MOST_CONNECTIONS)]
        assert served.muster.get("/healthz") == (200, "ok\n")
        with suppress(ConnectionResetError):
            assert first.recv(1) == b""
        for rubbish in (b"\x16\x03\x01 no\r\n\r\n", b"GET / HTTP/1.1\r\nA: " + b"a" * 9000):
            (stranger := connect()).sendall(rubbish)
            assert b" 400 " in stranger.recv(100)


ODD = [
    *(None, True, 0, -1, 0.5, 2**63, 2**64 - 1, 1e308, [], {}, [None], [{}], {"": None}, [[[]]]),
    *("", " ", "0", "-1", "0.5", "1e99", "9" * 5000, "99999999999999999999E", "é\0\n~/", "\ud800"),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "default", "muster", "Exclusive"),
]


def spoilt(value, dice):
    """With up to three parts removed, replaced, or put in each other's place."""
    value = copy.deepcopy(value)
    for _ in range(dice.randint(1, 3)):
        places, open_ = [], [value]
        for holder in open_:
            for key in holder if isinstance(holder, dict) else range(len(holder)):
                places.append((holder, key))
                open_ += [holder[key]] * isinstance(holder[key], dict | list)
        if not places:
            break
        (holder, key), (other, at) = dice.choices(places, k=2)
        if dice.random() < 0.2:
            del holder[key]
        else:
            holder[key] = copy.deepcopy(other[at] if dice.random() < 0.2 else dice.choice(ODD))
    body = encoded(value)
    return body[: dice.randrange(len(body))] if dice.random() < 0.02 else body


CPU = {
    "name": "CPU",
    "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu", "divisor": "1m"}},
}
QUEUED = job(pod("j", 1, max_runtime="1h", schedulerName="other"), 2)
QUEUED["metadata"]["labels"] = {QUEUE: "q"}
MANIFESTS = [
    pod("p", fraction=0.5, cards=2, group="g", min_member=2, annotations={"gpu-fraction": "0.5"}),
    pod("p", resources={GPU: 1, "nvidia.com/gpumem": 3000, "nvidia.com/gpucores": 30}),
    pod("p", resources={"koordinator.sh/gpu": 200}, labels={"muster.sh/user": "bo"}),
    pod("p", cpu=2, labels={"muster.sh/qos": "Exclusive"}, tolerations=[{"operator": "Exists"}]),
    pod("p", queue="q", schedulerName="other", containers=[container(cpu=1, env=[CPU])]),
    QUEUED,
]
QUESTIONS = [
    {"ask": "jobs", "namespace": "default", "queue": "q", "waiting": False, "limit": 5},
    {"ask": "explain", "namespace": "default", "kind": "pod", "name": "waits", "home": "default"},
    {"ask": "nodes", "names": ["n"]},
    {"ask": "overview", "limit": 10},
    {"ask": "forecast", "settings": None, "horizon": 3600, "assumedRuntime": 60},
    {"ask": "usage", "since": "2026-01-01T00:00:00Z", "until": "2036-01-01T00:00:00Z"}
    | {"by": ["user"], "every": "day", "queue": "q"},
    *(
        {"ask": "what-if", "objects": [each], "drain": ["n"], "settings": None, "thorough": True}
        for each in (MANIFESTS[0], QUEUED, node("m", 2), queue("q", limit={GPU: 1}, weight=2))
    ),
]


def test_no_review_is_a_fault_of_the_server(served):
    seen = set()
    for seed in range(400 * ROUNDS):
        dice = random.Random(seed)
        path, body = dice.choice(PATHS), spoilt(review(dice.choice(MANIFESTS)), dice)
        status = served.review(path, body).status
        assert status in (200, 400), (seed, path, body)
        seen.add((path, status))
    assert len(seen) == 2 * len(PATHS)


def test_no_question_is_a_fault_of_the_server(served):
    seen = set()
    for seed in range(50 * ROUNDS):
        dice = random.Random(seed)
        response = served.ask(ASK, body := spoilt(dice.choice(QUESTIONS), dice))
        assert response.status in (200, 400), (seed, body, response.data)
        if response.status == 200:
            seen.add("error" in json.loads(gzip.decompress(response.data)))
    assert seen == {True, False}
