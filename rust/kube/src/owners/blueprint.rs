//! The pods that a job would make, for admitting it before it has any.

use std::sync::Arc;

use muster_engine::model::{Name, Text, Topology};
use serde::Deserialize;
use serde_json::{Value, json};

use super::job::Job;
use super::roles::{self, Entry};
use super::table::{Condition, Keys, OwnerKind, RoleRow, is_blank};
use crate::grouping::{Ranks, Role, Wishes};
use crate::pool::Pool;
use crate::read::{Meta, trimmed};

const ENDS: [&str; 4] = ["Complete", "Completed", "Succeeded", "Failed"];

#[derive(Default, PartialEq)]
pub struct Blueprint {
    pub parts: Vec<Part>,
    /// How many pods must start, if not every role's minimum.
    pub total: Option<u32>,
    pub flaw: Option<Text>,
}

/// A role with its template.
#[derive(PartialEq)]
pub struct Part {
    pub role: Role,
    /// How many of its pods succeed before it makes no more.
    pub completions: u32,
    /// How many of those its job's status shows.
    pub succeeded: u32,
    pub has_claims: bool,
    /// An autoscaler changes its size.
    pub is_elastic: bool,
    /// The rule for each of its replicas.
    pub replica_topology: Option<Arc<Topology>>,
    pub at: Keys,
    /// The one that its template names.
    pub pool: Option<Pool>,
    /// JSON, with only what bears on where its pods fit.
    pub template: Name,
}

/// What a job's status tells.
#[derive(Default, PartialEq)]
pub struct Progress {
    pub has_ended: bool,
    /// The rest are known only of Jobs. The first is the most pods that it will still run.
    pub remaining: Option<u32>,
    pub completions: Option<u32>,
    pub is_active: bool,
    pub is_indexed: bool,
    /// Its template cannot be changed while it has one.
    pub has_start_time: bool,
    pub is_untouched: bool,
}

impl Progress {
    pub fn read(kind: &OwnerKind, row: usize, object: &Value) -> Self {
        let status = &object["status"];
        let is_end =
            |it: &Value| it["status"] == "True" && ENDS.iter().any(|end| it["type"] == *end);
        let has_ended = match &kind.finished_if[..] {
            [] => status["conditions"].as_array().is_some_and(|all| all.iter().any(is_end)),
            conditions => conditions.iter().any(|it| it.holds(&[object])),
        };
        if row != OwnerKind::JOB {
            return Self { has_ended, ..Self::default() };
        }
        let has = |key: &str| status[key].as_u64() > Some(0);
        let has_start_time = status["startTime"].is_string();
        let job = Job::deserialize(object).unwrap_or_default();
        Self {
            has_ended,
            remaining: Some(job.remaining()),
            completions: Some(job.completions()).filter(|&it| it != u32::MAX),
            is_active: has("active"),
            is_indexed: object["spec"]["completionMode"] == "Indexed",
            has_start_time,
            is_untouched: !(has_start_time || has("succeeded") || has("failed")),
        }
    }
}

impl Blueprint {
    /// `None` if only the object that it makes can tell.
    pub fn read(table: &[OwnerKind], row: usize, object: &Value) -> Option<Self> {
        let Some(product) = &table[row].makes else { return Some(Self::of(&table[row], object)) };
        let (at, kind) = (product.spec.as_ref()?, table.iter().find(|it| it.kind == product.kind)?);
        let mut blueprint = Self::of(kind, &json!({"spec": at.find(object)}));
        for part in &mut blueprint.parts {
            part.at.splice(..part.at.len().min(1), at.keys(object));
        }
        Some(blueprint)
    }

    fn of(kind: &OwnerKind, object: &Value) -> Self {
        let read = || {
            let parts = roles::all_entries(kind, object)?.into_iter();
            let parts = parts.map(|(row, entry)| Part::read(kind, row, entry, object));
            let parts = parts.collect::<Result<_, String>>()?;
            Ok(Self { parts, total: roles::total(kind, object)?, flaw: None })
        };
        read().unwrap_or_else(|flaw: String| Self { flaw: Some(flaw.into()), ..Self::default() })
    }
}

impl Part {
    fn read(
        kind: &OwnerKind,
        row: &RoleRow,
        entry: Entry<'_>,
        object: &Value,
    ) -> Result<Self, String> {
        let Entry { name, value, at } = entry;
        let path = row.template.as_ref().ok_or_else(|| {
            format!("the row for {} in the setting owners has a role with no template", kind.kind)
        })?;
        let template = path.find(value).ok_or_else(|| format!("it has no {}", path.0))?;
        let mut halves = roles::read(row, name, [value, object], None)?;
        let mut role = Role { ranks: Ranks::All, ..halves.remove(0) };
        for rest in halves {
            role.minimum = role.minimum.saturating_add(rest.minimum);
            role.most = role.most.zip(rest.most).map(|(one, other)| one.saturating_add(other));
            role.replicas.pods += rest.replicas.pods;
        }
        let completions = row.completions.as_ref().map(|path| roles::count(path, value));
        let completions = completions.transpose()?.flatten().unwrap_or(role.replicas.pods);
        let replica = row.replica_template.as_ref().and_then(|path| path.find(value));
        let replica = replica.and_then(|it| Meta::deserialize(&it["metadata"]).ok());
        let holds = |condition: &Condition| condition.holds(&[value, object]);
        let meta = Meta::deserialize(&template["metadata"]).unwrap_or_default();
        let annotations = meta.annotations.iter().map(|(key, it)| (key.as_str(), it.as_str()));
        let meta = json!({"labels": meta.labels, "annotations": annotations.collect::<Value>()});
        let statuses = row.statuses.as_ref().and_then(|path| path.find(object)?.as_array());
        let status = statuses.into_iter().flatten().find(|it| it["name"] == *role.name);
        let done = status.and_then(|it| u32::try_from(it["succeeded"].as_u64()?).ok());
        Ok(Self {
            succeeded: completions.saturating_mul(done.unwrap_or(0)),
            has_claims: !is_blank(&template["spec"]["resourceClaims"]),
            completions: completions.saturating_mul(role.replicas.count.unwrap_or(1)),
            role,
            is_elastic: row.elastic_if.iter().any(holds),
            replica_topology: replica.and_then(|it| Wishes::read(&it, "Job").own.topology),
            pool: Pool::of_template(template),
            at: [at, path.keys(value)].concat(),
            template: json!({"metadata": meta, "spec": trimmed(&template["spec"])})
                .to_string()
                .into(),
        })
    }
}
