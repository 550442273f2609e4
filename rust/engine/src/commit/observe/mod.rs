//! Taking in facts. They only update the state and mark what they touch as stale, so they may come
//! in any order.
//!
//! A pod ([`pods`]) belongs to a workload ([`affiliation`]) and goes through [`stages`]. Part of
//! what it asks follows from other objects: other pods and volumes ([`companies`]), claims for
//! devices ([`needs`]) and its [`owners`]. The other kinds are in [`objects`] and [`zones`].

pub mod affiliation;
pub mod companies;
pub mod needs;
pub mod objects;
pub mod owners;
pub mod pods;
pub mod stages;
pub mod zones;
