//! What the engine knows: the [`Ledger`] of room, and the [`Roster`] of work.

mod card;
mod catalog;
mod changes;
mod ledger;
mod node;
mod queues;
mod repellers;
mod room;
mod roster;
mod sign;
mod tally;
mod transaction;
mod workload;

pub use card::{CardId, Pick};
pub use catalog::{Catalog, Charter, Namespace};
pub use changes::Cursor;
pub use ledger::{Account, Allocation, AllocationId, Ledger, Misfit};
pub use node::{CardAccess, Node, NodeId, Tenure};
pub use queues::{QueueId, Queues, Usage};
pub use repellers::Repellers;
pub use room::Room;
pub use roster::{Member, PodId, Roster, Setback, Stage, Traits};
pub use tally::{Tally, offer};
pub use transaction::{Savepoint, Transaction};
pub use workload::{
    Age, Cohort, LineId, Plan, PlanId, Seniority, Ticket, Turn, Wait, Workload, WorkloadId,
};
