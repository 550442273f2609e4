//! The engine's edge. Watch bytes become facts, and the engine's writes, reasons and notices become
//! API requests and words. Like the engine, it does no I/O and reads no clock.

mod admission;
mod answer;
mod clock;
mod colocation;
mod dialect;
mod grouping;
mod json;
mod leaving;
mod metrics;
mod names;
mod owners;
mod pool;
mod quantity;
mod read;
mod report;
mod scheduler;
mod settings;
mod stand_ins;
mod suspension;
mod write;

pub use admission::Door;
pub use dialect::{migrate, migrated_kinds};
pub use leaving::{Fate, Leaving, Parting};
pub use metrics::{Family, Sample};
pub use owners::{BUILT_IN_KINDS, dispatched_kinds};
pub use read::{BadInput, Kind, Page, Source, WatchProgress, check_pod, reads_annotation};
pub use scheduler::{Level, LogLine, Scheduler};
pub use write::Request;
