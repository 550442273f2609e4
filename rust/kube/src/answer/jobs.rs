//! How one job stands, and the list of them.

use itertools::Itertools;
use muster_engine::model::{Amount, DEFAULT_QUEUE, Explanation, Name, Obstacle, Reason, Time};
use muster_engine::{Reopened, WorkloadId, WorkloadSurvey};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::labels::NodeLabels;
use super::subject::{Subject, Title};
use super::{Asker, Refusal, number};
use crate::clock::format_second;
use crate::names;
use crate::read::is_stand_in;
use crate::report::{GATED, Outlook, Sight, WHEN_WRITTEN, Wording};
use crate::scheduler::Scheduler;

pub const CLOSED_NODES: &str = "the nodes that are open could not take it even if they were empty, and it needs some that are cordoned or not ready. It can start when those are back; `muster nodes` shows which they are.";

#[derive(Deserialize)]
pub struct Filter {
    pub queue: Option<Name>,
    #[serde(default)]
    pub waiting: bool,
    pub limit: Option<usize>,
}

/// In the order of a list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum State {
    Waiting,
    /// Some of its pods run, and others wait.
    Partial,
    Paused,
    Starting,
    Running,
    Stopping,
    #[default]
    Finished,
}

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub namespace: Option<Name>,
    pub kind: Option<Name>,
    pub name: Option<Name>,
    pub queue: Name,
    user: Option<Name>,
    priority: i32,
    pub state: State,
    pub reason: Option<Name>,
    pub message: Option<String>,
    pub outlook: Option<Outlook>,
    pub position: Option<usize>,
    pub estimated_start: Option<String>,
    pub running_pods: u32,
    pub waiting_pods: u32,
    gpus: Value,
    wanted_gpus: Value,
    created: Option<String>,
    started: Option<String>,
    ends_by: Option<String>,
}

/// What the rows of one answer share.
#[derive(Default)]
pub struct Shared {
    /// By queue, the jobs in the order of their turns, and the position of each.
    queues: FxHashMap<Name, (Vec<Subject>, FxHashMap<Title, usize>)>,
    reopened: Option<Option<Reopened>>,
    labels: Option<NodeLabels>,
}

#[derive(Serialize)]
pub struct Listing {
    total: usize,
    jobs: Vec<Row>,
}

impl Shared {
    pub fn line_up(
        &mut self,
        queue: &Name,
        scheduler: &Scheduler,
    ) -> &(Vec<Subject>, FxHashMap<Title, usize>) {
        self.queues.entry(queue.clone()).or_insert_with(|| {
            let titles =
                scheduler.engine.line_up(queue).into_iter().filter_map(|id| scheduler.title_of(id));
            let titles = titles.unique_by(|(title, _)| title.clone());
            let subjects = titles.map(|(title, uid)| Subject { title, uid, workloads: Vec::new() });
            let subjects = subjects.collect_vec();
            let positions = subjects.iter().map(|it| it.title.clone()).zip(1..).collect();
            (subjects, positions)
        })
    }
}

impl Row {
    /// For a job of which nothing is left.
    pub fn of_title(title: &Title, queue: &Name, asker: &Asker) -> Self {
        let shown = |name: &Name| asker.sees(&title.namespace).then(|| name.clone());
        Self {
            namespace: shown(&title.namespace),
            kind: shown(&title.kind),
            name: shown(&title.name),
            queue: queue.clone(),
            gpus: 0.into(),
            wanted_gpus: 0.into(),
            ..Self::default()
        }
    }

    pub fn waits(&self) -> bool {
        self.state <= State::Paused
    }

    pub fn tell(&mut self, reason: &str, message: &str) {
        self.reason = Some(reason.into());
        // Another namespace's message could name its objects.
        self.message = self.name.is_some().then(|| message.replace(WHEN_WRITTEN, " When asked: "));
    }
}

impl Scheduler {
    pub(super) fn jobs(&mut self, filter: &Filter, asker: &Asker) -> Result<Listing, Refusal> {
        filter.queue.iter().try_for_each(|name| self.find_queue(name).map(drop))?;
        let queues = filter.queue.as_ref().map(|name| self.queues_under(name));
        let (subjects, mut shared) =
            (self.subjects(|it| asker.asks_about(it), filter.waiting), Shared::default());
        let mut jobs = subjects.iter().map(|it| self.row(it, &mut shared, asker)).collect_vec();
        jobs.retain(|row| {
            (row.waits() || !filter.waiting)
                && queues.as_ref().is_none_or(|it| it.contains(&row.queue))
        });
        jobs.sort_by_key(|row| (row.position.is_none(), row.position, row.state));
        let total = jobs.len();
        jobs.truncate(filter.limit.unwrap_or(total));
        Ok(Listing { total, jobs })
    }

    pub(super) fn row(&mut self, subject: &Subject, shared: &mut Shared, asker: &Asker) -> Row {
        let only = self.lone_pod(subject).map(Name::as_str);
        let surveys =
            subject.workloads.iter().map(|&id| self.engine.survey(id, only)).collect_vec();
        let count = |of: fn(&WorkloadSurvey) -> u32| surveys.iter().map(of).sum::<u32>();
        let total = |of: fn(&WorkloadSurvey) -> Amount| {
            number(surveys.iter().map(of).fold(Amount::ZERO, |sum, it| sum + it))
        };
        let times = |of: fn(&WorkloadSurvey) -> Option<Time>| surveys.iter().filter_map(of);
        let ends = surveys.iter().filter(|it| it.running > 0).map(|it| it.ends);

        // The workload that speaks for it is the oldest that is not whole.
        let by_age = subject.workloads.iter().zip(&surveys);
        let first = by_age.min_by_key(|(_, it)| (it.waiting == 0, it.starting == 0, it.created));
        let stated = subject.uid.as_ref().and_then(|uid| self.admissions.status(uid));
        let queue =
            first.map(|(_, it)| &it.queue).or(stated.as_ref().and_then(|it| it.queue.as_ref()));
        let pending = self.unbound_seats(subject, only);
        let mut row = Row {
            user: first
                .and_then(|(_, it)| it.user.clone())
                .filter(|_| asker.sees(&subject.title.namespace)),
            priority: first.map_or(0, |(_, it)| it.priority),
            running_pods: count(|it| it.running).saturating_sub(pending),
            waiting_pods: count(|it| it.gated + it.waiting),
            gpus: total(|it| it.gpus),
            wanted_gpus: total(|it| it.wanted_gpus),
            created: times(|it| it.created)
                .chain(stated.as_ref().map(|it| it.created))
                .chain(
                    subject
                        .uid
                        .as_ref()
                        .and_then(|uid| Some(self.grouping.job(uid)?.facts.created)),
                )
                .min()
                .map(format_second),
            started: times(|it| it.started).min().map(format_second),
            ends_by: ends
                .collect::<Option<Vec<_>>>()
                .and_then(|it| it.into_iter().max())
                .map(format_second),
            estimated_start: times(|it| it.expected)
                .min()
                .map(|it| format_second(it.max(asker.now))),
            ..Row::of_title(&subject.title, queue.unwrap_or(&DEFAULT_QUEUE), asker)
        };
        row.state = match (row.running_pods > 0, row.waiting_pods > 0) {
            (true, true) => State::Partial,
            (false, true) => State::Waiting,
            (false, false) if pending + count(|it| it.starting) > 0 => State::Starting,
            (true, false) => State::Running,
            (false, false) if count(|it| it.leaving) > 0 => State::Stopping,
            (false, false) => State::Finished,
        };

        let explanation = match only {
            Some(uid) => self.engine.explain(uid).map(|(_, explanation)| explanation),
            None => first.and_then(|(&id, _)| self.engine.explain_workload(id)),
        };
        if let Some((reason, message)) = stated.as_ref().and_then(|it| it.hindrance.as_ref()) {
            row.tell(reason, message);
            row.outlook = Some(Outlook::of_name(reason));
            row.state = if reason == "Paused" { State::Paused } else { State::Waiting };
            (row.started, row.ends_by) = (None, None);
        } else if let Some(explanation) = explanation {
            let waiter = first.map(|(&id, _)| (id, only));
            self.tell_cause(&mut row, &explanation, waiter, shared, asker.sight());
            row.state = match row.state {
                State::Running => State::Partial,
                State::Finished => State::Waiting,
                state => state,
            };
        } else if count(|it| it.gated) > 0 {
            row.tell(GATED, "it has a scheduling gate, or its owner has yet to be read, so it is not tried. It is queued when spec.schedulingGates is empty; whoever put a gate there takes it away.");
            row.outlook = Some(Outlook::NotYet);
        } else if row.state == State::Starting && pending > 0 {
            row.tell("Admitted", "it has its room, and its pods have yet to be made and bound. If that lasts, see its own Events and those of its pods.");
        }
        if row.waits() {
            let whole = first.filter(|_| only.is_some()).and_then(|(&id, _)| self.title_of(id));
            let title = whole.as_ref().map_or(&subject.title, |(title, _)| title);
            row.position = shared.line_up(&row.queue, self).1.get(title).copied();
        }
        row
    }

    /// What no wait would help with is the truer cause, and closed nodes are no such thing.
    fn tell_cause(
        &mut self,
        row: &mut Row,
        explanation: &Explanation,
        waiter: Option<(WorkloadId, Option<&str>)>,
        shared: &mut Shared,
        sight: Sight<'_>,
    ) {
        let (wording, outlook) =
            (self.word_with_hint(explanation, shared, sight), Outlook::of(&explanation.reason));
        let is_about_nodes = outlook == Outlook::NotYet || wording.reason == "Unschedulable";
        let lasting = waiter.filter(|_| is_about_nodes).and_then(|waiter| {
            let reopened =
                shared.reopened.get_or_insert_with(|| self.engine.reopened(&names::CLOSING));
            self.engine.lasting_obstacle(waiter, reopened.as_mut())
        });
        let is_any_closed = matches!(shared.reopened, Some(Some(_)));
        row.outlook = Some(match lasting {
            Some(Some(lasting)) => {
                let wording = self.word_with_hint(&lasting, shared, sight);
                row.tell(wording.reason, &wording.message);
                Outlook::of(&lasting.reason)
            }
            Some(None) if outlook == Outlook::Never && is_any_closed => {
                row.tell(wording.reason, CLOSED_NODES);
                Outlook::NotYet
            }
            _ => {
                row.tell(wording.reason, &wording.message);
                outlook
            }
        });
    }

    /// A pod's condition goes without the hint, which would change with any node's labels.
    fn word_with_hint(
        &self,
        explanation: &Explanation,
        shared: &mut Shared,
        sight: Sight<'_>,
    ) -> Wording {
        let mut wording = self.reporter.word(explanation, sight);
        if let Reason::NoNodeSuits { rules, obstacle: Obstacle::Selector } = &explanation.reason {
            let labels = shared.labels.get_or_insert_with(|| NodeLabels::new(&self.engine));
            wording
                .message
                .extend(rules.selector.iter().find_map(|(key, value)| labels.hint(key, value)));
        }
        wording
    }

    /// How many of the pods that the engine takes for bound only keep room in this cluster.
    fn unbound_seats(&self, subject: &Subject, only: Option<&str>) -> u32 {
        let pods = subject.workloads.iter().flat_map(|&id| self.engine.members(id));
        let pods = pods.filter(|pod| only.is_none_or(|uid| pod.uid == uid));
        let seats = pods.filter(|pod| is_stand_in(&pod.uid) || self.desk.is_at_gate(&pod.uid));
        seats.filter(|pod| self.engine.is_bound_here(&pod.uid)).count() as u32
    }
}
