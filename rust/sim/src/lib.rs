//! A simulated cluster around the real scheduler.
//!
//! The scheduler is driven as the control plane drives it: list pages and watch lines in, HTTP
//! requests out, on a virtual clock. Between the two lies a network that loses, delays and crashes
//! as a seed tells it. A checker that shares no code with the engine judges every write.

mod api;
mod checker;
mod cluster;
mod contest;
mod devices;
mod dice;
mod disruption;
mod edits;
mod ending;
mod history;
mod kubelet;
mod numa;
mod objects;
mod owners;
mod rule_dice;
mod sim;
mod volumes;

pub use checker::can_start;
pub use cluster::{Cluster, Phase, PodState};
pub use contest::{run_contest, run_contest_with_policies};
pub use history::run_history;
pub use objects::{
    Budget, Claim, DRIVER, DYNAMIC, GPU_DRIVER, HOST, Job, Node, Owner, Pod, Queue, STATIC, Share,
    Volume, budget, claim, class, device_claim, device_class, gang, gpu_slice, job, merge, node,
    pod, queue, slice, volume,
};
pub use sim::{Faults, Sim, default_settings};
pub use volumes::Provisioner;

/// Times and durations are in milliseconds.
pub const SECOND: i64 = 1000;
pub const MINUTE: i64 = 60 * SECOND;

/// Reads a range that has seeds in it, such as `0..100`.
pub fn parse_seeds(range: &str) -> Option<std::ops::Range<u64>> {
    let (start, end) = range.split_once("..")?;
    Some(start.parse().ok()?..end.parse().ok()?).filter(|seeds| !seeds.is_empty())
}
