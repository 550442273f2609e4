"""Checks Muster's promises from the outside, knowing only what the API shows."""

from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from functools import partial

from muster.objects import Object, pods
from muster.objects.amounts import Amounts, allocated, amounts, in_words, total
from muster.objects.names import GPU, GROUP, MIN_MEMBER, SHARE_COUNT
from muster.sandbox import admission, devices, domains
from muster.sandbox.snapshot import Snapshot

_EVICTION_REASONS = ("PreemptionByScheduler", "TerminationByScheduler")


def audit(cluster: Snapshot) -> list[str]:
    """One line for each broken promise. Meant for a cluster at rest: a gang binds pod by pod."""
    return [
        *overfilled_nodes(cluster),
        *_refused_pods(cluster),
        *overfilled_cards(cluster),
        *unheld_cards(cluster),
        *_idle_holders(cluster),
        *devices.overdrawn(cluster.claims.values(), cluster.inventory),
        *_unusable_claims(cluster),
        *_stale_reservations(cluster),
        *exceeded_limits(cluster),
        *_partial_gangs(cluster),
        *_scattered_gangs(cluster),
        *_gangs_of_two_flavors(cluster),
        *_unrecorded_evictions(cluster),
        *_stale_nominations(cluster),
    ]


def overfilled_nodes(cluster: Snapshot) -> Iterator[str]:
    used: defaultdict[str, list[Amounts]] = defaultdict(list)
    for pod in filter(pods.takes_room, cluster.pods.values()):
        used[pods.node_of(pod)].append(allocated(pod))
    for name, node in cluster.nodes.items():
        room = amounts(node["status"].get("allocatable"))
        for resource, amount in total(used[name]).items():
            if amount > (most := room.get(resource, Fraction())):
                yield f"node {name} is overfilled: {_excess(resource, amount, most)}"


def _refused_pods(cluster: Snapshot) -> Iterator[str]:
    """A kubelet fails the pod that would overfill its node, and that is then the only trace."""
    for title, pod in cluster.pods.items():
        if admission.is_refusal(reason := pod["status"].get("reason", "")):
            yield f"node {pods.node_of(pod)} refused pod {title}: {reason}"


def overfilled_cards(cluster: Snapshot) -> Iterator[str]:
    used: defaultdict[tuple[str, str], Fraction] = defaultdict(Fraction)
    for pod in _sharers(cluster):
        cards, wanted = pods.shared_cards(pod), int(pods.share_keys(pod).get(SHARE_COUNT, 1))
        if not len(cards) == len(set(cards)) == wanted:
            yield f"pod {pods.title(pod)} asked for {wanted} different cards and got {cards}"
        for card in cards:
            used[pods.node_of(pod), card] += cluster.share_of(pod)
    for (node, card), amount in used.items():
        if amount > 1:
            yield f"card {card} of node {node} is overfilled: its shares are {in_words(amount)}"


def unheld_cards(cluster: Snapshot) -> Iterator[str]:
    held = set(_held_cards(cluster).values())
    for pod in _sharers(cluster):
        for card in pods.shared_cards(pod):
            if (pods.node_of(pod), card) not in held:
                yield f"pod {pods.title(pod)} shares card {card}, which has no holder"


def _idle_holders(cluster: Snapshot) -> Iterator[str]:
    shared = {
        (pods.node_of(pod), card) for pod in _sharers(cluster) for card in pods.shared_cards(pod)
    }
    for title, place in _held_cards(cluster).items():
        if place not in shared:
            yield f"holder {title} keeps a card that nobody shares"


def _held_cards(cluster: Snapshot) -> dict[str, tuple[str, str | None]]:
    """Each holder's node and card."""
    return {
        title: (pods.node_of(pod), pods.held_card(pod))
        for title, pod in cluster.pods.items()
        if pods.is_holder(pod) and pods.takes_room(pod)
    }


def _unusable_claims(cluster: Snapshot) -> Iterator[str]:
    for title, pod in cluster.pods.items():
        if pods.takes_room(pod) and (node := cluster.nodes.get(pods.node_of(pod))):
            find = partial(cluster.claim, pod)
            for trouble in devices.unusable(pod, node, find, cluster.inventory):
                yield f"pod {title} is bound, but {trouble}"


def _stale_reservations(cluster: Snapshot) -> Iterator[str]:
    """A claim keeps its devices from everyone else for as long as a pod has it reserved."""
    for pod in cluster.workload_pods():
        if pods.waiting_reason(pod) and not pods.is_about_to_start(pod):
            for name in devices.claim_names(pod):
                if pod["metadata"]["uid"] in devices.users(cluster.claim(pod, name) or {}):
                    yield f"pod {pods.title(pod)} has no place, but has claim {name} reserved"


def exceeded_limits(cluster: Snapshot) -> Iterator[str]:
    used: defaultdict[tuple[str, str | None], list[Amounts]] = defaultdict(list)
    for pod in filter(pods.takes_room, cluster.workload_pods()):
        for queue in cluster.lineage(cluster.queue_of(pod)):
            for flavor in dict.fromkeys((None, cluster.flavor_of(pod))):
                used[queue, flavor].append(cluster.charge(pod))
    for (queue, flavor), charges in used.items():
        usage, terms, limit = total(charges), cluster.queues[queue].get("spec", {}), "limit"
        if flavor:
            terms, limit = terms.get("flavors", {}).get(flavor, {}), f"limit for {flavor}"
        for resource, most in amounts(terms.get("limit")).items():
            if (amount := usage.get(resource, Fraction())) > most:
                yield f"queue {queue} is over its {limit}: {_excess(resource, amount, most)}"


def _partial_gangs(cluster: Snapshot) -> Iterator[str]:
    for title, members in _gangs(cluster).items():
        if not (live := _live(members)):
            continue
        minimum = cluster.group_spec(live[0]).get("minMember") or max(
            int(pods.annotations(pod).get(MIN_MEMBER, 1)) for pod in live
        )
        present = len(live) + sum(pod["status"]["phase"] == "Succeeded" for pod in members)
        if present < minimum:
            yield f"gang {title} is partial: {present} of at least {minimum} members are bound"


def _scattered_gangs(cluster: Snapshot) -> Iterator[str]:
    used: defaultdict[domains.Rule, set[str | None]] = defaultdict(set)
    for pod in filter(pods.takes_room, cluster.workload_pods()):
        if (node := cluster.nodes.get(pods.node_of(pod))) and not pods.is_terminating(pod):
            for rule in domains.required(pod, cluster.group_spec(pod)):
                used[rule].add(pods.labels(node).get(rule.level))
    for (part, level), values in used.items():
        if None in values:
            yield f"{part} is on a node that has no {level}"
        elif len(values) > 1:
            yield f"{part} must be in one {level}, and is in {len(values)}"


def _gangs_of_two_flavors(cluster: Snapshot) -> Iterator[str]:
    """A member without GPUs, such as a launcher, may be anywhere."""
    for title, members in _gangs(cluster).items():
        flavors = {cluster.flavor_of(pod) for pod in _live(members) if cluster.charge(pod)[GPU]}
        if len(flavors) > 1:
            yield f"gang {title} must be on one flavor, and is on {len(flavors)}"


def _unrecorded_evictions(cluster: Snapshot) -> Iterator[str]:
    recorded = {victim["uid"] for victim, _ in cluster.victims()}
    for pod in cluster.workload_pods():
        mark = pods.condition(pod, "DisruptionTarget") or {}
        if mark.get("reason") in _EVICTION_REASONS and pod["metadata"]["uid"] not in recorded:
            yield f"pod {pods.title(pod)} is being evicted, and no EvictionRecord says why"


def _stale_nominations(cluster: Snapshot) -> Iterator[str]:
    """Other schedulers and autoscalers keep room for a nominated pod."""
    for pod in cluster.workload_pods():
        node = pod["status"].get("nominatedNodeName")
        if node and not pods.node_of(pod) and not pods.is_about_to_start(pod):
            yield f"pod {pods.title(pod)} is nominated to node {node}, but waits for no victim"


def _gangs(cluster: Snapshot) -> dict[str, list[Object]]:
    gangs: defaultdict[str, list[Object]] = defaultdict(list)
    for pod in cluster.workload_pods():
        if group := pods.labels(pod).get(GROUP):
            gangs[f"{pod['metadata']['namespace']}/{group}"].append(pod)
    return gangs


def _live(members: list[Object]) -> list[Object]:
    return [pod for pod in members if pods.takes_room(pod) and not pods.is_terminating(pod)]


def _sharers(cluster: Snapshot) -> list[Object]:
    return [pod for pod in cluster.workload_pods() if pods.is_sharer(pod) and pods.takes_room(pod)]


def _excess(resource: str, amount: Fraction, most: Fraction) -> str:
    return f"{resource} is at {in_words(amount)} of {in_words(most)}"
