//! What the engine knows: the [`Ledger`] of room, and the [`Roster`] of work.

mod budgets;
mod card;
mod catalog;
mod changes;
mod claim;
mod conflicts;
mod history;
mod ledger;
mod lending;
mod node;
mod queues;
mod repellers;
mod room;
mod roster;
mod sign;
mod sketch;
mod tally;
mod transaction;
mod workload;

pub use budgets::{BudgetId, Budgets};
pub use card::{CardId, Pick};
pub use catalog::{Catalog, Charter, Namespace};
pub use changes::Cursor;
pub use claim::{Claim, Entitlement, Letdowns, Strength, Victim};
pub use history::History;
pub use ledger::{Account, Allocation, AllocationId, Ledger, Misfit};
pub use node::{CardAccess, Node, NodeId, Tenure};
pub use queues::{QueueId, Queues, Usage};
pub use repellers::Repellers;
pub use room::Room;
pub use roster::{Inherited, Member, PodId, Roster, Setback, Stage, Traits};
pub use sketch::Sketch;
pub use tally::{Tally, offer};
pub use transaction::{Savepoint, Transaction};
pub use workload::{
    Age, ChronicleId, Cohort, LineId, Plan, PlanId, RecordId, Seniority, Standing, Ticket, Turn,
    Wait, Workload, WorkloadId,
};
