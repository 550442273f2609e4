//! When waiting work should start.

use itertools::Itertools;
use muster_engine::model::{Name, Span};
use muster_engine::{Curtain, PodTurn, Rehearsal, Searches};
use rustc_hash::FxHashMap;

use super::Asker;
use super::jobs::{CLOSED_NODES, Row, State};
use super::subject::Subject;
use crate::clock::{format_second, format_span};
use crate::report::Outlook;
use crate::scheduler::Scheduler;

/// Each is about a second: with many pods, most of the time goes in reading and copying memory.
const BUDGET: u64 = 3_000_000;
const THRIFTY_BUDGET: u64 = 1_200_000;
const HORIZON: Span = Span::seconds(90 * 24 * 3600);
const SHORTENED: &str =
    "on so large a cluster, later holds and evictions are left out unless you ask with --thorough";
/// Work with one of these starts when other work has made way. Any other waits for someone to act.
const FORESEEABLE: [&str; 6] = [
    "Unschedulable",
    "OverLimit",
    "OverGuarantee",
    "WaitingInLine",
    "WaitingForRoom",
    "WaitingForPods",
];

impl Scheduler {
    /// Gives each row its estimated start, and returns what each rests on or why there is none. The engine is left in
    /// the future.
    pub(super) fn estimate(
        &mut self,
        mut jobs: Vec<(&Subject, &mut Row)>,
        asker: &Asker,
    ) -> Vec<Option<String>> {
        let now = asker.now;
        let mut awaited: FxHashMap<Name, usize> = FxHashMap::default();
        for (index, (subject, _)) in
            jobs.iter().enumerate().filter(|(_, (_, row))| is_foreseeable(row))
        {
            let pods = subject.workloads.iter().flat_map(|&id| self.engine.members(id));
            let only = self.lone_pod(subject);
            let pods = pods.filter(|pod| only.is_none_or(|uid| *uid == pod.uid));
            let pods = pods.filter(|pod| self.engine.node_of(&pod.uid).is_none());
            awaited.extend(pods.map(|pod| (pod.uid.clone(), index)));
        }
        let (wanted, mut starts, mut seen) =
            (awaited.values().unique().count(), FxHashMap::default(), 0);
        let budget = if asker.is_thrifty { THRIFTY_BUDGET } else { BUDGET };
        let (curtain, blur) = match wanted {
            0 => (Curtain::Quiet, Span(0)),
            _ => {
                if asker.is_thrifty {
                    self.engine.limit_searches(Searches::None);
                }
                let mut rehearsal = Rehearsal::new(&mut self.engine);
                let curtain = rehearsal.run((now + HORIZON, None), budget, |it| {
                    let news = &it.happenings[std::mem::replace(&mut seen, it.happenings.len())..];
                    for each in news.iter().filter(|each| matches!(each.turn, PodTurn::Started)) {
                        awaited
                            .get(&each.pod.uid)
                            .map(|&index| starts.entry(index).or_insert(each.time));
                    }
                    starts.len() == wanted
                });
                (curtain, rehearsal.blur)
            }
        };
        let judge = |(index, (_, row)): (usize, &mut (&Subject, &mut Row))| {
            let held = row.estimated_start.take();
            let (start, basis) = match (starts.get(&index), curtain) {
                _ if row.state == State::Starting => (Some(format_second(now)), "it has its room".to_owned()),
                _ if !row.waits() => return None,
                (Some(&start), _) => (Some(format_second(start)), basis(start.since(now), blur, asker)),
                _ if row.outlook == Some(Outlook::Never) => (None, "it will not start until something is changed".into()),
                _ if !is_foreseeable(row) => (None, "it waits for something other than room".into()),
                (None, Curtain::Effort) if held.is_some() => (held, "by then the room that is held for it will be clear".into()),
                (None, Curtain::Effort) => (None, "too much would happen first to work it out".into()),
                (None, _) if asker.is_thrifty => (None, format!("the time limits of other work do not free enough for it; {SHORTENED}")),
                (None, Curtain::Horizon) => (None, format!("the time limits of other work do not free enough for it within {}; the rest of what is in its way ends later, or has no known end", format_span(HORIZON))),
                (None, _) => (None, "the time limits of other work do not free enough for it; the rest of what is in its way has no known end".into()),
            };
            row.estimated_start = start;
            Some(basis)
        };
        jobs.iter_mut().enumerate().map(judge).collect()
    }
}

fn is_foreseeable(row: &Row) -> bool {
    row.outlook == Some(Outlook::NotYet)
        && row.message.as_deref() != Some(CLOSED_NODES)
        && row.reason.as_deref().is_some_and(|it| FORESEEABLE.contains(&it))
}

fn basis(wait: Span, blur: Span, asker: &Asker) -> String {
    let minutes = Span::seconds(blur.0.div_ceil(60_000) * 60);
    let roughly = (blur >= Span::seconds(1))
        .then(|| format!(". It may be up to about {} sooner", format_span(minutes)));
    match wait < Span::seconds(1) {
        true => "nothing keeps it any longer".to_owned(),
        false => format!(
            "if other work uses all of its time limit and grace period, and nothing new is submitted{}{}",
            if asker.is_thrifty { format!("; {SHORTENED}") } else { String::new() },
            roughly.unwrap_or_default()
        ),
    }
}
