import json
from contextlib import asynccontextmanager

import anyio
import pytest
from structlog.testing import capture_logs

from muster.cluster import discovery, watch
from muster.cluster.discovery import Discovery
from muster.cluster.watch import Source, Watch
from muster.objects.manifests import node
from muster.sandbox.faulty_proxy import altered, answer, go_silent, hang_up

pytestmark = pytest.mark.anyio

NODES = Source("nodes", "/api/v1/nodes")
LIST = r"^GET /api/v1/nodes\?limit"
WATCH = r"^GET /api/v1/nodes\?watch"


class Mirror:
    """A sink that keeps the objects, and notes each change in whether they can be trusted."""

    def __init__(self):
        self.objects = {}
        self.history = []
        self.page_sizes = []

    def begin_sync(self, kind):
        self._listed = {}
        if self.history[-1:] != ["stale"]:
            self.history.append("stale")

    def sync(self, kind, page):
        found = json.loads(page) if page else {"items": [], "metadata": {"resourceVersion": ""}}
        self._listed |= {item["metadata"]["name"]: item for item in found["items"]}
        self.page_sizes.append(len(found["items"]))
        token = found["metadata"].get("continue", "")
        if not token:
            self.objects = self._listed
            self.history.append("synced" if page else "absent")
        return found["metadata"]["resourceVersion"], token

    def ingest(self, kind, lines):
        assert lines.endswith(b"\n")
        version = None
        for event in map(json.loads, lines.splitlines()):
            item = event["object"]
            if event["type"] == "ERROR":
                return version, (item["code"], item["message"])
            version = item["metadata"]["resourceVersion"]
            if event["type"] == "DELETED":
                del self.objects[item["metadata"]["name"]]
            elif event["type"] != "BOOKMARK":
                self.objects[item["metadata"]["name"]] = item
        return version, None


@pytest.fixture
def mirrored(api, client, until):
    @asynccontextmanager
    async def mirrored(source=NODES):
        mirror, groups = Mirror(), Discovery(client)
        async with anyio.create_task_group() as tasks:
            if source.optional:
                tasks.start_soon(groups.run)
            tasks.start_soon(Watch(client, source, mirror, groups).run)
            await until(lambda: len(mirror.history) > 1)
            yield mirror
            tasks.cancel_scope.cancel()

    return mirrored


def padded(name, size):
    manifest = node(name)
    manifest["metadata"]["annotations"] = {"padding": "x" * size}
    return manifest


@pytest.fixture
def small_pages(monkeypatch, api):
    monkeypatch.setattr(watch, "FIRST_PAGE", 12)
    monkeypatch.setattr(watch, "PAGE_BYTES", 100_000)
    api.create_all(padded(f"n{index}", 20_000) for index in range(25))


async def test_a_list_is_current_and_paged_to_suit_the_objects(small_pages, mirrored, proxy):
    async with mirrored() as mirror:
        assert len(mirror.objects) == 25
    assert mirror.page_sizes == [12, 10, 3]
    assert all("resourceVersion" not in request.url.query for request in proxy.seen(LIST))


async def test_an_expired_continue_token_starts_the_list_again(small_pages, mirrored, proxy):
    proxy.on("continue=", answer(410), times=1)
    async with mirrored() as mirror:
        assert len(mirror.objects) == 25
    assert mirror.page_sizes == [12, 12, 10, 3]


async def test_a_throttled_page_does_not_start_the_list_again(small_pages, mirrored, proxy):
    proxy.on("continue=", answer(429), times=2)
    async with mirrored() as mirror:
        assert len(mirror.objects) == 25
    assert mirror.page_sizes == [12, 10, 3]


async def test_a_closed_watch_resumes_from_the_last_event(api, mirrored, proxy, until):
    async with mirrored() as mirror:
        version = api.create(node("first"))["metadata"]["resourceVersion"]
        await until(lambda: "first" in mirror.objects)
        proxy.end_watches()
        await until(lambda: len(proxy.seen(WATCH)) == 2)
        api.create(node("second"))
        await until(lambda: "second" in mirror.objects)
    assert proxy.seen(WATCH)[1].url.query["resourceVersion"] == version
    assert mirror.history == ["stale", "synced"]


async def test_a_bookmark_moves_a_quiet_watch_on(api, mirrored, proxy, until, monkeypatch):
    monkeypatch.setattr(watch, "WATCH_SECONDS", (4, 4))
    async with mirrored(NODES._replace(name="absent")) as mirror:
        version = int(api.create(node("other"))["metadata"]["resourceVersion"])
        await until(
            lambda: any(
                int(request.url.query["resourceVersion"]) >= version
                for request in proxy.seen(WATCH)
            )
        )
    assert mirror.objects == {}
    assert mirror.history == ["stale", "synced"]


async def test_a_long_line_that_comes_in_pieces_arrives_whole(api, mirrored, proxy, until):
    proxy.on(WATCH, altered(piece=7001))
    async with mirrored() as mirror:
        api.create_all(padded(name, 250_000) for name in "abc")
        await until(lambda: len(mirror.objects) == 3)
    assert len(mirror.objects["b"]["metadata"]["annotations"]["padding"]) == 250_000
    assert mirror.history == ["stale", "synced"]


@pytest.mark.parametrize(
    "fault",
    [hang_up, answer(500), answer(429), answer(200, ""), answer(200, '{"type": "ADD')],
    ids=["reset", "500", "429", "closed at once", "cut short"],
)
async def test_a_brief_failure_costs_no_list(api, mirrored, proxy, until, fault):
    proxy.on(WATCH, fault, times=3)
    async with mirrored() as mirror:
        api.create(node("late"))
        await until(lambda: "late" in mirror.objects)
    assert mirror.history == ["stale", "synced"]


@pytest.mark.parametrize(
    "fault",
    [answer(410), answer(504), answer(200, "<html>\n")],
    ids=["410", "too new", "unreadable"],
)
async def test_a_watch_that_cannot_resume_lists_afresh(api, mirrored, proxy, until, fault):
    proxy.on(WATCH, fault, times=1)
    async with mirrored() as mirror:
        await until(lambda: len(mirror.history) == 4)
        api.create(node("late"))
        await until(lambda: "late" in mirror.objects)
    assert mirror.history == ["stale", "synced", "stale", "synced"]


async def test_a_version_that_the_server_has_forgotten_lists_afresh(mirrored, proxy, until):
    # A custom kind's history begins only when its CRD is installed, well after version 1.
    proxy.on("watch=true", altered(resourceVersion="1"), times=1)
    with capture_logs() as lines:
        async with mirrored(Source("queues", "/apis/muster.sh/v1alpha1/queues")) as mirror:
            await until(lambda: len(mirror.history) == 4)
    assert "too old resource version" in lines[0]["cause"]
    assert mirror.history == ["stale", "synced", "stale", "synced"]


async def test_a_server_that_is_back_from_a_backup_is_listed_afresh(api, mirrored, proxy, until):
    before_the_restore = {"items": [node("lost")], "metadata": {"resourceVersion": str(10**12)}}
    proxy.on(LIST, answer(200, json.dumps(before_the_restore)), times=1)
    proxy.on(WATCH, hang_up, times=2)
    with capture_logs() as lines:
        async with mirrored() as mirror:
            api.create(node("new"))
            await until(lambda: list(mirror.objects) == ["new"])
    assert "Too large resource version" in lines[-1]["cause"]


async def test_a_silent_connection_is_given_up(mirrored, proxy, until, monkeypatch):
    monkeypatch.setattr(watch, "WATCH_SECONDS", (1, 1))
    monkeypatch.setattr(watch, "OVERDUE_SECONDS", 0)
    proxy.on(WATCH, go_silent, times=1)
    async with mirrored() as mirror:
        await until(lambda: len(mirror.history) >= 4)
    assert mirror.history[:4] == ["stale", "synced", "stale", "synced"]


async def test_a_view_is_stale_while_the_server_is_away(api, mirrored, proxy, until, monkeypatch):
    monkeypatch.setattr(watch, "STALE_SECONDS", 0.2)
    api.create(node("old"))
    async with mirrored() as mirror:
        await until(lambda: proxy.seen(WATCH))
        proxy.on("", hang_up)
        await until(lambda: proxy.end_watches() or mirror.history[-1] == "stale")
        api.delete("Node", "old")
        api.create(node("new"))
        proxy.heal(hang_up)
        await until(lambda: mirror.history[-1] == "synced")
    assert list(mirror.objects) == ["new"]


async def test_a_missing_right_is_named_once_and_retried(client, proxy, until):
    mirror = Mirror()
    with capture_logs() as lines:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(Watch(client, Source("services", "/api/v1/services"), mirror).run)
            await until(lambda: len(proxy.seen("services")) >= 3)
            tasks.cancel_scope.cancel()
    (line,) = lines
    assert 'cannot list resource "services"' in line["cause"]
    assert "grant list on /api/v1/services" in line["fix"]
    assert "synced" not in mirror.history


async def test_an_absent_kind_is_reported_once(mirrored, proxy, until, monkeypatch):
    monkeypatch.setattr(discovery, "POLL_SECONDS", 0.01)
    with capture_logs() as lines:
        async with mirrored(Source("queues", "/apis/muster.sh/v9/queues", optional=True)) as mirror:
            await until(lambda: len(proxy.seen("^GET /apis$")) >= 3)
    (line,) = lines
    assert "CustomResourceDefinition" in line["cause"]
    assert mirror.history == ["stale", "absent"]


@pytest.mark.parametrize(("foreign", "asked"), [(True, 0), (False, 1)])
async def test_a_kind_is_not_polled_while_its_version_is_not_served(
    mirrored, proxy, until, monkeypatch, foreign, asked
):
    monkeypatch.setattr(discovery, "POLL_SECONDS", 0.01)
    async with mirrored(Source("queues", "/apis/muster.sh/v9/queues", True, foreign)) as mirror:
        await until(lambda: len(proxy.seen("^GET /apis$")) >= 5)
    assert len(proxy.seen("queues")) == asked
    assert mirror.history == ["stale", "absent"]


async def test_a_kind_that_a_served_version_lacks_is_polled(mirrored, proxy, until, monkeypatch):
    monkeypatch.setattr(discovery, "POLL_SECONDS", 0.01)
    source = Source("workloads", "/apis/scheduling.k8s.io/v1/workloads", True, True)
    async with mirrored(source) as mirror:
        await until(lambda: len(proxy.seen("workloads")) >= 3)
    assert mirror.history == ["stale", "absent"]


@pytest.mark.parametrize("fault", [answer(403), answer(200, "[]")], ids=["403", "unreadable"])
async def test_without_discovery_a_kind_is_polled(mirrored, proxy, until, monkeypatch, fault):
    monkeypatch.setattr(discovery, "POLL_SECONDS", 0.01)
    proxy.on("^GET /apis$", fault)
    with capture_logs() as lines:
        async with mirrored(Source("queues", "/apis/muster.sh/v9/queues", True, True)):
            await until(lambda: len(proxy.seen("queues")) >= 3)
    assert sum("cannot read the API's groups" in line["event"] for line in lines) == 1
