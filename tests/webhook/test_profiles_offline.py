"""What of profiles needs no API server, or cannot be brought about with one."""

import json
from copy import deepcopy

import anyio
import pytest

from muster.cluster.response import Response
from muster.config import ORDINARY, Pool, SettingsError, parse_settings
from muster.config.profiles import Selector
from muster.config.qos import BATCH_CPU, BATCH_MEMORY
from muster.objects.manifests import pod
from muster.objects.names import HOLDER, QUEUE
from muster.server.profiles import catalog
from muster.server.profiles.apply import PROFILES_KEY, Rulebook, apply_profiles
from muster.server.profiles.koordinator import read_koordinators
from muster.server.profiles.profile import read_own

SETTINGS = parse_settings("profiles: {all: {namespaceSelector: {}, queue: spare}}")


def rulebook(*profiles, pool=ORDINARY):
    own = read_own("all", SETTINGS.profiles["all"], {}, pool)
    return Rulebook(SETTINGS, pool, "muster-system", profiles or [own], {}, {})


def plain(**fields):
    return pod("p", **{"schedulerName": "default-scheduler", **fields})


def reviewed(manifest, book):
    """The pod after the webhook's patch, which may only set and remove the keys of mappings."""
    result = deepcopy(manifest)
    for step in apply_profiles(manifest, manifest["metadata"]["namespace"], book).patch:
        *path, last = (key.replace("~1", "/") for key in step["path"].split("/")[1:])
        owner = result
        for key in path:
            owner = owner[key]
        owner.update({last: step["value"]}) if step["op"] == "add" else owner.pop(last)
    return result


def test_what_the_chart_does_not_send_is_not_changed_if_it_comes():
    of_a_daemon_set = plain()
    of_a_daemon_set["metadata"]["ownerReferences"] = [{"kind": "DaemonSet"}]
    for manifest in (
        plain(namespace="kube-system"),
        plain(namespace="muster-system"),
        plain(labels={HOLDER: "card"}),
        plain(labels={"app.kubernetes.io/name": "muster"}),
        plain(nodeName="n"),
        of_a_daemon_set,
        plain(schedulerName="muster-a"),
        plain(nodeSelector={"muster.sh/pool": "a"}),
    ):
        assert reviewed(manifest, rulebook()) == manifest
    assert reviewed(plain(), rulebook()) != plain()


def test_the_pod_of_an_admitted_job_stays_with_the_queue_and_pool_that_booked_it():
    manifest = plain(annotations={"muster.sh/admitted": "1/0"})
    found = reviewed(manifest, rulebook())
    assert found["spec"]["schedulerName"] == "muster"
    assert QUEUE not in found["metadata"]["labels"]
    assert reviewed(manifest, rulebook(pool=Pool("a"))) == manifest


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ({"cpu": "100u", "memory": "1500m"}, {BATCH_CPU: "1", BATCH_MEMORY: "2"}),
        ({"cpu": "1e30", "memory": "0"}, {BATCH_CPU: str(10**33), BATCH_MEMORY: "0Mi"}),
        ({"cpu": "1", BATCH_CPU: "7"}, {BATCH_CPU: "7"}),
        ({"cpu": "-1"}, {"cpu": "-1"}),
    ],
)
def test_amounts_are_rounded_up_and_a_bad_one_is_left_for_the_api_server(given, wanted):
    found = reviewed(plain(resources=given), rulebook())
    assert found["spec"]["containers"][0]["resources"] == {"requests": wanted, "limits": wanted}


@pytest.mark.parametrize(
    ("probability", "least", "most"), [(0, 0, 0), ("25%", 50, 150), (100, 400, 400)]
)
def test_a_pod_has_one_draw_however_often_it_is_reviewed(probability, least, most):
    spec = {"probability": probability, "labelSuffixes": {"team": "-spare"}}
    book = rulebook(read_koordinators({"metadata": {"name": "k", "uid": "1"}, "spec": spec}))
    pods = [reviewed(plain(labels={"team": "red"}), book) for _ in range(400)]
    assert [reviewed(each, book) for each in pods] == pods
    drawn = [each for each in pods if each["metadata"]["labels"] == {"team": "red-spare"}]
    assert least <= len(drawn) <= most
    notes = [each["metadata"]["annotations"][PROFILES_KEY] for each in pods]
    assert notes.count("koordinator/k (not drawn)") == 400 - len(drawn)


@pytest.mark.parametrize(
    ("operator", "values", "wanted"),
    [
        ("In", ["1"], [True, False, False]),
        ("NotIn", ["1"], [False, True, True]),
        ("Exists", [], [True, True, False]),
        ("DoesNotExist", [], [False, False, True]),
    ],
)
def test_selectors_mean_what_kubernetes_means(operator, values, wanted):
    requirement = {"key": "a", "operator": operator, "values": values}
    selector = Selector.model_validate({"matchExpressions": [requirement]})
    assert [selector.matches(labels) for labels in ({"a": "1"}, {"a": "2"}, {})] == wanted


def test_a_bad_selector_in_the_settings_is_named():
    text = "profiles: {a: {podSelector: {matchExpressions: [{key: k, operator: In}]}}}"
    with pytest.raises(SettingsError, match=r"profiles.a.podSelector.*\[0\]: In needs values"):
        parse_settings(text)


class Refusing:
    """An API server that refuses every request."""

    def __init__(self):
        self.paths = set()

    async def request(self, _method, path, *_, **__):
        self.paths.add(path.partition("?")[0].rpartition("/")[2])
        return Response(403, json.dumps({"message": "no"}).encode())


@pytest.mark.parametrize(
    ("text", "listed"),
    [("", set()), ("profiles: {a: {namespaces: [a]}}", {"namespaces", "priorityclasses"})],
)
def test_only_what_profiles_need_is_listed_and_no_pod_is_judged_without_it(
    text, listed, monkeypatch
):
    monkeypatch.setattr(catalog, "PATIENCE_SECONDS", 0.05)
    client, settings = Refusing(), parse_settings(text)

    async def ask():
        profiles = catalog.Catalog(client, "muster-system", "me", lambda: settings, ORDINARY)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(profiles.run)
            await anyio.wait_all_tasks_blocked()
            book = await profiles.rulebook(settings, "a")
            tasks.cancel_scope.cancel()
        return book

    assert (anyio.run(ask) is None) == bool(listed)
    assert client.paths == listed
