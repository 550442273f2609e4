//! What the engine knows: the [`Ledger`] of room, and the [`Roster`] of work.
//!
//! | Subject | Modules |
//! | --- | --- |
//! | Charging and releasing | [`ledger`], [`allocation`], [`transaction`], [`sign`], [`costs`], [`changes`] |
//! | Nodes and cards | [`node`], [`card`], [`room`], [`sketch`], [`totals`], [`atlas`] |
//! | Queues | [`queues`], [`lending`], [`conflicts`], [`history`] |
//! | Pods and gangs | [`roster`], [`workload`], [`catalog`], [`tally`], [`claim`], [`budgets`] |
//! | Rules between pods | [`crowds`], [`selectors`], [`label_index`] |
//! | Volumes | [`storage`], [`provision`], [`attachments`] |
//! | NUMA and DRA | [`zones`], [`kubelet`], [`devices`] |

mod allocation;
mod atlas;
mod attachments;
mod budgets;
mod card;
mod catalog;
mod changes;
mod claim;
mod conflicts;
mod costs;
mod crowds;
mod devices;
mod history;
mod kubelet;
mod label_index;
mod ledger;
mod lending;
mod node;
mod provision;
mod queues;
mod room;
mod roster;
mod selectors;
mod sign;
mod sketch;
mod storage;
mod tally;
mod totals;
mod transaction;
mod workload;
mod zones;

pub use allocation::{Account, Allocation, AllocationId};
pub use atlas::{DomainId, Level};
pub use budgets::{BudgetId, Budgets};
pub use card::{CardId, Pick};
pub use catalog::{Catalog, Charter, Namespace};
pub use changes::Cursor;
pub use claim::{Claim, Entitlement, Letdowns, Strength, Victim};
pub use crowds::{Heads, Regrouping, Whereabouts};
pub use devices::{DeviceFit, Devices, Grant, GrantId, Grants, Inventory};
pub use history::History;
pub use ledger::{Ledger, Misfit};
pub use node::{CardAccess, Node, NodeId, Tenure, Warmth};
pub use provision::{Provision, Source};
pub use queues::{QueueId, Queues, Usage};
pub use room::Room;
pub use roster::{Inherited, Member, Pod, PodId, Roster, Setback, Stage, Traits};
pub use selectors::{Changed, Selectors};
pub use sketch::Sketch;
pub use storage::{Affected, Readiness, Storage, file};
pub use tally::{Tally, offer, so_many};
pub use totals::Totals;
pub use transaction::{Savepoint, Transaction};
pub use workload::{
    Age, Choices, ChronicleId, Cohort, DeviceClaimId, LineId, Plan, PlanId, Provisioning, RecordId,
    Seniority, Standing, Ticket, Turn, VolumeRequest, Wait, Workload, WorkloadId,
};
pub use zones::Sighting;
