"""Muster against the real kube-scheduler. `bench/differential` has the method and the long mode."""

import pytest


@pytest.mark.parametrize(
    ("suite", "seeds", "pairs_a_rule"), [("pods", (2, 4), 4), ("devices", (2,), 5)]
)
def test_both_schedulers_agree_on_where_random_pods_may_go(plane, api, suite, seeds, pairs_a_rule):
    from bench.differential.cluster import Cluster
    from bench.differential.comparison import compare, tally
    from bench.differential.probes import SUITES

    numbers = range(pairs_a_rule * len(SUITES[suite]))
    pairs = [pair for seed in seeds for pair in compare(plane, Cluster(seed), suite, numbers)]

    differing = [pair.describe() for pair in pairs if not pair.agrees]
    assert not differing, "---\n".join(differing)
    # Agreement would prove little if one verdict were rare, or if a rule never mattered.
    assert 0.3 < sum(pair.theirs.allowed for pair in pairs) / len(pairs) < 0.7
    assert [rule for rule, counts in tally(pairs).items() if not counts.decided] == []
