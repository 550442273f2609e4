//! Whether waiting can be enough.

use muster_engine::model::Reason;
use serde::Serialize;

use super::reason_name;

/// Reasons that only a change to the job, its queue or the cluster ends.
const FINAL: [&str; 6] = [
    "InvalidRequest",
    "QueueNotFound",
    "QueueInvalid",
    "QueueForbidden",
    "TimeLimitExceeded",
    "Paused",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Outlook {
    Never,
    NotYet,
}

impl Outlook {
    pub fn of(reason: &Reason) -> Self {
        match reason {
            Reason::Gathering { reason, .. } | Reason::OnGrade { reason, .. } => Self::of(reason),
            Reason::Over(overrun) if overrun.is_hopeless() => Self::Never,
            Reason::NotGuaranteed { .. }
            | Reason::NoMinimum { .. }
            | Reason::NoNodes
            | Reason::NoFlavor { .. }
            | Reason::NoNodeSuits { .. }
            | Reason::NoNodeLargeEnough { .. }
            | Reason::GangTooLarge { .. }
            | Reason::NeverFits { .. } => Self::Never,
            _ => Self::of_name(reason_name(reason)),
        }
    }

    pub fn of_name(reason: &str) -> Self {
        if FINAL.contains(&reason) { Self::Never } else { Self::NotYet }
    }
}
