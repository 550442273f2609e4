//! The engine's edge. Watch bytes become facts, and the engine's writes, reasons and notices become
//! API requests and words. Like the engine, it does no I/O and reads no clock.

mod clock;
mod metrics;
mod names;
mod quantity;
mod read;
mod report;
mod scheduler;
mod settings;
mod write;

pub use metrics::{Family, Sample};
pub use read::{BadInput, Kind, Page, WatchProgress, check_pod};
pub use scheduler::{Level, LogLine, Scheduler};
pub use write::Request;
