//! Where pods go.
//!
//! A [`Placer`] keeps, for each shape, a ranking of the nodes that follows the ledger node by node.
//! Pods are put on the best nodes one by one. If that fails though the counts say that they might
//! fit, an exhaustive search takes over, so that no gang is refused for the order of its members.

mod attempt;
mod diagnose;
mod ranking;
mod score;
mod search;

pub use attempt::{Attempt, Placed, first_choice, holder_requests};
pub use diagnose::{cause, diagnose, impossibility};
pub use ranking::Placer;
