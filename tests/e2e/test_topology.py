"""A gang keeps to its domain: when it starts, when it preempts and when it is mended."""

from itertools import groupby
from pathlib import Path

import pytest
import yaml
from scene import BOUND, EVICTED, UNSCHEDULABLE

from muster.objects import pods as facts
from muster.objects.manifests import gang, job, node, pod, pod_group
from muster.objects.names import (
    CLIQUE,
    RACK,
    RANK,
    SUBGROUP,
    TOPOLOGY_PREFERRED,
    TOPOLOGY_REQUIRED,
    ZONE,
)

EXAMPLES = Path(__file__).parents[2] / "examples"
INDEX = "batch.kubernetes.io/job-completion-index"
IN_ONE_RACK = {"annotations": {TOPOLOGY_REQUIRED: RACK}}


def racks(names, gpus):
    """The node `a-0` is in the rack `a`."""
    return [node(name, gpus, labels={RACK: name[0]}) for name in names.split()]


def racks_of(cluster, prefix):
    return {name[0] for name in cluster.nodes_of(prefix)}


@pytest.mark.parametrize("empty", [None, "a-1", "b-0"])
def test_a_rack_bound_gang_preempts_in_one_rack_and_no_more_than_it_needs(cluster, high, empty):
    full = [name for name in ("a-0", "a-1", "b-0", "b-1") if name != empty]
    cluster.add(racks("a-0 a-1 b-0 b-1", 4))
    cluster.add([pod(f"low-{name}", 4, nodeName=name) for name in full])
    cluster.add(gang("urgent", 2, 4, **IN_ONE_RACK, **high))
    cluster.expect(urgent=BOUND)

    (rack,) = racks_of(cluster, "urgent")
    cluster.expect({f"low-{name}": EVICTED if name[0] == rack else BOUND for name in full})
    assert cluster.evictions() == {("Priority", "urgent"): 1 if empty else 2}


def test_an_indexed_jobs_neighbouring_ranks_are_on_neighbouring_nodes(cluster):
    # Neither the nodes' names nor the order in which the pods are made follows the racks.
    cluster.configure(topology={"levels": [ZONE, RACK]})
    cluster.run_controllers("job")
    places = {f"n{index}": {ZONE: "z", RACK: "abc"[index % 3]} for index in range(6)}
    cluster.add([node(name, 2, labels=labels) for name, labels in places.items()])
    rules = {TOPOLOGY_REQUIRED: ZONE, TOPOLOGY_PREFERRED: RACK}
    member = pod("train", 1, group="train", min_member=12, annotations=rules)
    cluster.add(job(member, 12, completionMode="Indexed"))
    cluster.expect(train={BOUND: 12})

    by_rank = sorted(cluster.pods("train"), key=lambda each: int(facts.labels(each)[INDEX]))
    nodes = [name for name, _ in groupby(map(facts.node_of, by_rank))]
    assert sorted(nodes) == list(places)
    assert sorted(rack for rack, _ in groupby(places[name][RACK] for name in nodes)) == list("abc")


def test_a_replacement_waits_for_its_own_rack_even_after_a_restart(cluster):
    cluster.add(racks("a-0 a-1 b-0", 4), gang("pair", 2, 4, **IN_ONE_RACK))
    cluster.expect(pair=BOUND)
    cluster.kill()
    cluster.cordon(*cluster.nodes_of("pair-1"))
    cluster.delete("pair-1")
    cluster.add(pod("pair-2", 4, group="pair", min_member=2, **IN_ONE_RACK))
    cluster.expect(pair={BOUND: 1, UNSCHEDULABLE: 1})
    assert RACK in cluster.message("pair")

    cluster.add(racks("a-2", 4))
    cluster.expect(pair=BOUND)
    assert cluster.nodes_of("pair-2") == ["a-2"]


def test_the_example_of_a_nested_gang_keeps_its_zone_its_rack_and_its_segments(cluster):
    def members(subgroup, count):
        labels = ({SUBGROUP: subgroup, RANK: rank} for rank in range(count))
        return [pod(f"{subgroup}-{each[RANK]}", 4, group="split", labels=each) for each in labels]

    def clique(zone, name, size):
        labels = {ZONE: zone, RACK: name, CLIQUE: name}
        return [node(f"{name}-{index}", 4, labels=labels) for index in range(size)]

    # Both zones have room for six pods, but the cliques of the tighter one hold only two pairs.
    cluster.add(clique("tight", "a", 3), clique("tight", "b", 3))
    cluster.add(*(clique("roomy", name, size) for name, size in {"c": 3, "d": 2, "e": 2}.items()))
    cluster.add(yaml.safe_load((EXAMPLES / "topology-podgroup.yaml").read_text()))
    cluster.add(members("prefill", 2), members("decode", 4))
    cluster.expect(prefill=BOUND, decode=BOUND)

    pairs = [cluster.nodes_of("prefill")]
    pairs += [cluster.nodes_of(f"decode-{n}") + cluster.nodes_of(f"decode-{n + 1}") for n in (0, 2)]
    assert sorted(one[0] + other[0] for one, other in pairs) == ["cc", "dd", "ee"]


def test_an_unknown_level_a_cycle_and_an_unknown_subgroup_are_named_and_harm_no_other(cluster, api):
    loop = [{"name": "hen", "parent": "egg"}, {"name": "egg", "parent": "hen"}, {"name": "leaf"}]
    cluster.add(racks("a-0", 8), pod_group("loop", subGroups=loop))
    cluster.add(pod_group("parts", subGroups=[{"name": "leaf"}]))
    cluster.add(gang("misspelt", 2, 1, annotations={TOPOLOGY_REQUIRED: "example.com/rakc"}))
    cluster.add(pod("looped", 1, group="loop", labels={SUBGROUP: "leaf"}))
    cluster.add(pod("stray", 1, group="parts", labels={SUBGROUP: "laef"}))
    cluster.add(gang("sound", 2, 3, **IN_ONE_RACK))
    said = {"misspelt": "example.com/rakc", "looped": "cycle", "stray": "laef"}
    cluster.expect(dict.fromkeys(said, "InvalidRequest"), sound=BOUND)
    for name, words in said.items():
        assert words in cluster.message(name)

    api.patch("Node", "a-0", {"metadata": {"labels": {"example.com/rakc": "a"}}})
    cluster.expect(misspelt=BOUND)
