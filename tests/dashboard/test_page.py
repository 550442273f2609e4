"""The page in headless Chromium, on answers of the real engine."""

import anyio
import orjson
import pytest

from muster.cluster.failures import Unanswerable
from muster.dashboard import feed
from muster.dashboard.site import serve
from muster.objects.manifests import node, pod, queue
from muster.objects.names import RACK, ZONE
from muster.snapshots import load
from tests.dashboard.browser import PROGRAM, open_tab
from tests.views.campus import Campus

pytestmark = pytest.mark.skipif(not PROGRAM, reason="there is no Chromium on the PATH")

MARKUP = "<img src=x onerror=alert(1)>"
AREA_BY_QUEUE = """{
  const canvas = document.querySelector("#map canvas");
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const pixels = new Map();
  for (const each of new Uint32Array(data.buffer)) pixels.set(each, (pixels.get(each) ?? 0) + 1);
  Object.fromEntries([...document.querySelectorAll(".queue")].slice(0, 9).map((row) => {
    const [r, g, b] = getComputedStyle(row.querySelector(".dot")).backgroundColor.match(/\\d+/g);
    return [row.value, pixels.get(new Uint32Array(Uint8Array.of(r, g, b, 255).buffer)[0]) ?? 0];
  }));
}"""


class Stage:
    """An oracle whose cluster the test changes. It asks a new engine once for each change."""

    def __init__(self, folder):
        self._file = folder / "snapshot"
        self.answer = self.outage = None

    def show(self, campus):
        self._file.unlink(missing_ok=True)
        self._snapshot, self.answer = load(campus.save(self._file)), None

    async def ask(self, question):
        if self.outage:
            raise Unanswerable(self.outage)
        if not self.answer:
            asked = orjson.dumps(
                {key: question[key] for key in ("ask", "namespace", "limit")} | {"visible": None}
            )
            self.answer = orjson.loads(self._snapshot.engine().answer(self._snapshot.time, asked))
        return self.answer | {"source": "scheduler"}


def test_the_page(tmp_path, monkeypatch):
    monkeypatch.setattr(feed, "LEAST_PAUSE_SECONDS", 0.1)
    monkeypatch.setattr(feed, "_PAUSE_PER_SECOND_ASKED", 0)
    stage, campus = Stage(tmp_path), Campus()
    stage.show(campus)

    async def visit():
        shared = feed.Feed(stage, "default")
        async with serve(shared, ("127.0.0.1", 0)) as url, open_tab(tmp_path / "profile") as tab:
            await tab.call("Page.navigate", url=url)
            await tab.until("document.querySelector('#waiting tr') !== null")
            await shows_the_cluster(tab)
            await highlights_a_queue_and_describes_a_node(tab)
            await follows_changes_and_keeps_text_as_text(tab, stage, campus)
            await tells_of_an_outage(tab, stage)
            await copes_with_5000_nodes(tab, stage)
            requests = [each["request"]["url"] for each in tab.events("Network.requestWillBeSent")]
            assert [each for each in requests if not each.startswith(url)] == []
            log = [each["entry"] for each in tab.events("Log.entryAdded")]
            assert [entry for entry in log if entry["level"] == "error"] == []
            assert tab.events("Runtime.exceptionThrown") == []

    anyio.run(visit)


async def shows_the_cluster(tab):
    assert (await tab.texts("#totals dd"))[0].startswith("34.75 of 44")
    queues = await tab.texts(".queue")
    assert any(each.startswith("vision 20 used") for each in queues), queues
    assert any('did you mean "research"' in each for each in queues), queues
    waiting = {each.split()[0]: each for each in await tab.texts("#waiting tr")}
    assert waiting.keys() == {"video", "giant", "typo"}
    assert "never Unschedulable" in waiting["giant"]
    assert "never" not in waiting["video"]
    area = await tab.value(AREA_BY_QUEUE)
    assert area["vision"] / area["language"] == pytest.approx(20 / 12, rel=0.02)
    assert area["serving"] / area["language"] == pytest.approx(2.75 / 12, rel=0.1)


async def highlights_a_queue_and_describes_a_node(tab):
    await tab.click(".queue[value=research]")
    area = await tab.value(AREA_BY_QUEUE)
    assert area["vision"] > area["serving"] == 0
    assert len(await tab.texts("#waiting tr")) == 2

    corner = await tab.value("document.querySelector('#map').getBoundingClientRect().toJSON()")
    await tab.point(corner["x"] + 40, corner["y"] + 56, click=True)
    assert "h100-0" in (await tab.texts("#pinned"))[0]
    await tab.type("#find", "l40s-1")
    assert "default/notebook-0 serving · 0.25" in (await tab.texts("#pinned"))[0]


async def follows_changes_and_keeps_text_as_text(tab, stage, campus):
    await tab.type("#filter", "invalidrequest")
    assert await tab.texts("#waiting tr") == []
    campus.add(pod("odd", queue="vision", fraction=MARKUP))
    stage.show(campus)
    await tab.until("document.querySelector('#waiting tr') !== null")
    (row,) = await tab.texts("#waiting tr")
    assert MARKUP in row
    assert await tab.texts("main img") == []
    assert await tab.value("document.querySelector('[aria-pressed=true]').value") == "research"
    assert (await tab.texts("#pinned h3")) == ["l40s-1"]


async def tells_of_an_outage(tab, stage):
    stage.outage = MARKUP
    await tab.until("document.body.classList.contains('stale')")
    assert await tab.texts("#trouble") == [MARKUP]
    assert await tab.texts("#waiting tr") != []
    stage.outage = None
    await tab.until("!document.body.classList.contains('stale')")


async def copes_with_5000_nodes(tab, stage):
    objects = [queue(f"team-{index:03}", guarantee=100) for index in range(300)]
    for index in range(5000):
        place = {ZONE: f"zone-{index // 1250}", RACK: f"rack-{index // 25:03}"}
        objects.append(node(f"node-{index:04}", 8, labels=place))
    objects.append(
        pod("last", 8, queue="team-000", nodeName="node-4999") | {"status": {"phase": "Running"}}
    )
    stage.show(Campus(objects, waves=[]))
    await tab.until("document.querySelector('#map-count').innerText === '5,000 nodes'")
    assert len(await tab.texts(".queue")) >= 300
    await tab.click("#larger")
    await tab.click("#larger")
    assert (await tab.value(AREA_BY_QUEUE))["team-000"] == 0
    await tab.type("#find", "node-4999")
    assert "default/last" in (await tab.texts("#pinned"))[0]
    await tab.click("#unpin")
    assert (await tab.value(AREA_BY_QUEUE))["team-000"] > 0
