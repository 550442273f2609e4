//! Answers to questions. Ask after a step. No decision depends on them.
//!
//! Most read the state as it is: [`explain`], [`status`], [`census`], [`survey`], [`nodes`] and
//! [`lookup`]. The [`meter`] tells of the past, and [`lasting`] and a [`rehearsal`] of the future.

pub mod census;
pub mod explain;
pub mod lasting;
pub mod lookup;
pub mod meter;
pub mod nodes;
pub mod rehearsal;
pub mod status;
pub mod survey;
