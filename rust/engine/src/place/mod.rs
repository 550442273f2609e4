//! Where pods go.
//!
//! A [`Placer`] keeps, for each shape, a ranking of the nodes that follows the ledger node by node
//! ([`score`], [`pack`]). What depends on other pods is worked out anew for each pod ([`guide`],
//! [`liking`]).
//!
//! Pods are put on the best nodes one by one ([`attempt`]). For a gang with a topology rule those
//! are the first on a [`route`] through the domain that was picked for it ([`arrange`]). If that
//! fails though the counts say that they might fit ([`bound`]), an exhaustive search takes over
//! ([`choose`], [`search`], [`weave`]), so that no gang is refused for the order of its members.

mod arrange;
mod attempt;
mod blame;
mod bound;
mod choose;
mod diagnose;
mod guide;
mod liking;
mod pack;
mod ranking;
mod route;
mod scope;
mod score;
mod search;
mod weave;

pub use attempt::{Attempt, Placed, Placement, holder_requests};
pub use blame::{faulty_claim, missing_partner};
pub use diagnose::{cause, diagnose, explain_impossibility, impossibility};
pub use guide::Guide;
pub use ranking::Placer;
pub use route::sort_for_ranks;
