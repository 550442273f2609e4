//! Whose turn it is: between queues by guarantee, priority and dominant share, and within one by
//! priority and age.

mod backlog;
mod bid;
mod fair;
mod lines;
mod surplus;

pub use backlog::Backlog;
pub use fair::fair_shares;
pub use lines::{Ask, Line, Lines, Prospect, Verdict};
pub use surplus::{Holding, present_shares};
