//! What no row can say of a Job: how many pods it has yet to run, how long they may, and whether it would
//! make one again.

use muster_engine::model::{Limits, Name, Owner, OwnerSpec, Span};
use serde::Deserialize;

use crate::clock::parse_time;
use crate::read::Meta;

/// Kubernetes' default.
const BACKOFF_LIMIT: u32 = 6;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Job {
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    active_deadline_seconds: Option<u64>,
    backoff_limit: Option<u32>,
    backoff_limit_per_index: Option<u32>,
    completions: Option<u32>,
    pod_failure_policy: FailurePolicy,
    suspend: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FailurePolicy {
    rules: Vec<FailureRule>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FailureRule {
    action: Name,
    on_pod_conditions: Vec<ConditionPattern>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ConditionPattern {
    #[serde(rename = "type")]
    kind: Name,
    status: Option<Name>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    start_time: Option<Name>,
    failed: u32,
    succeeded: u32,
    /// Such as `1,3-5`.
    failed_indexes: Name,
}

impl FailureRule {
    fn is_for_disruption(&self) -> bool {
        self.on_pod_conditions.iter().any(|pattern| {
            pattern.kind == "DisruptionTarget"
                && pattern.status.as_ref().is_none_or(|status| status == "True")
        })
    }
}

impl Job {
    /// As if no rule on exit codes matched, and each index had all its retries.
    fn retries(&self) -> Option<u32> {
        let rule = self.spec.pod_failure_policy.rules.iter().find(|it| it.is_for_disruption());
        let usual = self.spec.backoff_limit_per_index.is_none().then_some(BACKOFF_LIMIT);
        match rule.map(|it| it.action.as_str()) {
            Some("Ignore") => None,
            Some("FailJob") => Some(0),
            _ => Some(self.spec.backoff_limit.or(usual)?.saturating_sub(self.status.failed)),
        }
    }

    /// The first rule that matches a failed pod decides. A rule on exit codes may match any pod.
    fn replacements(&self) -> Option<u32> {
        let mut may_count = false;
        for rule in &self.spec.pod_failure_policy.rules {
            let is_certain = rule.is_for_disruption();
            match rule.action.as_str() {
                _ if !is_certain && !rule.on_pod_conditions.is_empty() => {}
                "Ignore" if is_certain && !may_count => return None,
                "Ignore" => {}
                "Count" => may_count = true,
                _ => return Some(0),
            }
            if is_certain {
                break;
            }
        }
        // How often each index has failed is not known here.
        let limit = self.spec.backoff_limit.unwrap_or(BACKOFF_LIMIT);
        Some(if self.spec.backoff_limit_per_index.is_some() {
            0
        } else {
            limit.saturating_sub(self.status.failed)
        })
    }

    /// The most pods that it will still run.
    pub fn remaining(&self) -> u32 {
        let length = |range: &str| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            last.parse::<u32>().ok()?.checked_sub(first.parse().ok()?)?.checked_add(1)
        };
        let given_up = self.status.failed_indexes.split(',').filter_map(length);
        let over = given_up.fold(self.status.succeeded, u32::saturating_add);
        match self.spec.completions {
            Some(completions) => completions.saturating_sub(over),
            // Its pods drain a queue of work, and once one has succeeded none is replaced.
            None if self.status.succeeded > 0 => 1,
            None => u32::MAX,
        }
    }

    pub fn completions(&self) -> u32 {
        self.spec.completions.unwrap_or(u32::MAX)
    }

    /// `parent` is the object that would make the Job again.
    pub fn for_engine(&self, meta: &Meta, parent: Option<Owner>) -> OwnerSpec {
        let deadline = self.spec.active_deadline_seconds.map(Span::seconds);
        let start = self.status.start_time.as_deref().and_then(parse_time);
        let is_over = self.spec.suspend || meta.deletion_timestamp.is_some();
        OwnerSpec {
            parent,
            limits: Limits {
                max_runtime: None,
                active_for: deadline.filter(|_| start.is_none()),
                active_until: start.zip(deadline).map(|(start, deadline)| start + deadline),
            },
            replacements: if is_over { Some(0) } else { self.replacements() },
            retries: if is_over { Some(0) } else { self.retries() },
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn replacements(spec: Value) -> Option<u32> {
        let job = json!({"spec": spec, "status": {"failed": 2}}).to_string();
        serde_json::from_str::<Job>(&job).unwrap().replacements()
    }

    #[test]
    fn only_what_is_sure_to_fail_a_job_bounds_its_retries() {
        let retries = |spec: Value| {
            let job = json!({"spec": spec, "status": {"failed": 2}}).to_string();
            serde_json::from_str::<Job>(&job).unwrap().retries()
        };
        let with = |rule: Value| retries(json!({"podFailurePolicy": {"rules": [rule]}}));
        let on_disruption =
            |action| json!({"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]});
        assert_eq!(
            with(json!({"action": "FailJob", "onExitCodes": {"operator": "In", "values": [42]}})),
            Some(4)
        );
        assert_eq!(
            ["Ignore", "FailJob", "Count"].map(|it| with(on_disruption(it))),
            [None, Some(0), Some(4)]
        );
        assert_eq!(retries(json!({"backoffLimitPerIndex": 1})), None);
    }

    #[test]
    fn the_first_rule_that_could_match_an_evicted_pod_counts() {
        let on = |action: &str, condition: &str| json!({"action": action, "onPodConditions": [{"type": condition}]});
        let on_exit = |action: &str| json!({"action": action, "onExitCodes": {"operator": "In", "values": [143]}});
        let with = |rules: Value| replacements(json!({"podFailurePolicy": {"rules": rules}}));
        let ignore = on("Ignore", "DisruptionTarget");
        assert_eq!(with(json!([])), Some(4));
        assert_eq!(with(json!([ignore, on_exit("FailJob")])), None);
        assert_eq!(with(json!([on("FailJob", "ConfigIssue"), ignore])), None);
        assert_eq!(with(json!([on_exit("FailJob"), ignore])), Some(0));
        assert_eq!(with(json!([on_exit("Count"), ignore])), Some(4));
        assert_eq!(replacements(json!({"backoffLimit": 0})), Some(0));
        assert_eq!(replacements(json!({"backoffLimitPerIndex": 1})), Some(0));
    }
}
