//! A simulated cluster around the real scheduler.
//!
//! The scheduler is driven as the control plane drives it: list pages and watch lines in, HTTP
//! requests out, on a virtual clock. Between the two lies a network that loses, delays and crashes
//! as a seed tells it. A checker that shares no code with the engine judges every write.

mod api;
mod checker;
mod cluster;
mod contest;
mod dice;
mod disruption;
mod history;
mod kubelet;
mod objects;
mod owners;
mod sim;

pub use cluster::{Cluster, Phase, PodState};
pub use contest::run_contest;
pub use history::run_history;
pub use objects::{
    Budget, Job, Node, Owner, Pod, Queue, Share, budget, gang, job, node, pod, queue,
};
pub use sim::{Faults, Sim};

/// Times and durations are in milliseconds.
pub const SECOND: i64 = 1000;
pub const MINUTE: i64 = 60 * SECOND;
