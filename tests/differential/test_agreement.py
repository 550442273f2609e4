"""Muster against the real kube-scheduler. `bench/differential` has the method and the long mode."""

from pathlib import Path

SEEDS = (2, 4)
PAIRS_A_RULE = 4


def test_both_schedulers_agree_on_where_random_pods_may_go(plane, api, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    from bench.differential.cluster import Cluster
    from bench.differential.comparison import compare, tally
    from bench.differential.probes import RULES

    numbers = range(PAIRS_A_RULE * len(RULES))
    pairs = [pair for seed in SEEDS for pair in compare(plane, Cluster(seed), numbers)]

    differing = [pair.describe() for pair in pairs if not pair.agrees]
    assert not differing, "---\n".join(differing)
    # Agreement would prove little if one verdict were rare, or if a rule never mattered.
    assert 0.3 < sum(pair.theirs.allowed for pair in pairs) / len(pairs) < 0.7
    assert [rule for rule, counts in tally(pairs).items() if not counts.decided] == []
