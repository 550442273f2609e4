import json

import yaml
from scene import BOUND, EVICTED, UNSCHEDULABLE
from typer.testing import CliRunner

from muster.cli import app
from muster.objects.manifests import job, node, pod, pods, queue


def what_if(cluster, *arguments, manifests=()):
    options = ("--kubeconfig", str(cluster.plane.kubeconfig), "-o", "json")
    given = ("-f", "-") if manifests else ()
    text = yaml.safe_dump_all(manifests)
    return CliRunner().invoke(app, ["what-if", *given, *arguments, *options], input=text)


def foretold(cluster, *arguments, manifests=()):
    result = what_if(cluster, *arguments, manifests=manifests)
    assert result.exit_code == 0, result.output
    answer = json.loads(result.stdout)
    assert answer["source"] == "scheduler"
    outcome = {key: [row["name"] for row in answer[key]] for key in ("start", "wait", "evict")}
    return outcome, answer


def apply(cluster, manifests):
    cluster.plane.kubectl("apply", "-f", "-", stdin=yaml.safe_dump_all(manifests))


def test_what_was_foretold_happens_once_it_is_applied_and_not_before(cluster):
    cluster.run_controllers("job")
    apply(cluster, [queue("a", guarantee=4), queue("b", guarantee=0, limit=1)])
    cluster.add(node("n1", 2), node("n2", 2), *pods("first", 2, 2, queue="a"))
    cluster.expect(first=BOUND)
    cluster.muster.wait_until_answering()

    # The limit goes because kubectl set it, and this manifest does not.
    moved = [queue("a", guarantee=2), queue("b", guarantee=2)]
    change = [*moved, job(pod("train", 1, queue="b"), 2), pod("huge", 3, queue="a")]
    before = cluster.settle()
    outcome, answer = foretold(cluster, manifests=change)
    (victim,) = outcome.pop("evict")
    assert outcome == {"start": ["train"], "wait": ["huge"]}
    assert answer["wait"][0]["outlook"] == "never"
    assert foretold(cluster, "--drain", "n1")[0]["evict"] in (["first-0"], ["first-1"])

    result = what_if(cluster, manifests=[moved[0], queue("b", wieght=2)])
    assert result.exit_code == 2
    for part in ("standard input, line 9, document 2 (Queue b)", "spec.wieght"):
        assert part in result.stderr
    assert cluster.writes_since(before) == []

    apply(cluster, moved)
    cluster.add(*change[2:])
    cluster.expect({victim: EVICTED}, train={BOUND: 2}, huge=UNSCHEDULABLE)
    assert sorted(set(cluster.nodes_of("train"))) == answer["start"][0]["nodes"]
