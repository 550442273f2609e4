//! Other systems' labels, annotations and resources, on pods and their owners.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_engine::model::{Amount, DEFAULT_QUEUE, Name, Resource, Resources, Segments, Topology};

use super::{MOST_NOTES, Note, System, koordinator, kueue, volcano};
use crate::grouping::Wishes;
use crate::names::{self, quoted};
use crate::read::keys::{self, annotation};
use crate::read::{Meta, or_note};

/// In the order in which they count.
const GROUPS: [&str; 6] = [
    "pod-group-name",
    "scheduling.k8s.io/group-name",
    "scheduling.x-k8s.io/pod-group",
    "pod-group.scheduling.sigs.k8s.io",
    "pod-group.scheduling.sigs.k8s.io/name",
    "gang.scheduling.koordinator.sh/name",
];
pub const TASK: &str = "volcano.sh/task-spec";
const SUBGROUPS: [&str; 2] = ["kai.scheduler/subgroup-name", TASK];
const BATCH_MINIMUM: &str = "kai.scheduler/batch-min-member";
/// For the gang that an owner makes.
const MINIMUMS: [&str; 3] = [
    BATCH_MINIMUM,
    "scheduling.volcano.sh/group-min-member",
    // During an update, a group keeps the size that it was made with.
    "leaderworkerset.sigs.k8s.io/size",
];
/// For a named group that has no object.
const GROUP_MINIMUMS: [&str; 2] = [
    "pod-group.scheduling.sigs.k8s.io/min-available",
    "gang.scheduling.koordinator.sh/min-available",
];
const QUEUES: [(System, &str); 4] = [
    (System::Kai, "kai.scheduler/queue"),
    (System::Volcano, "scheduling.volcano.sh/queue-name"),
    (System::Volcano, "volcano.sh/queue-name"),
    (System::Koordinator, "quota.scheduling.koordinator.sh/name"),
];
const KAI_PREEMPTIBILITY: &str = "kai.scheduler/preemptibility";
const KAI_LEVELS: [&str; 2] =
    ["kai.scheduler/topology-required-placement", "kai.scheduler/topology-preferred-placement"];
const KAI_SEGMENTS: [&str; 3] = [
    "kai.scheduler/segment-size",
    "kai.scheduler/segment-topology-required-placement",
    "kai.scheduler/segment-topology-preferred-placement",
];
/// The size of segments that leave it to their owner.
pub const UNSIZED: u32 = 0;
const KAI_UNGROUPED: &str = "kai.scheduler/skip-podgrouper";
/// Fraction, memory, count and container.
pub const KAI_SHARE: [&str; 4] =
    ["gpu-fraction", "gpu-memory", "gpu-fraction-num-devices", "gpu-fraction-container-name"];
const VOLCANO_PREEMPTABLE: &str = "volcano.sh/preemptable";
const VOLCANO_NETWORK: [&str; 2] =
    ["volcano.sh/network-topology-mode", "volcano.sh/network-topology-highest-tier"];
const QUOTA_PREEMPTIBLE: &str = "quota.scheduling.koordinator.sh/preemptible";

/// The other keys that are read, or that only record what a controller or scheduler did.
const UNDERSTOOD: [&str; 31] = [
    KAI_PREEMPTIBILITY,
    KAI_UNGROUPED,
    VOLCANO_PREEMPTABLE,
    QUOTA_PREEMPTIBLE,
    koordinator::GROUPS,
    koordinator::NETWORK,
    "kai.scheduler/topology",
    "kai.scheduler/top-owner-metadata",
    "kai.scheduler/last-start-timestamp",
    "kai.scheduler/last-eviction-timestamp",
    "kai.scheduler/stale-podgroup-timestamp",
    "kai.scheduler/numa-placement-predicted",
    "kai.scheduler/numa-placement-observed",
    "volcano.sh/job-name",
    "volcano.sh/job-namespace",
    "volcano.sh/job-version",
    "volcano.sh/job-type",
    "volcano.sh/job-retry-count",
    "volcano.sh/job-allocated-hypernode",
    "volcano.sh/task-index",
    "volcano.sh/template-uid",
    "volcano.sh/partition-id",
    "volcano.sh/resource-group",
    "volcano.sh/createdByJobFlow",
    "volcano.sh/createdByJobTemplate",
    "volcano.sh/cronjob-scheduled-timestamp",
    "koordinator.sh/qosClass",
    "koordinator.sh/priority-class",
    "koordinator.sh/priority",
    "gang.scheduling.koordinator.sh/total-number",
    "gang.scheduling.koordinator.sh/network-topology-index",
];

pub const NO_TIMEOUT: &str = "a gang waits until it fits, and takes no room meanwhile";
pub const NO_SUCH_RESOURCE: &str = "shares and claimed GPUs count as nvidia.com/gpu; name that";
const BY_RANK: &str = "within a gang, the lowest ranks start first and the highest go first";

/// Keys that are not honoured: each with the value that asks for what Muster does anyway, and what it does.
const IGNORED: [(&str, &str, &str); 16] = [
    (
        "kai.scheduler/node-pool",
        "default",
        "every node may be used; select nodes, or make the pool a flavor",
    ),
    ("kai.scheduler/task-priority", "", BY_RANK),
    ("kai.scheduler/preemption-delay", "0s", "work may preempt as soon as it waits"),
    (
        "kai.scheduler/staleness-grace-period",
        "",
        "the setting gangs.brokenTimeout holds for all gangs",
    ),
    ("volcano.sh/task-priority", "", BY_RANK),
    ("volcano.sh/cooldown-time", "", "give its queue a minRuntime"),
    ("volcano.sh/sla-waiting-time", "", "the setting gangs.holdAfter keeps all work from starving"),
    ("volcano.sh/numa-topology-policy", "none", "each node's own topology manager policy is kept"),
    ("volcano.sh/hierarchy", "root", "give each queue a parent"),
    ("gang.scheduling.koordinator.sh/waiting-time", "", NO_TIMEOUT),
    ("gang.scheduling.koordinator.sh/mode", "Strict", "a gang starts whole or not at all"),
    (
        "gang.scheduling.koordinator.sh/match-policy",
        "waiting-and-running",
        "a gang that stays below its minimum is released",
    ),
    ("kueue.x-k8s.io/elastic-job", "false", "Kueue's workload slices are not made"),
    (
        "kueue.x-k8s.io/prebuilt-workload-name",
        "",
        "Workloads are not read, and the job is queued as it is written",
    ),
    (
        "kueue.x-k8s.io/retriable-in-group",
        "true",
        "a gang that stays below its minimum is released",
    ),
    (
        "kueue.x-k8s.io/podset-group-name",
        "",
        "each role of a job has a domain of its own; to have one for all, give the job muster.sh/topology-required",
    ),
];

/// Hard rules that Muster cannot keep: each with the value that is one, if not any, and the way out.
const REFUSED: [(&str, &str, &str); 9] = [
    ("volcano.sh/vgpu-use-gpuuuid", "", CARD_CHOICE),
    ("volcano.sh/vgpu-nouse-gpuuuid", "", CARD_CHOICE),
    ("nvidia.com/use-gpuuuid", "", CARD_CHOICE),
    ("nvidia.com/nouse-gpuuuid", "", CARD_CHOICE),
    ("nvidia.com/use-gputype", "", MODEL_CHOICE),
    ("nvidia.com/nouse-gputype", "", MODEL_CHOICE),
    ("volcano.sh/vgpu-mode", "mig", SLICE_CHOICE),
    ("nvidia.com/vgpu-mode", "mig", SLICE_CHOICE),
    (
        "scheduling.koordinator.sh/reservation-affinity",
        "",
        "a pod goes first to any Reservation that names it as an owner; remove it",
    ),
];
const CARD_CHOICE: &str = "the kubelet chooses the card; claim one through DRA";
const SLICE_CHOICE: &str = "request a MIG resource, or claim a slice through DRA";
const MODEL_CHOICE: &str = "select nodes by the label nvidia.com/gpu.product";

/// Any key with one of these prefixes that is not understood is told.
const PREFIXES: [(System, &str); 12] = [
    (System::Kai, "kai.scheduler/"),
    (System::Volcano, "volcano.sh/"),
    (System::Volcano, "scheduling.volcano.sh/"),
    (System::Volcano, "sla-waiting-time"),
    (System::Volcano, "hami.io/"),
    (System::Volcano, "nvidia.com/numa-bind"),
    (System::Koordinator, "koordinator.sh/"),
    (System::Koordinator, "gang.scheduling.koordinator.sh/"),
    (System::Koordinator, "quota.scheduling.koordinator.sh/"),
    (System::Koordinator, "scheduling.koordinator.sh/"),
    (System::Kueue, kueue::PREFIXES[0]),
    (System::Kueue, kueue::PREFIXES[1]),
];
/// How the keys end by which a JobSet or LeaderWorkerSet asks for a domain to each of its parts.
pub const EXCLUSIVE: &str = "/exclusive-topology";

/// Resources that only those systems' own device plugins admit, with how many make a card if that is fixed.
const SHARE_RESOURCES: [(&str, Option<u32>); 14] = [
    ("volcano.sh/vgpu-number", Some(1)),
    ("volcano.sh/gpu-number", Some(1)),
    ("volcano.sh/vgpu-memory", None),
    ("volcano.sh/vgpu-memory-percentage", None),
    ("volcano.sh/vgpu-cores", None),
    ("volcano.sh/gpu-memory", None),
    ("nvidia.com/gpumem", None),
    ("nvidia.com/gpumem-percentage", None),
    ("nvidia.com/gpucores", None),
    ("koordinator.sh/gpu", Some(100)),
    ("koordinator.sh/gpu-core", Some(100)),
    ("koordinator.sh/gpu-memory-ratio", Some(100)),
    ("koordinator.sh/gpu-memory", None),
    ("koordinator.sh/gpu.shared", None),
];

fn system_of(key: &str) -> Option<System> {
    PREFIXES.iter().find(|(_, prefix)| key.starts_with(prefix)).map(|&(system, _)| system)
}

/// Whether a label or annotation may mean something here.
pub fn is_read(key: &str) -> bool {
    system_of(key).is_some()
        || [&GROUPS[..], &MINIMUMS, &GROUP_MINIMUMS, &KAI_SHARE]
            .iter()
            .any(|keys| keys.contains(&key))
        || REFUSED.iter().any(|(other, ..)| *other == key)
        || key.ends_with(EXCLUSIVE)
}

/// Whether the rest of its Job or group will be pinned to the domain of its first pod.
pub fn is_exclusive(meta: &Meta) -> bool {
    meta.annotations.iter().any(|(key, _)| key.ends_with(EXCLUSIVE))
}

pub fn entries(meta: &Meta) -> impl Iterator<Item = (&'static str, &Name, &Name)> {
    let labels = meta.labels.iter().map(|(key, value)| ("label", key, value));
    let annotations = meta.annotations.iter().filter(|(key, _)| !meta.labels.contains_key(key));
    labels.chain(annotations.map(|(key, value)| ("annotation", key, value)))
}

/// A note for each key of this system's that is not `known`.
pub fn unread(meta: &Meta, system: System, known: &[&str]) -> Vec<Note> {
    let note = |(place, key, value): (_, &Name, &Name)| {
        let ignored = IGNORED.iter().find(|(other, ..)| other == key);
        let why = ignored.map_or("Muster has nothing like it", |&(.., why)| why);
        let is_news = !value.is_empty() && ignored.is_none_or(|(_, usual, _)| usual != value);
        (system_of(key) == Some(system) && !known.contains(&key.as_str()) && is_news)
            .then(|| Note::new(format!("{place} {key}"), why))
    };
    entries(meta).filter_map(note).take(MOST_NOTES).collect()
}

/// The same, for every system but Kueue, on a pod, its owner or its group.
pub fn ignored(meta: &Meta) -> Vec<Note> {
    let (queues, refused) = (QUEUES.map(|(_, key)| key), REFUSED.map(|(key, ..)| key));
    let lists: [&[&str]; 10] = [
        &GROUPS,
        &SUBGROUPS,
        &MINIMUMS,
        &GROUP_MINIMUMS,
        &queues,
        &refused,
        &KAI_LEVELS,
        &KAI_SEGMENTS,
        &VOLCANO_NETWORK,
        &UNDERSTOOD,
    ];
    let known = lists.concat();
    let systems = System::ALL.into_iter().filter(|&system| system != System::Kueue);
    systems.flat_map(|system| unread(meta, system, &known)).collect()
}

pub fn is_protected_in_kai(value: &str) -> Result<bool, &'static str> {
    match value {
        "preemptible" => Ok(false),
        "non-preemptible" => Ok(true),
        _ => Err("it is neither preemptible nor non-preemptible"),
    }
}

/// Volcano takes what it cannot read for false.
pub fn is_protected_in_volcano(meta: &Meta) -> Option<bool> {
    let value = meta.label_or_annotation(VOLCANO_PREEMPTABLE)?;
    Some(!["1", "t", "T", "true", "True", "TRUE"].contains(&value))
}

/// Reads all that can be read, and returns the first flaw. `kind` is that of the object.
pub fn read_keys(meta: &Meta, kind: &str, wishes: &mut Wishes) -> Result<(), String> {
    wishes.kai_project = meta.label("project").cloned();
    wishes.kai_priority_class = meta.label("priorityClassName").cloned();
    let untranslated = meta.annotations.get(names::NOT_HONOURED);
    wishes.notes.extend(
        untranslated
            .map(|what| Note::new("part of its request for a GPU", names::shortened(what, 500))),
    );
    let is_others = |key| is_read(key) && system_of(key) != Some(System::Kueue);
    let has_others = entries(meta).any(|(_, key, _)| is_others(key));
    let read = if has_others { read_schedulers_keys(meta, kind, wishes) } else { Ok(()) };
    kueue::read_keys(meta, kind, wishes);
    read
}

fn read_schedulers_keys(meta: &Meta, kind: &str, wishes: &mut Wishes) -> Result<(), String> {
    let get = |key: &str| meta.label_or_annotation(key).filter(|value| !value.is_empty());
    let first = |keys: &[&str]| keys.iter().find_map(|key| get(key)).map(Name::from);
    let (mut flaw, foreign, notes) = (None, &mut wishes.foreign, &mut wishes.notes);
    notes.extend(ignored(meta));
    (foreign.group, foreign.subgroup) = (first(&GROUPS), first(&SUBGROUPS));
    // Only the gangs that Muster makes for owners have such names.
    if let Some(name) = foreign.group.as_ref().filter(|name| name.contains('/')) {
        flaw = Some(format!("its group {} has a slash in its name; remove that", quoted(name)));
        foreign.group = None;
    }
    let queue = QUEUES.iter().find_map(|&(system, key)| Some((system, get(key)?.into())));
    wishes.foreign_queue =
        queue.filter(|(system, name)| *system != System::Volcano || *name != DEFAULT_QUEUE);

    let minimums = if kind == "JobSet" { &MINIMUMS[1..] } else { &MINIMUMS };
    if kind == "JobSet" && get(BATCH_MINIMUM).is_some() {
        let why = format!("it counts replicated jobs there; {} counts pods", names::MIN_MEMBER);
        notes.push(Note::new(format!("annotation {BATCH_MINIMUM}"), why));
    }
    let minimum = minimums.iter().find_map(|key| keys::min_member(meta, key).transpose());
    let ungrouped = (get(KAI_UNGROUPED) == Some("true")).then_some(1);
    foreign.min_member = or_note(minimum.transpose(), &mut flaw).or(ungrouped);
    let minimum = GROUP_MINIMUMS.iter().find_map(|key| keys::min_member(meta, key).transpose());
    wishes.group_minimum = or_note(minimum.transpose(), &mut flaw);
    let peers = foreign.group.as_ref().map(|group| koordinator::peers(meta, group));
    wishes.peers = or_note(peers.transpose(), &mut flaw).unwrap_or_default();

    let in_kai = get(KAI_PREEMPTIBILITY).and_then(|value| {
        let note = |why: &&str| notes.push(Note::new(format!("label {KAI_PREEMPTIBILITY}"), *why));
        is_protected_in_kai(value).inspect_err(note).ok()
    });
    let in_quota = get(QUOTA_PREEMPTIBLE).map(|value| value == "false");
    foreign.protected = in_kai.or(is_protected_in_volcano(meta)).or(in_quota);

    let topologies = [
        keys::topology(meta, KAI_LEVELS).map(Option::unwrap_or_default),
        volcano_network(meta),
        koordinator::network(meta, notes),
    ];
    let topologies = topologies.map(|read| or_note(read, &mut flaw));
    foreign.topology = topologies.into_iter().find(|it| !it.is_empty()).map(Arc::new);
    let segments = match KAI_SEGMENTS {
        [size, ..] if meta.annotations.get(size).is_some() => keys::segments(meta, KAI_SEGMENTS),
        [_, levels @ ..] => keys::topology(meta, levels)
            .map(|topology| topology.map(|topology| Segments { size: UNSIZED, topology })),
    };
    foreign.segments = or_note(segments, &mut flaw).map(Arc::new);

    let refusal = |&(key, hard, way_out): &(&str, &str, &str)| {
        let value = get(key).filter(|value| hard.is_empty() || *value == hard)?;
        Some(annotation(key, value, &format!("is not supported: {way_out}")))
    };
    flaw.or_else(|| REFUSED.iter().find_map(refusal)).map_or(Ok(()), Err)
}

fn volcano_network(meta: &Meta) -> Result<Topology, String> {
    let [mode, tier] = VOLCANO_NETWORK.map(|key| meta.annotations.get(key));
    let read = |tier: &str| {
        tier.parse().map_err(|_| annotation(VOLCANO_NETWORK[1], tier, "must be a whole number"))
    };
    Ok(match (mode, tier) {
        (None, None) => Topology::default(),
        _ => volcano::topology(mode != Some("soft"), tier.map(read).transpose()?, None),
    })
}

pub fn is_share_resource(name: &str) -> bool {
    SHARE_RESOURCES.iter().any(|(other, _)| *other == name)
}

/// A quota with those resources as cards, and those of them that cannot be.
pub fn as_cards(amounts: BTreeMap<Name, Amount>) -> (BTreeMap<Name, Amount>, Vec<Name>) {
    let (shares, mut amounts): (BTreeMap<_, _>, BTreeMap<_, _>) =
        amounts.into_iter().partition(|(name, _)| is_share_resource(name));
    let mut dropped: Vec<Name> =
        amounts.keys().filter(|it| it.contains("deviceclass/")).cloned().collect();
    amounts.retain(|name, _| !dropped.contains(name));
    for (name, per_card) in SHARE_RESOURCES {
        let Some(amount) = shares.get(name) else { continue };
        let cards = per_card.map(|per_card| amount.over(per_card));
        if cards.is_none_or(|cards| *amounts.entry(names::GPU.into()).or_insert(cards) != cards) {
            dropped.push(name.into());
        }
    }
    (amounts, dropped)
}

/// The webhook rewrites these, and a pod that still has one would wait for a node that never comes.
pub fn check_resources(requests: &Resources) -> Result<(), String> {
    let foreign = requests.iter().find_map(|(resource, _)| match resource {
        Resource::Other(name) if is_share_resource(&name) => Some(name),
        _ => None,
    });
    foreign.map_or(Ok(()), |name| {
        Err(format!(
            "the pod requests {}, which Muster's webhook turns into a share, and it was off or down; create the pod again once it runs, or ask with {}",
            quoted(&name),
            names::GPU_FRACTION
        ))
    })
}
