//! What conflicts in a queue's spec, put into words.

use muster_engine::model::Conflict;

use super::words::{WHEN_WRITTEN, Wording, amount_text, suggest};
use crate::clock::format_span;
use crate::names::quoted;
use crate::quantity::plain;

pub fn consistency(conflict: Option<&Conflict>) -> Wording {
    let (reason, message) = match conflict {
        None => ("Consistent", "nothing in the spec conflicts".to_owned()),
        Some(Conflict::LimitBelowGuarantee { resource, limit, guarantee }) => (
            "LimitBelowGuarantee",
            format!(
                "the limit of {} is below the guarantee of {}, and the limit prevails. Raise it, or lower the guarantee",
                amount_text(resource, *limit),
                plain(resource, *guarantee)
            ),
        ),
        Some(Conflict::ChildrenOverGuarantee { resource, children, guarantee }) => (
            "ChildrenOverGuarantee",
            format!(
                "its children are guaranteed {} in all, and it only {}, so they cannot all get theirs. Lower their guarantees, or raise its own",
                amount_text(resource, *children),
                plain(resource, *guarantee)
            ),
        ),
        Some(Conflict::GuaranteesOverCluster { resource, guarantees, capacity }) => (
            "GuaranteesOverCluster",
            format!(
                "the queues are guaranteed {} in all, which is more than the cluster has, so they cannot all get theirs. Lower some, or add nodes.{WHEN_WRITTEN}the cluster had {}.",
                amount_text(resource, *guarantees),
                plain(resource, *capacity)
            ),
        ),
        Some(Conflict::LendingOverGuarantee { resource, lent, guarantee }) => (
            "LendingOverGuarantee",
            format!(
                "the lendingLimit of {} is above the guarantee of {}, and so keeps nothing back. Lower it, or remove it",
                amount_text(resource, *lent),
                plain(resource, *guarantee)
            ),
        ),
        Some(Conflict::UnknownFlavor { flavor, closest }) => (
            "UnknownFlavor",
            format!(
                "flavor {} is not in the setting flavors, so no node is of it{} Add it there, or correct the name",
                quoted(flavor),
                suggest(closest)
            ),
        ),
        Some(Conflict::DefaultOverMaxRuntime { default, max }) => (
            "DefaultOverMaxRuntime",
            format!(
                "the defaultRuntime of {} is above the maxRuntime of {}, and the maximum prevails. Lower the default",
                format_span(*default),
                format_span(*max)
            ),
        ),
    };
    Wording { reason, message: format!("{}.", message.trim_end_matches('.')) }
}
