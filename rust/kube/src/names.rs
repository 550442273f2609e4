//! The names that Muster reads and writes.

use muster_engine::model::{Name, Owner, Resource, WorkloadName};

pub const SCHEDULER: &str = "muster";
pub const API_VERSION: &str = "muster.sh/v1alpha1";

pub const QUEUE: &str = "muster.sh/queue";
pub const GROUP: &str = "muster.sh/group";
pub const SUBGROUP: &str = "muster.sh/subgroup";
pub const PREEMPTIBLE: &str = "muster.sh/preemptible";
pub const USER: &str = "muster.sh/user";
/// A label, and on a node also a taint.
pub const POOL: &str = "muster.sh/pool";
pub const HOLDER: &str = "muster.sh/holder";

pub const MIN_MEMBER: &str = "muster.sh/min-member";
pub const GPU_FRACTION: &str = "muster.sh/gpu-fraction";
pub const GPU_MEMORY: &str = "muster.sh/gpu-memory";
pub const GPU_COUNT: &str = "muster.sh/gpu-count";
pub const GPU_DEVICES: &str = "muster.sh/gpu-devices";
pub const GPU_CONTAINER: &str = "muster.sh/gpu-container";
/// Fraction, memory, count and container.
pub const SHARE: [&str; 4] = [GPU_FRACTION, GPU_MEMORY, GPU_COUNT, GPU_CONTAINER];
pub const GPU_GRANTED: &str = "muster.sh/gpu-granted";
pub const GPU_MEMORY_MIB: &str = "muster.sh/gpu-memory-mib";
pub const GPU_PERCENT: &str = "muster.sh/gpu-percent";
pub const CHARGED_TO: &str = "muster.sh/charged-to";
pub const PROTECTED: &str = "muster.sh/protected";
pub const GANG_START: &str = "muster.sh/gang-start";
pub const TOPOLOGY_REQUIRED: &str = "muster.sh/topology-required";
pub const TOPOLOGY_PREFERRED: &str = "muster.sh/topology-preferred";
pub const SEGMENT_SIZE: &str = "muster.sh/segment-size";
pub const SEGMENT_REQUIRED: &str = "muster.sh/segment-topology-required";
pub const SEGMENT_PREFERRED: &str = "muster.sh/segment-topology-preferred";
pub const RANK: &str = "muster.sh/rank";
pub const MAX_RUNTIME: &str = "muster.sh/max-runtime";
/// A condition, by which a Job's podFailurePolicy can tell a time limit from other disruptions.
pub const TIME_LIMIT_EXCEEDED: &str = "muster.sh/TimeLimitExceeded";
pub const NOT_HONOURED: &str = "muster.sh/not-honoured";
pub const SUSPENDED: &str = "muster.sh/suspended";
pub const MIN_PARALLELISM: &str = "muster.sh/min-parallelism";

/// A label that tells how a job's admission stands, and the scheduling gate of a pod that waits for its own.
pub const ADMISSION: &str = "muster.sh/admission";
pub const BOOKING: &str = "muster.sh/booking";
pub const REASON: &str = "muster.sh/reason";
/// On the pods of an admitted job: the id of its grant, a slash and their role.
pub const ADMITTED: &str = "muster.sh/admitted";
/// With a check's name.
pub const CHECK: &str = "check.muster.sh/";
/// The `managedBy` of a job that runs in another cluster, and the annotation that names that while it may.
pub const DISPATCH: &str = "muster.sh/dispatch";
pub const WORKER: &str = "muster.sh/worker";
/// Reclaimed CPU, in millicores, and memory. The annotation says that Muster has given them to a node.
pub const BATCH: [&str; 2] = ["kubernetes.io/batch-cpu", "kubernetes.io/batch-memory"];
pub const OVERCOMMIT: &str = "muster.sh/overcommit";
pub const KUEUE_QUEUE: &str = "kueue.x-k8s.io/queue-name";
pub const KUEUE_INDEX: &str = "kueue.x-k8s.io/pod-group-pod-index";
pub const KUEUE_GATES: [&str; 2] = ["kueue.x-k8s.io/admission", "kueue.x-k8s.io/topology"];
/// Some kinds take no `managedBy` but Kueue's.
pub const DISPATCHERS: [&str; 2] = [DISPATCH, "kueue.x-k8s.io/multikueue"];
pub const EQUAL_COMPLETIONS: [&str; 2] =
    ["muster.sh/completions-equal-parallelism", "kueue.x-k8s.io/job-completions-equal-parallelism"];

/// The ordinary Muster's UsageRecord.
pub const HISTORY: &str = "history";

pub const GPU: &str = "nvidia.com/gpu";
/// A node label, in MiB.
pub const CARD_MEMORY: &str = "nvidia.com/gpu.memory";

pub const VISIBLE_DEVICES: &str = "NVIDIA_VISIBLE_DEVICES";
pub const CLAIM_FINALIZER: &str = "resource.kubernetes.io/delete-protection";
pub const CORDONED: &str = "node.kubernetes.io/unschedulable";
pub const NOT_READY: &str = "node.kubernetes.io/not-ready";
pub const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

/// The taints of a node that is expected back.
pub const CLOSING: [&str; 3] = [CORDONED, NOT_READY, UNREACHABLE];

pub const REGION: &str = "topology.kubernetes.io/region";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const HOST: &str = "kubernetes.io/hostname";
/// With a number, the label that gives a node's HyperNode. Nodes have it only within Muster.
pub const TIER: &str = "hypernode.muster.sh/tier-";
/// Node labels that are levels with no set-up, widest first.
pub const IMPLIED_LEVELS: [&str; 4] = [REGION, ZONE, "nvidia.com/gpu.clique", HOST];

/// Labels or annotations by which controllers number their pods, in the order in which they count.
pub const INDEXES: [&str; 8] = [
    "gang.scheduling.koordinator.sh/network-topology-index",
    "batch.kubernetes.io/job-completion-index",
    "leaderworkerset.sigs.k8s.io/worker-index",
    "training.kubeflow.org/replica-index",
    "ray.io/replica-host-index",
    "volcano.sh/task-index",
    "apps.kubernetes.io/pod-index",
    KUEUE_INDEX,
];
pub const JOB_INDEX: &str = "jobset.sigs.k8s.io/job-global-index";

pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
pub const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
pub const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
/// The older way to name a class, which overrides the field.
pub const STORAGE_CLASS: &str = "volume.beta.kubernetes.io/storage-class";

pub fn resource(name: &str) -> Resource {
    match name {
        GPU => Resource::Gpu,
        "cpu" => Resource::Cpu,
        "memory" => Resource::Memory,
        "pods" => Resource::Pods,
        other => Resource::Other(other.into()),
    }
}

/// Without its flavor.
pub fn resource_name(resource: &Resource) -> &str {
    match resource {
        Resource::Gpu => GPU,
        Resource::Cpu => "cpu",
        Resource::Memory => "memory",
        Resource::Pods => "pods",
        Resource::Other(name) => name,
        Resource::Flavored(_) => resource_name(resource.plain()),
    }
}

/// Someone else's text, in quotes, with control characters escaped and no longer than a line.
pub fn quoted(text: &str) -> String {
    format!("{:?}", shortened(text, 100))
}

/// Someone else's sentence, such as a server's answer, for use within one of Muster's.
pub fn one_line(text: &str, chars: usize) -> String {
    shortened(text, chars).replace(char::is_control, " ")
}

pub fn shortened(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// As much of an object's name as leaves room for a suffix.
pub fn stem(name: &str) -> &str {
    name.get(..name.len().min(200)).unwrap_or_default().trim_end_matches(['-', '.'])
}

pub fn of_owner(owner: &Owner) -> String {
    shortened(&format!("{}/{}", owner.kind, owner.name), 320)
}

/// A gang's name as the engine has it, which is short enough to be spelt out in the name of its record.
pub fn gang_name(name: &Name) -> Name {
    const LONGEST: usize = 100;
    if name.len() <= LONGEST {
        return name.clone();
    }
    let start: String = name.chars().filter(char::is_ascii).take(LONGEST - 17).collect();
    // This is stored, so it must not change with a library's hash.
    let digest = name.bytes().fold(0xcbf2_9ce4_8422_2325_u64, |digest, byte| {
        (digest ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    });
    format!("{start}~{digest:016x}").into()
}

pub fn gang(key: &WorkloadName) -> WorkloadName {
    WorkloadName { namespace: key.namespace.clone(), name: gang_name(&key.name) }
}

/// Whether it is one whole segment of a path.
pub fn is_path_safe(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    name.bytes().all(is_plain) && name.bytes().any(|byte| byte != b'.')
}
