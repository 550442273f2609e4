//! The whole cluster run forward, with nothing new submitted.

use std::collections::BTreeMap;

use itertools::Itertools;
use muster_engine::model::{Amount, Span, Time};
use muster_engine::{Curtain, PodTurn, Rehearsal};
use serde::Deserialize;
use serde_json::{Value, json};

use super::jobs::Shared;
use super::what_if::cause;
use super::{Asker, Refusal, number};
use crate::clock::format_second;
use crate::scheduler::Scheduler;

/// A few minutes.
const BUDGET: u64 = 600_000_000;

/// The times are seconds.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Terms {
    settings: Option<Value>,
    horizon: f64,
    assumed_runtime: Option<f64>,
}

impl Scheduler {
    pub(super) fn forecast(&mut self, terms: Terms, asker: &Asker) -> Result<Value, Refusal> {
        if asker.visible.is_some() {
            return Err(Refusal::bad_input(
                "a forecast is for those who may see every namespace".into(),
            ));
        }
        terms.settings.iter().try_for_each(|settings| self.try_settings(settings))?;
        self.catch_up(asker.now);
        let surveys = self.engine.workloads().map(|(id, _)| self.engine.survey(id, None));
        // Those that have only just been placed are among the happenings.
        let (mut used, mut waiting) = (self.engine.gpus_bound(), 0);
        surveys.for_each(|it| waiting += it.gated + it.waiting + it.starting);

        let span = |seconds: f64| Span((seconds * 1000.0) as u64);
        let limits = (asker.now + span(terms.horizon), terms.assumed_runtime.map(span));
        let mut rehearsal = Rehearsal::new(&mut self.engine);
        let stopped_by = match rehearsal.run(limits, BUDGET, |_| false) {
            Curtain::Done | Curtain::Quiet => "quiet",
            Curtain::Horizon => "horizon",
            Curtain::Effort => "effort",
        };
        let happenings = std::mem::take(&mut rehearsal.happenings);

        let mut series = BTreeMap::from([(asker.now.whole_second(), (used, waiting))]);
        for each in &happenings {
            (used, waiting) = match each.turn {
                PodTurn::Started => (used + each.gpus, waiting.saturating_sub(1)),
                PodTurn::Evicted { returns: true, .. } => {
                    (used.saturating_sub(each.gpus), waiting + 1)
                }
                _ => (used.saturating_sub(each.gpus), waiting),
            };
            series.insert(each.time.whole_second(), (used, waiting));
        }
        let by_job = happenings.iter().into_group_map_by(|each| {
            let event = match each.turn {
                PodTurn::Ended => (0, "end"),
                PodTurn::Evicted { .. } => (1, "evict"),
                PodTurn::Started => (2, "start"),
            };
            (each.time.whole_second(), event, self.pod_title(&each.pod, each.gang.as_ref()))
        });
        let by_job = by_job.into_iter().sorted_by(|one, other| one.0.cmp(&other.0));
        let events = by_job.map(|((time, (_, event), title), pods)| {
            json!({
                "time": format_second(time), "event": event, "namespace": title.namespace, "kind": title.kind, "name": title.name,
                "queue": pods[0].queue, "pods": pods.len(), "gpus": number(pods.iter().fold(Amount::ZERO, |sum, it| sum + it.gpus)),
                "cause": (event == "evict").then(|| cause(&pods[0].turn, asker).0),
            })
        });
        let events = events.collect_vec();
        let point = |(time, (gpus, pods)): (Time, (Amount, u32))| json!({"time": format_second(time), "gpus": number(gpus), "waitingPods": pods});
        let (subjects, mut shared) = (self.subjects(|_| true, true), Shared::default());
        Ok(json!({
            "until": format_second(happenings.last().map_or(asker.now, |it| it.time)),
            "stoppedBy": stopped_by,
            "gpus": number(self.engine.capacity().gpus()),
            "events": events,
            "series": series.into_iter().map(point).collect_vec(),
            "waiting": subjects.iter().map(|it| self.row(it, &mut shared, asker)).collect_vec(),
        }))
    }
}
