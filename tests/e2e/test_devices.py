"""GPUs that are devices in ResourceSlices, and are asked for with ResourceClaims."""

import json

from scene import BOUND, EVICTED, UNSCHEDULABLE

from muster.objects import pods as facts
from muster.objects.manifests import gang, node, pod, pods, queue
from muster.objects.names import GPU
from muster.sandbox import devices
from muster.sandbox.control_plane import CLAIM_CONTROLLER
from muster.sandbox.device_manifests import (
    DRIVER,
    claim,
    claim_template,
    device,
    device_class,
    gpu_pool,
    pool,
    request,
    taint_rule,
)

OWN = f'device.attributes["{DRIVER}"]'


def machine(name, gpus, **each):
    return [node(name), *gpu_pool(name, gpus, **each)]


def claimant(name, *requests, **fields):
    """A pod and its claim, of the same name."""
    return [claim(name, *requests), pod(name, claim=name, **fields)]


def claimants(prefix, count, *requests, **fields):
    return [each for n in range(count) for each in claimant(f"{prefix}-{n}", *requests, **fields)]


def test_claims_from_templates_count_in_limits_and_are_reclaimed(cluster):
    cluster.add(device_class(), machine("n1", 4), claim_template("one"))
    cluster.add(queue("a", limit=3), queue("b", guarantee=3))
    cluster.add(pods("borrower", 4, template="one", queue="a"))
    cluster.expect(borrower="WaitingForClaim")
    cluster.run_controllers(CLAIM_CONTROLLER)
    cluster.expect(borrower={BOUND: 3, "OverLimit": 1})
    cluster.expect_usage("a", GPU, 3)

    (waiting,) = (each for each in cluster.pods("borrower") if not facts.node_of(each))
    cluster.delete(waiting["metadata"]["name"])
    cluster.add(gang("owed", 3, template="one", queue="b"))
    cluster.expect(owed=BOUND, borrower={BOUND: 1, EVICTED: 2})
    cluster.expect_usage("b", GPU, 3)
    cluster.expect_restart_to_change_nothing()


def test_huge_counts_of_devices_do_not_wrap_round(cluster):
    halves = [request(name, count=5 * 10**18) for name in ("a", "b")]
    cluster.add(device_class(), machine("n1", 8), queue("q", limit={GPU: 2, "cpu": "1E"}))
    cluster.add(claimant("huge", *halves, queue="q"), claimants("small", 3, queue="q"))
    cluster.expect(small={BOUND: 2, "OverLimit": 1}, huge="InvalidRequest")
    cluster.expect_usage("q", GPU, 2)


def test_pods_that_share_a_claim_meet_on_its_node_and_cost_its_device_once(cluster):
    cluster.add(device_class(), *(machine(name, 1) for name in ("n1", "n2")), queue("q", limit=1))
    cluster.add(claim("common"), pods("user", 2, claim="common", cpu=30, queue="q"))
    cluster.expect(user=BOUND)
    cluster.add(pod("third", claim="common", cpu=30, queue="q"))
    cluster.expect(third=UNSCHEDULABLE)
    assert len(set(cluster.nodes_of("user"))) == 1
    cluster.expect_usage("q", GPU, 1)


def test_a_gang_takes_no_device_until_there_are_enough_for_all(cluster):
    cluster.add(device_class(), machine("n1", 5))
    cluster.add(claimants("trio", 3, request(count=2), group="trio", min_member=3))
    cluster.expect(trio=UNSCHEDULABLE)
    assert cluster.devices_of("trio") == []
    cluster.add(machine("n2", 2))
    cluster.expect(trio=BOUND)
    assert cluster.nodes_of("trio") == ["n1", "n1", "n2"]


def test_consumable_capacity_shares_a_card_with_no_holder(cluster):
    shareable = machine("n1", 1, capacity={"memory": "40Gi"}, allowMultipleAllocations=True)
    cluster.add(device_class(), shareable, queue("q"))
    cluster.add(claimants("share", 4, request(capacity={"memory": "12Gi"}), queue="q"))
    cluster.expect(share={BOUND: 3, UNSCHEDULABLE: 1})
    assert cluster.holders() == []
    cluster.expect_usage("q", GPU, "0.9")


def test_a_card_is_cut_into_the_mig_slices_that_are_asked_for(cluster):
    def part(profile, first, length):
        taken = {f"slice-{index}": 1 for index in range(first, first + length)}
        return device(f"{profile[:2]}-at-{first}", {"profile": profile}, consumes={"card": taken})

    def of(profile):
        return request(where=[f'{OWN}.profile == "{profile}"'])

    parts = [part("7g.40gb", 0, 8), part("4g.20gb", 0, 4)]
    parts += [part("3g.20gb", first, 4) for first in (0, 4)]
    card = {"card": {f"slice-{index}": 1 for index in range(8)}}
    cluster.add(device_class(), node("n1"), pool("n1", parts, counters=card), queue("q"))
    cluster.add(claimant("four", of("4g.20gb"), queue="q"))
    cluster.expect(four=BOUND)
    cluster.add(claimant("whole", of("7g.40gb")), claimants("three", 2, of("3g.20gb"), queue="q"))
    cluster.expect(whole=UNSCHEDULABLE, three={BOUND: 1, UNSCHEDULABLE: 1})
    assert cluster.devices_of("three") == ["n1/3g-at-4"]
    cluster.expect_usage("q", GPU, 1)


def test_a_tainted_device_goes_only_to_a_claim_that_tolerates_it(cluster, api):
    faulty, draining = ({"key": key, "effect": "NoSchedule"} for key in ("faulty", "draining"))
    gpus = pool("n1", [device("faulty", taints=[faulty]), device("draining")])
    cluster.add(device_class(), node("n1"), gpus, taint_rule("drain", draining, device="draining"))
    cluster.add(claimant("plain"))
    cluster.expect(plain=UNSCHEDULABLE)
    cluster.add(claimant("tolerant", request(tolerations=[faulty | {"operator": "Exists"}])))
    cluster.expect(tolerant=BOUND, plain=UNSCHEDULABLE)
    api.delete("DeviceTaintRule", "drain")
    cluster.expect(plain=BOUND)
    assert cluster.devices_of("plain") == ["n1/draining"]


def test_a_refused_bind_gives_its_device_back(cluster, api):
    cluster.add(device_class(), machine("n1", 1), claimant("refused"))
    changes = api.watch("ResourceClaim", api.snapshot("ResourceClaim")[1], timeoutSeconds="40")
    with cluster.refusing_binds("refused", "not today"):
        cluster.expect(refused="BindRefused")
        assert any(devices.users(change["object"]) for change in changes)
        cluster.eventually(lambda: api.get("ResourceClaim", "refused")["status"], {})
        cluster.add(claimant("other"))
        cluster.expect(other=BOUND)
        cluster.delete("refused")


def test_no_device_is_given_twice_however_often_muster_is_killed(cluster, api):
    cluster.configure(api={"concurrency": 4})
    cluster.add(device_class(), *(machine(f"n{index}", 8) for index in range(4)))
    cluster.add(claimants("lone", 24), claimants("crew", 8, group="crew", min_member=8))
    half_done = 0
    for _ in range(3):
        changes = api.watch("ResourceClaim", api.snapshot("ResourceClaim")[1], timeoutSeconds="40")
        cluster.start(wait=False)
        assert any(devices.results(change["object"]) for change in changes)
        cluster.kill()
        bound = cluster.nodes_of("lone") + cluster.nodes_of("crew")
        half_done += len(cluster.devices_of("lone", "crew")) - len(bound)
    assert half_done, "no kill fell between the write to a claim and the bind"

    cluster.expect(lone=BOUND, crew=BOUND)
    assert len(set(cluster.devices_of("lone", "crew"))) == 32
    cluster.restart()
    cluster.add(claimant("extra"))
    cluster.expect(extra=UNSCHEDULABLE)


def test_what_kube_scheduler_has_allocated_is_counted(cluster, plane):
    cluster.add(device_class(), machine("n1", 4), claimant("first"))
    cluster.expect(first=BOUND)
    cluster.add(claimants("theirs", 2, schedulerName="default-scheduler"))
    with plane.start_kube_scheduler():
        cluster.expect(theirs=BOUND)
    cluster.add(claimants("ours", 2))
    cluster.expect(ours={BOUND: 1, UNSCHEDULABLE: 1})


def test_a_claim_that_cannot_be_worked_out_fails_alone_and_says_why(cluster):
    gpus = [device(f"gpu-{index}", {"island": index % 15}) for index in range(120)]
    cluster.add(device_class(), node("n1"), pool("n1", gpus))
    cluster.add(claimant("broken", request(where=[f'{OWN}.modle == "H100"'])))
    digits = list(range(10))
    costly = "".join(f"{digits}.all({name}, " for name in "abcd") + "true" + 4 * ")"
    cluster.add(claimant("costly", request(where=[costly])))
    apart = [{"distinctAttribute": f"{DRIVER}/island"}]
    cluster.add(claim("vast", request(count=16), constraints=apart), pod("vast", claim="vast"))
    cluster.add(claimant("classless", request(of="missing")), claimant("fine"))

    cluster.expect(fine=BOUND, broken="InvalidRequest", costly="InvalidRequest")
    cluster.expect(vast=UNSCHEDULABLE, classless="WaitingForClaim")
    assert "modle" in cluster.message("broken")
    assert "steps" in cluster.message("costly")
    assert "missing" in cluster.message("classless")


def test_a_claim_is_allocated_however_its_creator_wrote_its_parameters(cluster):
    opaque = {"driver": DRIVER, "parameters": {"z": "a < b", "a": 1}}
    cluster.add(device_class(), machine("n1", 1), pod("p", claim="odd"))
    cluster.api.request(
        "POST",
        cluster.api.path("ResourceClaim"),
        json.dumps(claim("odd", config=[{"opaque": opaque}])).encode(),
    )
    cluster.expect(p=BOUND)

    def finalizers():
        return len(cluster.api.get("ResourceClaim", "odd")["metadata"].get("finalizers", []))

    assert finalizers() == 1
    cluster.run_controllers(CLAIM_CONTROLLER)
    cluster.delete("p")
    cluster.eventually(finalizers, 0)
