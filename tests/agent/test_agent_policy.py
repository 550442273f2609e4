"""The agent's decisions, and how it reads a pod."""

import math
import random

import pytest
from agent_pods import GIB, QOS, batch, batch_container, ordinary_container, service, with_uid
from hypothesis import given
from hypothesis import strategies as st

from muster.agent.pods import UNLIMITED, read_pod
from muster.agent.policy import cores, lending, squeeze, victims
from muster.agent.policy.amounts import Amounts
from muster.agent.policy.forecast import Forecast
from muster.config import Settings, SettingsError, parse_settings
from muster.config.qos import Qos, qos_of, standing_of
from muster.objects.manifests import pod

SETTINGS = Settings()
HOUR, DAY = 3600, 86400
NODE = Amounts(100_000, 100 * GIB)
KOORDINATOR, BAND = "koordinator.sh/qosClass", "koordinator.sh/priority-class"


@pytest.mark.parametrize(
    ("manifest", "own", "taken_over"),
    [
        (pod("p"), None, None),
        (pod("p", labels={QOS: "Exclusive"}), "Exclusive", "Exclusive"),
        (pod("p", labels={QOS: "exclusive"}), None, None),
        (batch("p", labels={QOS: "LatencySensitive"}), "BestEffort", "BestEffort"),
        (pod("p", initContainers=[batch_container()]), "BestEffort", "BestEffort"),
        (pod("p", labels={KOORDINATOR: "BE"}), None, "BestEffort"),
        (pod("p", labels={KOORDINATOR: "LSR"}), None, "Exclusive"),
        (pod("p", labels={KOORDINATOR: "SYSTEM"}, priority=5500), None, None),
        (pod("p", priority=5999), None, "BestEffort"),
        (pod("p", priority=6000), None, None),
        (pod("p", labels={BAND: "koord-prod"}, priority=3500), None, None),
        (pod("p", labels={BAND: "koord-free"}), None, "BestEffort"),
    ],
)
def test_a_pods_class(manifest, own, taken_over):
    assert (qos_of(manifest, False), qos_of(manifest, True)) == (own, taken_over)


def test_koordinators_bands_and_sub_priorities_order_evictions():
    ordered = [
        pod("p", labels={BAND: "koord-free"}, priority=9000),
        pod("p", labels={"koordinator.sh/priority": "high"}, priority=5500),
        pod("p", labels={"koordinator.sh/priority": "7"}, priority=5500),
    ]
    assert [standing_of(each, True) for each in ordered] == [(3500, 0), (5500, 0), (5500, 7)]
    assert standing_of(ordered[0], False) == (9000, 0)


def test_a_pods_limit_allows_for_init_containers_sidecars_and_overhead():
    sidecar = ordinary_container("mesh", "100m", "1Gi", limited=True) | {"restartPolicy": "Always"}
    before = [sidecar, batch_container("fetch", "3k", "1Gi")]
    manifest = batch("p", 1000, "4Gi", initContainers=before, overhead={"cpu": "50m"})
    assert read_pod(with_uid(manifest), False).limit == (3150, 5 * GIB)

    manifest["spec"]["containers"].append(ordinary_container("unlimited"))
    assert read_pod(manifest, False).limit == (UNLIMITED, UNLIMITED)


def test_an_annotation_cannot_make_another_pods_cgroup_a_batch_pods():
    def naming(other):
        manifest = with_uid(batch("p", annotations={"kubernetes.io/config.mirror": other}))
        read = read_pod(manifest, False)
        return read.kubelet_uid == other, read.qos

    assert naming(with_uid(service("web"))["metadata"]["uid"]) == (False, Qos.BEST_EFFORT)
    assert naming("0a" * 16) == (True, None)


def watch(load, start, end, forecast=None):
    forecast = forecast or Forecast()
    for now in range(start, end + 1, 60):
        forecast.observe(now, Amounts(load(now), load(now)), SETTINGS.overcommit)
    return forecast


def office_hours(now):
    return 40_000 if 9 * HOUR <= now % DAY < 17 * HOUR else 10_000


def test_the_night_is_lent_and_the_morning_is_seen_coming():
    forecast, before, peaks = watch(office_hours, 0, DAY), DAY, {}
    for hour in (1, 4, 8.25, 8.5, 16, 17.5):
        now = DAY + int(hour * HOUR)
        peaks[hour] = watch(office_hours, before, now, forecast).peak(now, SETTINGS.overcommit)
        before = now
    low, high = 10_000, 40_000
    assert peaks == {
        **{1: (low, low), 4: (low, high), 8.25: (low, high)},
        **{8.5: (high, high), 16: (high, high), 17.5: (low, low)},
    }


def test_most_of_mondays_rise_is_remembered_after_a_weekend():
    now = 3 * DAY + 8 * HOUR + 2700
    forecast = watch(lambda now: office_hours(now) if now < DAY else 10_000, 0, now)
    assert 25_000 < forecast.peak(now, SETTINGS.overcommit).cpu < 40_000


def test_a_service_that_leaves_frees_its_room_within_the_window():
    now = DAY + HOUR + 660
    forecast = watch(lambda now: 50_000 if now < DAY + HOUR else 5000, 0, now)
    assert forecast.peak(now, SETTINGS.overcommit).cpu == 5000


@pytest.mark.parametrize("resumed", [3 * HOUR, -3 * HOUR], ids=["a gap", "a clock set back"])
def test_nothing_is_predicted_from_the_first_minutes_of_watching(resumed):
    forecast = watch(office_hours, DAY, DAY + 600)
    assert forecast.peak(DAY + 600, SETTINGS.overcommit)
    start = DAY + resumed
    for minutes, is_known in ((4, False), (5, True)):
        now = start + 60 * minutes
        watch(office_hours, start + 240 * is_known, now, forecast)
        assert bool(forecast.peak(now, SETTINGS.overcommit)) is is_known


def test_what_is_lent_leaves_room_for_the_peak_its_margin_and_new_services():
    now = 1000
    services = [
        lending.Service(Amounts(8000, 8 * GIB), Amounts(1000, GIB), started)
        for started in (None, now - 299, now - 301)
    ]
    expected = lending.unsettled(services, now, SETTINGS)
    assert expected == (14_000, 14 * GIB)
    peak = Amounts(20_000, 60 * GIB)
    assert lending.reclaimable(NODE, peak, expected, SETTINGS) == (0, 0)
    assert lending.reclaimable(NODE, Amounts(20_000, 0), expected, SETTINGS).cpu == 39_000
    wary = parse_settings("agent: {cpuThreshold: 50}")
    assert lending.reclaimable(NODE, peak, Amounts(), wary).cpu == 28_000


def test_on_a_noisy_daily_curve_what_is_lent_fills_the_node_and_is_seldom_taken_back():
    noise, forecast, uses, lent = random.Random(1), Forecast(), [], 0
    for now in range(0, 3 * DAY, 60):
        load = round((25_000 + 15_000 * math.sin(math.tau * now / DAY)) * noise.gauss(1, 0.1))
        uses.append((load + lent) / NODE.cpu)
        forecast.observe(now, Amounts(load, 0), SETTINGS.overcommit)
        if peak := forecast.peak(now, SETTINGS.overcommit):
            lent = lending.reclaimable(NODE, peak, Amounts(), SETTINGS).cpu
    assert sum(uses) / len(uses) > 0.63
    assert sum(use > SETTINGS.agent.cpu_threshold / 100 for use in uses) / len(uses) < 0.01


CORES = st.integers(10, 64_000)


@given(CORES, st.lists(st.builds(squeeze.Claim, CORES, CORES, st.none() | CORES), max_size=8))
def test_a_division_keeps_to_the_budget_and_wastes_none(budget, claims):
    quotas = squeeze.divide(budget, claims)
    wants = [min(each.limit, each.use or each.limit) for each in claims]
    used = sum(map(min, wants, quotas))
    assert all(quota <= each.limit for quota, each in zip(quotas, claims, strict=True))
    slack = squeeze.LEAST_QUOTA * len(claims)
    assert abs(used - min(budget, sum(wants))) <= slack


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 20)), max_size=8), st.integers(0, 100))
def test_victims_free_enough_and_none_is_superfluous(pods, used):
    candidates = [victims.Candidate(str(n), (rank, 0), size) for n, (rank, size) in enumerate(pods)]
    sizes = [each.memory for each in victims.victims(100, used, 0, candidates, SETTINGS.agent)]
    needed = victims.excess(100, used, SETTINGS.agent) if used > 85 else 0
    assert sum(sizes) >= min(needed, sum(size for _, size in pods))
    assert all(sum(sizes) - each < needed for each in sizes)


def test_odd_counts_of_cpus_share_one_split_core():
    zone = [frozenset({n, n + 4}) for n in range(4)]
    given = cores.assign([zone], {"a": 3, "b": 1, "c": 2}, {})
    assert given == {"a": {1, 5, 2}, "b": {6}, "c": {3, 7}}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("agent: {interval: 1ms}", 'agent.interval: "1ms" is out of range'),
        ("agent: {memoryThreshold: 120}", "agent.memoryThreshold"),
        ("overcommit: {cpuTarget: 75%}", 'overcommit.cpuTarget: "75%" is not a number'),
    ],
)
def test_bad_settings_are_named(text, said):
    with pytest.raises(SettingsError, match=said):
        parse_settings(text)
