"""The stand-in topology manager, on nodes of two zones with 4 GPUs, 8 CPUs and 32 GiB each."""

import pytest

from muster.objects.manifests import container, pod
from muster.objects.names import GPU
from muster.sandbox.numa import MISALIGNED, NOT_ALLOCATED, Numa, Rejection
from muster.sandbox.numa_hints import Hint, merge, subsets

ZONE = {GPU: 4, "cpu": 8, "memory": "32Gi"}


def asks(gpus=0, cpu=1, memory="1Gi", **fields):
    return container(gpus=gpus, cpu=cpu, memory=memory, **fields)


def of(*containers, init=(), qos="Guaranteed", **spec):
    named = [each | {"name": f"c{index}"} for index, each in enumerate([*init, *containers])]
    manifest = pod("p", initContainers=named[: len(init)], containers=named[len(init) :])
    manifest["spec"] |= spec
    return manifest | {"status": {"qosClass": qos}}


def gpus(*counts, init=()):
    return of(*map(asks, counts), init=init, qos="Burstable")


def outcomes(pods, policy="single-numa-node", **options):
    """For each pod in turn, the zones that it gets anything of, or why it is rejected."""
    numa, grants, found = Numa([ZONE, ZONE], policy, **options), [], []
    for each in pods:
        try:
            grants.append(numa.admit(each, grants))
            found.append({zone for (zone, _), amount in grants[-1].taken.items() if amount})
        except Rejection as rejection:
            found.append(str(rejection))
    return found


@pytest.mark.parametrize(
    ("policy", "split", "wide"),
    [
        ("single-numa-node", MISALIGNED, MISALIGNED),
        ("restricted", MISALIGNED, {0, 1}),
        ("best-effort", {0, 1}, {0, 1}),
    ],
)
def test_the_policy_decides_what_may_span_zones(policy, split, wide):
    assert outcomes([gpus(3), gpus(3), gpus(2)], policy) == [{0}, {1}, split]
    assert outcomes([gpus(6)], policy) == [wide]


def test_with_no_policy_nothing_is_aligned():
    assert outcomes([gpus(3), gpus(3), gpus(3)], "none") == [{0}, {0, 1}, NOT_ALLOCATED]


def test_the_scope_decides_whether_containers_may_part():
    assert outcomes([gpus(3, 3)]) == [{0, 1}]
    assert outcomes([gpus(3, 3)], scope="pod") == [MISALIGNED]


def test_only_the_whole_cpus_of_a_guaranteed_pod_are_aligned():
    assert outcomes([of(asks(1, cpu=9))]) == [MISALIGNED]
    assert outcomes([of(asks(1, cpu=9), qos="Burstable")]) == [{0}]
    assert outcomes([of(asks(1, cpu=9), resources={"requests": {"cpu": "9"}})]) == [{0}]
    assert outcomes([of(asks(1, cpu="8500m"), asks(cpu="500m"))], scope="pod") == [{0}]


def test_restricted_wants_every_resource_equally_wide():
    assert outcomes([of(asks(6, 4, "40Gi"))], "restricted") == [MISALIGNED]
    assert outcomes([of(asks(6, 12, "40Gi"))], "restricted") == [{0, 1}]


def test_reserved_cpus_count_towards_the_fewest_zones_and_reserved_memory_does_not():
    reserved = {"cpu": 1, "memory": "1Gi"}
    assert outcomes([of(asks(0, 8, "40Gi"))], "restricted", reserved=reserved) == [MISALIGNED]
    assert outcomes([of(asks(0, 9, "32Gi"))], "restricted", reserved=reserved) == [{0, 1}]


def test_a_zones_memory_serves_one_group_of_zones_at_a_time():
    small, wide = of(asks()), of(asks(0, 10, "40Gi"))
    assert outcomes([small, wide], "restricted") == [{0}, NOT_ALLOCATED]
    assert outcomes([wide, small], "restricted") == [{0, 1}, MISALIGNED]


def test_an_init_containers_devices_are_reused_and_pin_what_follows():
    assert outcomes([gpus(4, init=[asks(4)]), gpus(4)]) == [{0}, {1}]
    assert outcomes([gpus(2), gpus(4, init=[asks(1)])]) == [{0}, MISALIGNED]
    assert outcomes([gpus(2), gpus(4, init=[asks(1, restartPolicy="Always")])]) == [{0}, {0, 1}]
    assert outcomes([gpus(2), gpus(4, init=[asks(1)])], scope="pod") == [{0}, {1}]


def test_an_init_containers_memory_is_reused():
    large = asks(memory="30Gi")
    assert outcomes([of(large, init=[large]), of(large)]) == [{0}, {1}]


def test_of_equally_wide_choices_the_lowest_bit_mask_wins():
    pairs = [zones for zones in subsets(4) if zones in ({0, 3}, {1, 2})]
    assert merge([[Hint(zones, True) for zones in reversed(pairs)]], 4) == ({1, 2}, True)


def test_the_report_shows_what_is_left_of_each_zone():
    numa = Numa([ZONE, ZONE], reserved={"cpu": 1})
    report = numa.report("n1", [numa.admit(of(asks(3, 2)), [])])
    first, second = ({each["name"]: each for each in zone["resources"]} for zone in report["zones"])
    assert first["cpu"] == {"name": "cpu", "capacity": "8", "allocatable": "7", "available": "5"}
    assert (first[GPU]["available"], second[GPU]["available"]) == ("1", "4")
