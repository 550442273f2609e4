import math

import orjson
from history import START, answer_of, played
from pytest import approx  # noqa: PT013
from structlog.testing import capture_logs

from muster.config import Pool, Settings
from muster.objects.manifests import node, pod, queue
from muster.objects.names import GPU_MODEL, USER
from muster.usage.answering import prepare
from muster.usage.day import MOST_ROWS
from muster.usage.times import DAY, HOUR, MINUTE, SECOND, stamp

EXACT = 2e-5
"""In GPU-hours. The engine hears of a change a few virtual milliseconds after it."""


def stored(api):
    return [day["metadata"]["name"] for day in api.list("UsageDay")]


def figures(row):
    return [row["guaranteed"], row["borrowed"], row["lost"]]


@played
async def test_three_days_of_work_and_an_eviction_are_counted_hour_by_hour(history, api):
    history.begin(
        [
            node("n", 8, model="H100"),
            queue("research", guarantee=8),
            queue("vision", guarantee=2, parent="research"),
            queue("speech", guarantee=6, parent="research"),
        ],
        Settings(flavors={"h100": {"nodeSelector": {GPU_MODEL: "H100"}}}),
    )
    await history.spend(MINUTE)
    history.add(
        pod("steady", 2, queue="vision", labels={USER: "ann"}, preemptible=False),
        pod("victim", 4, queue="vision", namespace="lab", labels={USER: "bob"}),
        pod("share", fraction=0.25),
    )
    await history.spend(SECOND)
    await history.spend(20 * HOUR - SECOND)
    history.finish("share")
    await history.spend(20 * HOUR)
    history.add(pod("owner", 6, queue="speech"))
    await history.spend(2 * HOUR, looking=False)

    assert history.runs["victim"].is_lost
    lost = approx(history.watched(lost=True), abs=EXACT)
    everything = approx(history.watched(), abs=EXACT)
    early = await history.prepare(by=["queue"])
    before = await history.ask(by=["queue"])
    assert await history.reported() == everything
    assert await history.reported("lost") == lost

    await history.recorder.look()
    assert stored(api) == ["2027-01-30", "2027-01-31", "2027-02-01"]
    assert await answer_of(early) == before, "a write that lands meanwhile changes nothing"
    assert await history.reported(local=True) == everything
    assert await history.reported("lost", local=True) == lost

    # The victim ran for 40 hours and its grace period. Meanwhile vision used three times its
    # guarantee, so a third of the steady pod's time was guaranteed.
    both = 40 + 30 / 3600
    assert {row["queue"]: figures(row) for row in before["rows"]} == {
        "default": approx([0, 5, 0], abs=1e-3),
        "speech": approx([6 * (42 - both), 0, 0], abs=1e-3),
        "vision": approx([2 * (both / 3 + 42 - both), 2 * both * 2 / 3, 4 * both], abs=1e-3),
    }
    assert all(sum(figures(row)) == approx(row["total"]) for row in before["rows"])
    assert sum(row["total"] for row in before["rows"]) == approx(before["total"]["total"])

    for every, starts in {
        "day": ["01-30T19", "01-31T00", "02-01T00"],
        "week": ["01-30T19", "02-01T00"],
        "month": ["01-30T19", "02-01T00"],
    }.items():
        rows = (await history.ask(by=["flavor"], every=every))["rows"]
        assert [(row["start"][5:13], row["flavor"]) for row in rows] == [
            (s, "h100") for s in starts
        ]
        assert sum(row["total"] for row in rows) == approx(before["total"]["total"])

    part = await history.ask(
        since="2027-01-31T00:30:00+01:00", until="2027-01-31T01:10:00Z", queue="research"
    )
    assert (part["since"], part["until"]) == ("2027-01-30T23:00:00Z", "2027-01-31T02:00:00Z")
    assert [(row["queue"], row["total"]) for row in part["rows"]] == [("vision", approx(18))]
    assert (await history.ask(until="9999-12-31T23:59:59Z"))["until"] == stamp(history.now)

    own = await history.ask(by=["namespace", "user"], visible=["lab"])
    assert [(row["namespace"], row["user"]) for row in own["rows"]] == [("lab", "bob")]
    assert own["total"]["total"] == own["rows"][0]["total"]

    for fields, kind, words in [
        ({"queue": "visoin"}, "NotFound", 'did you mean "vision"?'),
        ({"visible": ["lab"], "namespace": "default"}, "BadInput", "may not see"),
        ({"by": ["pod"]}, "BadInput", "by: "),
        ({"since": "2030-01-01T00:00:00Z"}, "BadInput", "in the future"),
        ({"until": "2020-01-01T00:00:00Z"}, "BadInput", "later than --since"),
    ]:
        error = (await history.ask(**fields))["error"]
        assert (error["kind"], words in error["message"]) == (kind, True), error
    offline = await prepare({}, None, history.pool, history.engine, None)
    assert "a snapshot has no usage" in orjson.loads(offline())["error"]["message"]


@played
async def test_no_fault_counts_time_twice_or_loses_it(history, api):
    history.begin([node("n", 8)])
    await history.recorder.look()
    history.add(pod("long", 3), pod("brief", 1, namespace="lab"), pod("late", 2, namespace="lab"))
    await history.spend(MINUTE)
    link = history.link

    for faults in (["reply lost"], ["request lost"], [None, "request lost"], [None, "reply lost"]):
        for crashes in (False, True):
            link.faults = list(faults)
            await history.spend(DAY)
            assert history.recorder.trouble
            if crashes:
                history.crash(outage=7 * HOUR)
            await history.spend(MINUTE)
            assert not history.recorder.trouble

    # A pod that goes while nothing watches is believed to have run for five more minutes.
    await history.spend(5 * MINUTE)
    history.finish("brief", "lab")
    history.runs["brief"].end += 5 * MINUTE
    history.crash(outage=HOUR)
    await history.spend(MINUTE)

    # The old leader finds that it has lost the lease only after its write has been refused.
    last_write = math.inf
    deposed = history.recorder = history.new_recorder(lambda: link.writes <= last_write)
    await history.spend(MINUTE)
    history.crash()
    history.finish("late", "lab")
    await history.spend(10 * MINUTE)
    history.runs["late"].end += 5 * MINUTE
    newest, last_write = api.list("UsageDay")[-1], link.writes + 1
    await deposed.close()
    assert link.writes == last_write + 1
    assert api.list("UsageDay")[-1] == newest

    api.patch("UsageDay", newest["metadata"]["name"], {"metadata": {"labels": {"seen": "yes"}}})
    history.finish("long")
    await history.spend(SECOND, looking=False)
    await history.recorder.close()
    history.crash(outage=DAY)
    assert await history.reported(local=True) == approx(history.watched(), abs=EXACT)


@played
async def test_writes_are_few_and_an_idle_cluster_gets_none(history, api):
    history.begin([node("n", 100)], Settings(usage={"keepFor": "2d"}))
    history.pool = Pool("a")
    history.recorder = history.new_recorder()
    link = history.link
    history.add(pod("no-gpu", 1, cpu=1000))
    for _ in range(3):
        await history.spend(10 * MINUTE)
    assert link.writes == 0

    for second in range(70):
        history.add(pod(f"p-{second}", 1))
        await history.spend(SECOND)
    assert link.writes == 10 + 2
    await history.spend(MINUTE)
    link.writes = 0
    for _ in range(30):
        await history.spend(MINUTE)
    assert link.writes == 6
    assert stored(api) == ["a.2027-01-30"]

    for second in range(70):
        history.finish(f"p-{second}")
    await history.spend(SECOND)
    await history.spend(DAY)
    assert link.writes == 7
    history.pool = Pool()
    assert (await history.ask(local=True))["rows"] == []

    history.pool = Pool("a")
    await history.spend(2 * DAY)
    assert stored(api) == []
    assert (await history.ask())["notes"] == [
        "Days before 2027-01-31 are not kept (usage.keepFor)."
    ]


@played
async def test_refused_writes_are_logged_once_and_made_up_for(history, api):
    history.begin([node("n", 1)])
    history.add(pod("p", 1))
    history.link.faults = ["refused"] * 4
    with capture_logs() as logs:
        for _ in range(3):
            await history.spend(HOUR)
        assert [(line["event"], "chart" in line["fix"]) for line in logs] == [
            ("cannot store usage", True)
        ]
        await history.spend(50 * DAY)
    assert len(history.recorder.books.days) == 32
    assert "cannot store usage" in (await history.ask())["notes"][0]

    await history.spend(MINUTE)
    days = (await history.ask(every="day", local=True))["rows"]
    assert [day["total"] for day in days[:-1]] == [24] * 31

    history.recorder.configure(Settings(usage={"enabled": False}).usage)
    await history.spend(MINUTE)
    history.link.writes = 0
    await history.spend(HOUR)
    assert history.link.writes == 0
    assert "usage.enabled is false" in (await history.ask())["notes"][0]
    history.recorder.configure(Settings().usage)
    await history.spend(HOUR)
    since = days[0]["start"]
    watched = {key: hours for key, hours in history.watched().items() if key[0] >= since}
    assert await history.reported() == approx(watched, abs=EXACT)


@played
async def test_too_many_names_are_folded_and_the_total_stays_exact(history, api):
    history.begin([node("n", 1200, pods=1200)])
    await history.recorder.look()
    for n in range(1200):
        history.add(pod(f"p-{n}", 1, namespace=f"team-{n:04}", labels={USER: f"user-{n}"}))
    await history.spend(SECOND)
    await history.spend(HOUR)
    history.crash(outage=HOUR)
    await history.spend(SECOND)
    assert 950 < len(api.list("UsageDay")[0]["spec"]["rows"]) <= MOST_ROWS

    answer = await history.ask(by=["namespace"], local=True)
    assert answer["total"]["total"] == approx(sum(history.watched().values()), abs=0.01)
    assert "folded" in answer["notes"][0]
    each = (history.now - START) / HOUR
    hours = {row["namespace"]: row["total"] for row in answer["rows"]}
    assert hours.pop("*") == approx(250 * each, abs=0.01)
    assert list(hours.values()) == approx([each] * 950, abs=1e-3)
    unseen = await history.ask(by=["namespace"], visible=["team-1199"])
    assert (unseen["rows"], "folded" in unseen["notes"][0]) == ([], True)


@played
async def test_days_from_a_clock_that_was_ahead_do_not_stop_the_counting(history, api):
    history.begin([node("n", 1)])
    await history.spend(SECOND)
    history.add(pod("p", 1))
    await history.spend(SECOND)
    await history.spend(2 * DAY)
    assert len(stored(api)) == 3

    history.crash(outage=-2 * DAY + HOUR)
    with capture_logs() as logs:
        await history.spend(SECOND)
    assert "yet to come" in logs[0]["event"]
    history.finish("p")
    await history.spend(SECOND)
    await history.spend(HOUR)
    history.add(pod("later", 1))
    await history.spend(HOUR)
    assert await history.reported() == approx(history.watched(), abs=EXACT)
