//! Scheduling cases, on the simulated cluster. The checker judges every write of every case, and
//! `settle_and_restart` also proves that a restart changes nothing.

mod arrangements;
mod autoscalers;
mod backfill;
mod bad_input;
mod claims;
mod consolidation;
mod exhaustive;
mod fit;
mod gangs;
mod holds;
mod neighbours;
mod numa;
mod packing;
mod preemption;
mod preferences;
mod properties;
mod queue_options;
mod queues;
mod reclaim;
mod recovery;
mod reports;
mod scene;
mod shares;
mod subgroups;
mod time_limits;
mod topology;
mod topology_later;
mod turns;
mod victims;
mod volumes;
