//! Finding room among the running work.
//!
//! A [`Field`] lays the running work out in units that can go together ([`units`]), with gauges for
//! how much each queue and budget can spare ([`measure`], [`gauges`]). [`Rights`] tell on what
//! ground a claimant may take a unit's place ([`terms`]). A hunt starts from the room that is
//! needed, takes the cheapest units node by node ([`hunt`], [`weigh`]) and domain by domain
//! ([`domains`]), and gives back all that can be spared ([`spare`]). Those that are moved get
//! destinations ([`berths`]). What comes of it is a [`Proposal`], and the ledger is left as it was
//! ([`propose`]). Reservations and hot nodes have no claimant ([`clear`]).

mod berths;
mod clear;
mod domains;
mod field;
mod gauges;
mod hunt;
mod measure;
mod propose;
mod rights;
mod spare;
mod terms;
mod units;
mod weigh;

pub use field::Field;
pub use hunt::Tab;
pub use propose::{Proposal, Search, Seeker};
pub use rights::Rights;
pub use units::Running;
