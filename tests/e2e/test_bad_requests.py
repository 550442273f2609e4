"""A pod that Muster cannot read or honour says why, and harms no other."""

from scene import BOUND, UNSCHEDULABLE

from muster.objects.manifests import node, pod, queue
from muster.objects.names import GPU

INVALID = "InvalidRequest"


def test_a_missing_claim_is_named_and_never_ignored(cluster):
    token = {"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "t"}}]}}
    harmless = [{"name": "scratch", "emptyDir": {}}, token]
    cluster.add(node("n1", 8), pod("plain", serviceAccountName="default", volumes=harmless))
    cluster.add(pod("dra", resourceClaims=[{"name": "gpu", "resourceClaimName": "absent"}]))
    cluster.expect(dra="WaitingForClaim", plain=BOUND)
    assert "absent" in cluster.message("dra")


def test_an_unreadable_annotation_is_quoted_and_can_be_corrected(cluster, api):
    mistakes = [
        *(("gpu-fraction", value) for value in ("half", "0", "1", "1.5", "-0.5", "NaN", "0,5")),
        *(("gpu-memory", value) for value in ("10 GB", "-1Gi")),
        *(("gpu-count", value) for value in ("0", "two")),
        ("gpu-container", "mian"),
        *(("min-member", value) for value in ("many", "0", "-1", "2.5", "9" * 30)),
        *(("max-runtime", value) for value in ("soon", "-5m", "0s", "60")),
    ]
    # With the variable that a share needs, so that the annotation is all there is to correct.
    sharing = {"fraction": 0.5}
    beside = {"gpu-count": sharing, "gpu-fraction": sharing, "gpu-container": sharing}
    cluster.add(node("n1", 8, gpu_memory_mib=40960), pod("fine", 1))
    for index, (key, value) in enumerate(mistakes):
        rest = {"group": f"g{index}"} if key == "min-member" else beside.get(key, {})
        cluster.add(pod(f"bad-{index}", annotations={f"muster.sh/{key}": value}, **rest))
    cluster.add(pod("both", 1, fraction=0.5), pod("maybe", labels={"muster.sh/preemptible": "no"}))
    cluster.expect(bad=INVALID, both=INVALID, maybe=INVALID, fine=BOUND)
    for index, (key, value) in enumerate(mistakes):
        assert f"muster.sh/{key}" in cluster.message(f"bad-{index}")
        assert value in cluster.message(f"bad-{index}")

    api.patch("Pod", "bad-0", {"metadata": {"annotations": {"muster.sh/gpu-fraction": "0.5"}}})
    cluster.expect({"bad-0": BOUND})


def test_absurd_quantities_harm_only_their_own_objects(cluster):
    cluster.add(node("n1", 8), node("vast", cpu="1e30", memory="1e30", unschedulable=True))
    cluster.add(queue("vast", guarantee="1e30", limit={"cpu": "1e30"}, weight=1e30), queue("sane"))
    absurd = {
        "cpu": pod("cpu", cpu="1e30", queue="sane"),
        "memory": pod("memory", memory="1e30", queue="sane"),
        GPU: pod("gpu", 2**63 - 1, queue="sane"),
    }
    cluster.add(list(absurd.values()), pod("crumb", cpu="1n", memory="1500m"))
    cluster.add(pod("fine", 8, queue="sane"), pod("late", 8, nodeSelector={"no": "such"}))
    cluster.expect(crumb=BOUND, fine=BOUND, late=UNSCHEDULABLE)
    cluster.expect_usage("sane", GPU, 8)
    cluster.expect_restart_to_change_nothing()
    for resource, each in absurd.items():
        assert resource in cluster.message(each["metadata"]["name"])
