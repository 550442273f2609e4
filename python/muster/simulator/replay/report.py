"""All that a replay found, as JSON. The tables and the web page are made from this alone."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from muster.objects import Object, Objects
from muster.simulator.parallel import run_all
from muster.simulator.replay import measures, queue_tree
from muster.simulator.replay.controller import Fate, Outcome, play
from muster.simulator.replay.measures import HOUR, Record
from muster.simulator.replay.policy import Policy
from muster.simulator.replay.scenario import Scenario, mean_demand

_STEPS = 240


def replay_all(scenarios: Sequence[Scenario], processes: int | None) -> Objects:
    """One report for each scenario. Every policy of each is a simulation of its own."""
    runs = [partial(play, each, policy) for each in scenarios for policy in each.policies]
    jobs = sum(len(each.jobs) * len(each.policies) for each in scenarios)
    outcomes = iter(run_all(runs, jobs, processes))
    return [_report(each, [next(outcomes) for _ in each.policies]) for each in scenarios]


def _report(scenario: Scenario, outcomes: Sequence[Outcome]) -> Object:
    jobs, demand = scenario.jobs, mean_demand(scenario.jobs)
    horizon = max(jobs[-1].submit, *map(_last_end, outcomes)) or 1
    return {
        "trace": {
            "files": list(map(str, scenario.files)),
            "jobs": len(jobs),
            "leftOut": scenario.left_out,
            "gpuHours": sum(job.gpus * job.duration for job in jobs) / HOUR,
            "spanSeconds": jobs[-1].submit,
        },
        "cluster": {
            "nodes": len(scenario.nodes),
            "gpus": scenario.gpus,
            "loadPercent": None if demand is None else 100 * demand / scenario.gpus,
        },
        "assumptions": scenario.assumptions,
        "runs": [
            _run(scenario, policy, outcome, horizon)
            for policy, outcome in zip(scenario.policies, outcomes, strict=True)
        ],
    }


def _run(scenario: Scenario, policy: Policy, outcome: Outcome, horizon: float) -> Object:
    records = list(map(Record, scenario.jobs, outcome.histories))
    fates, gpus = Counter(each.fate for each in outcome.histories), scenario.gpus
    # A baseline knows no tenants. It is judged by what they are due under the first policy.
    queues = (scenario.policies[0] if policy.is_baseline else policy).queues
    return {
        "name": policy.name,
        "jobs": {fate.value: fates[fate] for fate in Fate},
        "lastEndSeconds": _last_end(outcome),
        "allocation": measures.allocation(
            records, gpus, scenario.jobs[-1].submit or _last_end(outcome)
        ),
        "waits": measures.waits(records),
        "fairness": measures.fairness(records, queue_tree.dues(queues, gpus)),
        "evictions": measures.evictions(records),
        "stranded": [
            _stranded(each)
            for each in records
            if each.history.fate in (Fate.NEVER_STARTED, Fate.UNFINISHED)
        ],
        "engineWarnings": outcome.warnings,
        "timeline": measures.timeline(records, gpus, horizon / _STEPS, _STEPS),
        "settings": policy.settings.model_dump(by_alias=True),
        "queues": policy.queues,
    }


def _stranded(record: Record) -> Object:
    reason, message = record.history.reason or ("Evicted", "it never ran for long enough to end")
    return {
        "job": record.job.name,
        "queue": record.job.queue,
        "gpus": record.job.gpus,
        "fate": record.history.fate.value,
        "reason": reason,
        "message": message,
    }


def _last_end(outcome: Outcome) -> float:
    return max((each.stints[-1].end for each in outcome.histories if each.stints), default=0)
