from observing import logged, wait_for_bind, wait_for_log

from muster.controllers.settings import LAST_GOOD
from muster.objects.manifests import node, pod
from muster.sandbox.control_plane import NAMESPACE

SPREAD = "placement: {strategy: spread}"
BAD = "placement: {strategy: pack}\ngangs: {brokenTimeout: soon}"


def write_settings(api, text):
    api.patch("ConfigMap", "muster", {"data": {"config.yaml": text}}, NAMESPACE)


def strategy_of(muster, api, trial):
    """Find out from where a few pods go, given two empty nodes of their own."""
    api.create_all(node(f"{trial}-{side}", 8, labels={"trial": trial}) for side in "ab")
    nodes = set()
    for index in range(4):
        api.create(pod(f"{trial}-{index}", 1, nodeSelector={"trial": trial}))
        nodes.add(wait_for_bind(muster, api, f"{trial}-{index}"))
    return "pack" if len(nodes) == 1 else "spread"


def test_good_settings_apply_at_once_and_bad_ones_never_do(api, start_muster):
    events = api.list("Event", NAMESPACE, fieldSelector="reason=InvalidSettings")
    replicas = [start_muster(), start_muster()]
    for replica in replicas:
        replica.wait_until_ready()
    write_settings(api, SPREAD)
    for replica in replicas:
        wait_for_log(replica, "settings applied", 2)
    assert strategy_of(replicas[0], api, "good") == "spread"

    write_settings(api, BAD)
    for replica in replicas:
        assert wait_for_log(replica, "settings refused")["key"] == "gangs.brokenTimeout"
        assert replica.metric("muster_settings_valid") == 0
        assert replica.metric("muster_settings_refused", key="gangs.brokenTimeout") == 1
        replica.process.wait_for(
            lambda replica=replica: replica.metric("muster_api_requests_total", purpose="event"),
            "the Event to be sent",
        )
    assert strategy_of(replicas[0], api, "bad") == "spread"

    for replica in replicas:
        assert replica.process.stop() == 0
    restarted = start_muster().wait_until_ready()
    assert wait_for_log(restarted, "settings refused")["using"] == "the last good settings"
    assert strategy_of(restarted, api, "restarted") == "spread"

    found = api.list("Event", NAMESPACE, fieldSelector="reason=InvalidSettings")
    (event,) = [event for event in found if event not in events]
    assert (event["type"], event["involvedObject"]["kind"]) == ("Warning", "ConfigMap")
    assert 'gangs.brokenTimeout: "soon"' in event["message"]

    write_settings(api, "")
    wait_for_log(restarted, "settings applied")
    assert restarted.metric("muster_settings_valid") == 1
    assert restarted.metric("muster_settings_refused") is None
    assert strategy_of(restarted, api, "mended") == "pack"


def test_bad_settings_with_no_good_ones_to_go_back_to_mean_the_defaults(api, start_muster):
    api.patch(
        "ConfigMap", "muster", {"data": {"config.yaml": None, "config.yml": SPREAD}}, NAMESPACE
    )
    muster = start_muster().wait_until_ready()
    refusal = wait_for_log(muster, "settings refused")
    assert refusal["using"] == "the defaults"
    assert "config.yml" in refusal["cause"]
    assert strategy_of(muster, api, "trial") == "pack"


def test_the_configmap_may_come_late_and_go_again(api, start_muster):
    api.delete("ConfigMap", "muster", NAMESPACE)
    muster = start_muster().wait_until_ready()
    assert wait_for_log(muster, "ConfigMap is missing")["using"] == "the defaults"

    metadata = {"name": "muster", "namespace": NAMESPACE}
    api.create({"kind": "ConfigMap", "metadata": metadata, "data": {"config.yaml": SPREAD}})
    saved = muster.process.wait_for(
        lambda: api.get("ConfigMap", "muster", NAMESPACE)["metadata"].get("annotations"),
        "the settings to be saved",
    )
    assert saved == {LAST_GOOD: SPREAD}

    api.delete("ConfigMap", "muster", NAMESPACE)
    assert wait_for_log(muster, "ConfigMap is missing", 2)["using"] == "the last good settings"
    assert strategy_of(muster, api, "trial") == "spread"


def test_a_file_takes_the_place_of_the_configmap(api, start_muster, proxy, proxied, tmp_path):
    (tmp_path / "config.yaml").write_text(f"{SPREAD}\nlog: {{level: warning}}")
    arguments = ("--config", tmp_path / "config.yaml", "--no-leader-election")
    muster = start_muster(*arguments, kubeconfig=proxied).wait_until_ready()
    assert strategy_of(muster, api, "trial") == "spread"
    assert not proxy.seen("configmaps|leases/muster$")
    assert not logged(muster, "leading")


def test_the_settings_and_the_lease_of_another_pool_are_left_alone(api, start_muster):
    muster = start_muster("--pool", "a")
    line = wait_for_log(muster, "the settings are another pool's; not using them")
    assert "--namespace" in line["fix"]
    assert muster.get("/readyz")[0] == 503
    assert api.find("Lease", "muster", NAMESPACE) is None
