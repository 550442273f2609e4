//! Scheduling cases, on the simulated cluster. The checker judges every write of every case, and
//! `settle_and_restart` also proves that a restart changes nothing.

mod backfill;
mod bad_input;
mod claims;
mod consolidation;
mod exhaustive;
mod fit;
mod gangs;
mod holds;
mod preemption;
mod properties;
mod queue_options;
mod queues;
mod reclaim;
mod recovery;
mod reports;
mod scene;
mod shares;
mod time_limits;
mod turns;
mod victims;
