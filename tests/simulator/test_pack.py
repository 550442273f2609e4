import csv
import json
from collections import Counter

import pytest

NODES = "sn,cpu_milli,memory_mib,gpu,model\n"
PODS = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\n"


@pytest.fixture
def pack(simulate, save, tmp_path):
    """The lines of the placements below their header, and the summary."""

    def pack(nodes, pods, *options, header=PODS):
        files = "--nodes", save("n.csv", NODES + nodes), "--pods", save("p.csv", header + pods)
        out = tmp_path / "out.csv"
        result = simulate("pack", *files, "--placements", out, "-o", "json", *options)
        first, *lines = out.read_text().splitlines()
        assert first == "pod,node,devices"
        return lines, json.loads(result.stdout)

    return pack


def test_pods_are_placed_in_file_order_and_those_that_do_not_fit_are_dropped(pack):
    lines, summary = pack(
        "n,8000,8192,4,T4\n",
        "z,1,1,1,600,\ny,1,1,2,1000,\nx,1,1,2,1000,\nw,1,1,1,1000,\nv,1,1,1,401,\nu,1,1,1,400,\n"
        "t,1,1,0,0,\n",
    )
    assert lines == ["z,n,0", "y,n,1|2", "x,,", "w,n,3", "v,,", "u,n,0", "t,n,"]
    assert (summary["placed"], summary["dropped"], summary["allocatedPercent"]) == (5, 2, 100)
    assert (summary["gpusRequested"], summary["sharedCards"]) == (6.401, 1)


def test_cpu_memory_and_model_limit_fit_and_holders_take_none(pack):
    lines, _ = pack(
        "a,1000,1000,2,T4\nb,1000,1000,1,V100\n",
        "cpu,1001,1,1,500,\nmemory,1,1001,1,500,\nmodel,1,1,1,500,A10\n"
        "exact,1000,1000,1,500,A10|V100\nafter,1,1,1,100,V100\n",
    )
    assert lines == ["cpu,,", "memory,,", "model,,", "exact,b,0", "after,,"]


def test_no_count_of_pods_gets_in_the_way(pack):
    _, summary = pack("n,8000,8192,1,T4\n", "".join(f"p{i},1,1,1,4,\n" for i in range(251)))
    assert (summary["placed"], summary["dropped"]) == (250, 1)


def test_a_list_may_have_five_columns_and_settings_may_change(pack):
    nodes, pods = (
        "a,8000,8192,2,T4\nb,8000,8192,2,T4\n",
        "p,1,1,1,1000\nq,1,1,1,1000\nr,1,1,2,1000\n",
    )
    header = PODS.replace(",gpu_spec", "")
    assert pack(nodes, pods, header=header)[1]["allocatedPercent"] == 100
    spread = pack(nodes, pods, "--set", "placement.strategy=spread", header=header)
    assert spread[1]["allocatedPercent"] == 50


def test_the_example_is_shown_as_a_table_and_a_kubeconfig_is_taken(simulate, examples):
    files = "--nodes", examples / "nodes.csv", "--pods", examples / "pods.csv"
    result = simulate("pack", *files, "--kubeconfig", "absent", "--context", "any")
    assert "Allocated 8.45 of 12 GPUs (70.42%) on 3 nodes" in result.stdout


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--placements", "p.csv"], "that is an input"),
        (["--placements", "link.csv"], "that is an input"),
        (["--placements", "absent/out.csv"], "cannot be written"),
        (["--placements", "."], "that is a folder"),
        (["--set", "placement.strategy=pak"], 'did you mean "pack"?'),
        (["--set", "placement"], "write KEY=VALUE"),
        (["--config", "absent.yaml"], "No such file"),
    ],
)
def test_bad_input_is_refused(simulate, save, tmp_path, monkeypatch, options, complaint):
    monkeypatch.chdir(tmp_path)
    save("n.csv", NODES + "n,1,1,1,T4\n")
    pods = save("p.csv", PODS + "p,1,1,1,1000,\n")
    (tmp_path / "link.csv").symlink_to(pods)
    result = simulate("pack", "--nodes", "n.csv", "--pods", "p.csv", *options, status=2)
    assert complaint in result.stderr
    assert pods.read_text().startswith(PODS)


def test_a_part_of_the_published_trace_overfills_no_card(simulate, traces, save, tmp_path):
    nodes = (traces / "openb/openb_node_list_gpu_node.csv").read_text().splitlines(True)
    pods = (traces / "openb/openb_pod_list_gpuspec33.csv").read_text().splitlines(True)[:900]
    files = "--nodes", save("n.csv", "".join(nodes[::12])), "--pods", save("p.csv", "".join(pods))
    simulate("pack", *files, "--placements", tmp_path / "out.csv")
    placed = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    used = Counter()
    for pod, place in zip(csv.DictReader(pods), placed, strict=True):
        cards = list(filter(None, place["devices"].split("|")))
        assert place["pod"] == pod["name"]
        assert len(cards) == (int(pod["num_gpu"]) if place["node"] else 0)
        used.update({(place["node"], card): int(pod["gpu_milli"]) for card in cards})
    assert max(used.values()) == 1000


def test_a_model_that_no_node_has_is_pointed_out(simulate, save):
    nodes, pods = save("n.csv", NODES + "n,1,1,1,T4\n"), save("p.csv", PODS + "p,1,1,1,500,t4\n")
    assert "no node has: t4." in simulate("pack", "--nodes", nodes, "--pods", pods).stderr
