//! The engine with its edge around it: bytes in, requests out.

use muster_engine::model::{Eviction, Name, Time};
use muster_engine::{Engine, Errand, GangEvent, Notice, Outcome};
use rustc_hash::FxHashMap;

use crate::metrics::{self, Counters, Family};
use crate::read::{Audience, BadInput, Feed, Kind, Page, WatchProgress};
use crate::report::{Report, Reporter, cause_name, eviction_message, holder_fault};
use crate::settings::{Holders, Settings, Shares};
use crate::write::{self, Request, message_of};

/// Reports take no more of the requests in flight than this, so that a bind finds room at once.
const REPORTS_IN_FLIGHT: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Info,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogLine {
    pub level: Level,
    pub event: &'static str,
    pub fields: Vec<(&'static str, String)>,
}

#[derive(Default)]
pub struct Log(Vec<LogLine>);

impl Log {
    pub fn push<const N: usize>(
        &mut self,
        level: Level,
        event: &'static str,
        fields: [(&'static str, String); N],
    ) {
        self.0.push(LogLine { level, event, fields: fields.into() });
    }
}

enum Sent {
    Errand(Errand),
    Report(Report),
}

/// A request that has not been answered.
struct InFlight {
    sent: Sent,
    purpose: &'static str,
    path: String,
}

pub struct Scheduler {
    namespace: Name,
    engine: Engine,
    holders: Holders,
    shares: Shares,
    feeds: [Feed; Kind::ALL.len()],
    reporter: Reporter,
    in_flight: FxHashMap<u64, InFlight>,
    reports_in_flight: usize,
    requests_made: u64,
    /// Whether a report could have been sent when requests were last asked for.
    had_room: bool,
    counters: Counters,
    log: Log,
}

impl Scheduler {
    /// `namespace` is where holders live, and `instance` signs Events.
    pub fn new(namespace: &str, instance: &str) -> Self {
        Self {
            namespace: namespace.into(),
            engine: Engine::default(),
            holders: Holders::default(),
            shares: Shares::default(),
            feeds: Kind::ALL.map(Feed::new),
            reporter: Reporter::new(instance.into()),
            in_flight: FxHashMap::default(),
            reports_in_flight: 0,
            requests_made: 0,
            had_room: true,
            counters: Counters::default(),
            log: Log::default(),
        }
    }

    pub fn configure(&mut self, settings: &str) -> Result<(), BadInput> {
        let settings: Settings = serde_json::from_str(settings)
            .map_err(|cause| BadInput { what: "the settings", cause })?;
        self.engine.configure(settings.for_engine());
        self.reporter.archive.keep_for = settings.evictions.keep_records;
        (self.holders, self.shares) = (settings.holders, settings.shares);
        Ok(())
    }

    /// Nothing is decided or sent from now until a whole list of this kind has come.
    pub fn begin_sync(&mut self, kind: Kind) {
        self.feeds[kind as usize].begin_sync();
    }

    /// Takes one page of a list, or `None` if the cluster does not serve the kind.
    pub fn sync(&mut self, kind: Kind, page: Option<&[u8]>) -> Result<Page, BadInput> {
        self.reporter.set_served(kind, page.is_some());
        let (feed, mut audience) = self.feed(kind);
        feed.sync(page, &mut audience)
    }

    /// Takes whole lines of a watch.
    pub fn ingest(&mut self, kind: Kind, lines: &[u8]) -> Result<WatchProgress, BadInput> {
        let (feed, mut audience) = self.feed(kind);
        feed.ingest(lines, &mut audience)
    }

    /// Takes the answer to a request. `status` is 0 if none came.
    pub fn settle(&mut self, now: i64, id: u64, status: u16, body: &[u8]) {
        let Some(InFlight { sent, purpose, path }) = self.in_flight.remove(&id) else { return };
        let failed = match sent {
            Sent::Errand(errand) => {
                let outcome = write::outcome(&errand.write, status, body);
                let failed = matches!(outcome, Outcome::Refused(_) | Outcome::Unknown);
                self.engine.settle(errand, outcome, Time(now));
                failed && status != 200
            }
            Sent::Report(report) => {
                self.reports_in_flight -= 1;
                let accepted = (200..300).contains(&status);
                self.reporter.settle(report, accepted, Time(now));
                // An object that has changed or gone meanwhile is nothing unusual.
                !accepted && !matches!(status, 404 | 409)
            }
        };
        if failed {
            let fields = [
                ("purpose", purpose.to_owned()),
                ("path", path),
                ("status", status.to_string()),
                ("answer", message_of(status, body)),
            ];
            self.log.push(Level::Warning, "request failed", fields);
        }
    }

    /// Most steps only pass on replies, and find nothing to decide.
    pub fn has_decisions(&self, now: i64) -> bool {
        self.is_synced() && self.engine.next_wakeup().is_some_and(|time| time.0 <= now)
    }

    /// Lets the engine work on what changed.
    pub fn decide(&mut self, now: i64) {
        if self.is_synced() {
            self.engine.step(Time(now));
        }
    }

    /// At most `room` requests with their ids, the most urgent first. Call after [`Scheduler::decide`].
    pub fn requests(&mut self, now: i64, room: usize) -> Vec<(u64, Request)> {
        let (now, mut requests) = (Time(now), Vec::new());
        if !self.is_synced() {
            return requests;
        }
        self.hear_notices(now);
        self.reporter.catch_up(&self.engine, now);
        while requests.len() < room {
            let (request, sent) = if let Some(errand) = self.engine.next_errand() {
                (
                    write::request(
                        &errand.write,
                        &self.namespace,
                        &self.holders,
                        &self.shares,
                        now,
                    ),
                    Sent::Errand(errand),
                )
            } else if self.reports_in_flight < REPORTS_IN_FLIGHT
                && let Some((request, report)) = self.reporter.next(&mut self.engine, now)
            {
                self.reports_in_flight += 1;
                (request, Sent::Report(report))
            } else {
                break;
            };
            self.requests_made += 1;
            self.in_flight.insert(
                self.requests_made,
                InFlight { sent, purpose: request.purpose, path: request.path.clone() },
            );
            requests.push((self.requests_made, request));
        }
        self.had_room = requests.len() < room && self.reports_in_flight < REPORTS_IN_FLIGHT;
        requests
    }

    /// When to come back if no input comes and no room opens before that.
    pub fn next_wakeup(&self, now: i64) -> Option<i64> {
        let report = self.reporter.next_due(Time(now)).filter(|_| self.had_room);
        let soonest = self.engine.next_wakeup().into_iter().chain(report).min();
        soonest.filter(|_| self.is_synced()).map(|time| time.0.max(now))
    }

    pub fn take_log(&mut self) -> Vec<LogLine> {
        std::mem::take(&mut self.log.0)
    }

    /// Gauges are left out while the engine's view is incomplete.
    pub fn metrics(&self) -> Vec<Family> {
        let gauges = if self.is_synced() { metrics::gauges(&self.engine) } else { Vec::new() };
        metrics::counters(&self.counters).into_iter().chain(gauges).collect()
    }

    fn is_synced(&self) -> bool {
        self.feeds.iter().all(Feed::is_synced)
    }

    fn feed(&mut self, kind: Kind) -> (&mut Feed, Audience<'_>) {
        let Self { engine, reporter, log, namespace, feeds, .. } = self;
        (&mut feeds[kind as usize], Audience { engine, reporter, log, namespace })
    }

    fn hear_notices(&mut self, now: Time) {
        for notice in self.engine.take_notices() {
            match notice {
                Notice::Changed(id) => self.reporter.workload_changed(id),
                Notice::Nominated(id) => self.reporter.workload_nominated(id, now),
                Notice::Clock { gang, member, event } => {
                    self.reporter.clock_event(gang.as_ref(), member, &event, now)
                }
                Notice::Bound => self.counters.binds += 1.0,
                Notice::Gang { gang, member, event } => {
                    let started = matches!(event, GangEvent::Started { .. });
                    self.counters.gangs_started += f64::from(u8::from(started));
                    let (level, what) = if started {
                        (Level::Info, "gang started")
                    } else {
                        (Level::Warning, "gang released")
                    };
                    let detail = self.reporter.gang_event(&gang, member, &event, now);
                    self.log.push(
                        level,
                        what,
                        [
                            ("namespace", gang.namespace.into()),
                            ("gang", gang.name.into()),
                            ("detail", detail),
                        ],
                    );
                }
                Notice::Evicting { pod, why } => {
                    let message = eviction_message(&why);
                    // The other causes have one Event for the whole workload.
                    let reason = match *why {
                        Eviction::CardLost { .. } => Some("CardLost"),
                        Eviction::Displaced { .. } => Some("Preempted"),
                        Eviction::Drained { .. } => Some("Drained"),
                        Eviction::GangBroken { .. } | Eviction::TimeLimit { .. } => None,
                    };
                    if let Some(reason) = reason {
                        self.reporter.pod_event(pod.clone(), reason, message.clone(), now);
                    }
                    *self.counters.evictions.entry(cause_name(&why).1).or_default() += 1.0;
                    self.log.push(
                        Level::Info,
                        "evicting pod",
                        [
                            ("namespace", pod.namespace.into()),
                            ("pod", pod.name.into()),
                            ("why", message),
                        ],
                    );
                }
                Notice::Holder { node, holder, fault } => {
                    let (label, why) = holder_fault(&fault);
                    *self.counters.holder_faults.entry(label).or_default() += 1.0;
                    let fields = [
                        ("node", node.into()),
                        ("holder", holder.unwrap_or_default().into()),
                        ("why", why.to_owned()),
                    ];
                    self.log.push(Level::Warning, "shared card given up", fields);
                }
            }
        }
    }
}
