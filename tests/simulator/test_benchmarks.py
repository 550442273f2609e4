import json
from pathlib import Path

import pytest

from muster.objects.manifests import pods
from muster.simulator.packing import gpus_asked

ITP = "job_id,submission_time,duration,num_gpu\n"


@pytest.fixture(autouse=True)
def checkout(monkeypatch):
    """The benchmarks are not installed."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2])


@pytest.fixture
def bench(tmp_path):
    def bench(*arguments):
        from bench.__main__ import main

        with pytest.raises(SystemExit) as ended:
            main([*map(str, arguments), "--processes", "1", "--json", str(tmp_path / "out.json")])
        assert ended.value.code == 0
        return json.loads((tmp_path / "out.json").read_text())

    return bench


@pytest.mark.parametrize("listed", [50, 500])
def test_a_draw_asks_for_130_percent_and_depends_on_its_seed_alone(listed):
    from bench.packing.protocol import draw

    pool = pods("whole", listed, 1) + pods("half", listed, fraction=0.5)
    drawn = draw(pool, 100, seed=1)
    assert 129 < sum(map(gpus_asked, drawn)) <= 130
    assert len({pod["metadata"]["name"] for pod in drawn}) == len(drawn)
    assert drawn == draw(pool, 100, seed=1) != draw(pool, 100, seed=2)


def test_packing_is_held_against_its_target(bench, save, tmp_path):
    save("openb_node_list_gpu_node.csv", "sn,cpu_milli,memory_mib,gpu\nn,1000,1000,8\n")
    header = "name,cpu_milli,memory_mib,num_gpu,gpu_milli\n"
    save("openb_pod_list_default.csv", f"{header}p,1,1,1,500\n")
    save("openb_pod_list_cpu250.csv", f"{header}p,1,1,1,600\n")
    lists = bench("packing", tmp_path, "--list", "default", "--list", "cpu250", "--seeds", 2)[
        "lists"
    ]
    assert [(each["by_seed"], each["met"]) for each in lists.values()] == [
        ([100, 100], True),
        ([60, 60], False),
    ]


def test_queueing_is_held_against_skip_ahead(bench, save):
    east = save("east.csv", ITP + "a,0,2000,8\ngang,100,100,16\nb,200,1000,8\nc,1100,3000,8\n")
    west = save("west.csv", ITP + "a,0,10,1\nb,9000,10,1\n")
    cases = bench("queueing", east, west, "--load", 1, "--set", "gangs.holdAfter=5m")["cases"]
    assert [(len(each["trace"]["files"]), each["time_limits"]) for each in cases] == [
        (files, limits) for files in (1, 1, 2) for limits in ("none", "2x")
    ]
    (target,) = cases[0]["targets"]
    assert target["wait_ratio"] == pytest.approx(1900 / 4100)
    assert (target["wait_met"], target["allocation_met"]) == (True, True)
    assert cases[0]["runs"][0]["settings"]["gangs"]["holdAfter"] == "5m"


def test_a_plot_shows_the_figures_of_its_file(bench, save, tmp_path):
    from bench.plots.command import plots

    bench("queueing", save("east.csv", ITP + "a,0,9000,8\ngang,1800,100,16\nb,9000,1,1\n"))
    (tmp_path / "out.json").rename(tmp_path / "queueing.json")
    plots(tmp_path, tmp_path / "plots")
    (drawn,) = (tmp_path / "plots").iterdir()
    for text in ("east, limits none: multi-node p99 hours", ">skip-ahead<", ">2<"):
        assert text in drawn.read_text()
