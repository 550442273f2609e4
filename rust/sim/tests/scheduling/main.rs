//! Scheduling cases, on the simulated cluster. The checker judges every write of every case, and
//! `settle_and_restart` also proves that a restart changes nothing.

mod bad_input;
mod fit;
mod gangs;
mod properties;
mod queues;
mod recovery;
mod reports;
mod scene;
mod shares;
