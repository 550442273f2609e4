//! The engine with its edge around it: bytes in, requests out.

mod meter;
mod notices;

use muster_engine::model::{self, Name, Time};
use muster_engine::{Engine, Errand, Outcome, Write};
use rustc_hash::FxHashMap;

use crate::admission::{Admissions, Desk, Handling, House, Letter, patch_outcome};
use crate::colocation::{Chore, Colocation};
use crate::dialect::DIALECTS;
use crate::grouping::Grouping;
use crate::metrics::{self, Counters, Family};
use crate::owners::OwnerKind;
use crate::pool::Pool;
use crate::read::{Audience, BadInput, Feed, Kind, Page, Source, WatchProgress};
use crate::report::{Ignored, Report, Reporter};
use crate::settings::{Admission, Flavors, Holders, Settings, Shares};
use crate::stand_ins::StandInGangs;
use crate::suspension::{Flip, Suspensions};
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
    /// A bind that is sent as the lifting of a gate.
    Gate(Errand),
    Letter(Letter),
    Report(Report),
    Chore(Chore),
    /// With the UID of the owner that it is about.
    Inquiry(Name),
    Flip(Flip),
}

impl Sent {
    /// Whether it counts toward [`REPORTS_IN_FLIGHT`].
    fn is_report(&self) -> bool {
        match self {
            Self::Report(_) | Self::Chore(_) | Self::Inquiry(_) => true,
            Self::Letter(letter) => letter.is_report(),
            Self::Errand(_) | Self::Gate(_) | Self::Flip(_) => false,
        }
    }
}

/// A request that has not been answered.
struct InFlight {
    sent: Sent,
    purpose: &'static str,
    path: String,
}

pub struct Scheduler {
    namespace: Name,
    pub(crate) engine: Engine,
    /// As they were handed over.
    pub(crate) settings_text: String,
    settings: model::Settings,
    /// The flavors that the settings name.
    flavors: Flavors,
    admission: Admission,
    pub(crate) grouping: Grouping,
    pub(crate) desk: Desk,
    pub(crate) admissions: Admissions,
    colocation: Colocation,
    suspensions: Suspensions,
    pub(crate) stand_ins: StandInGangs,
    ignored: Ignored,
    holders: Holders,
    shares: Shares,
    /// In the order of their kinds.
    feeds: Vec<Feed>,
    pub(crate) reporter: Reporter,
    in_flight: FxHashMap<u64, InFlight>,
    reports_in_flight: usize,
    requests_made: u64,
    /// Whether there was room for more when requests were last asked for.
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
            settings_text: String::new(),
            settings: model::Settings::default(),
            flavors: Flavors::default(),
            admission: Admission::default(),
            grouping: Grouping::default(),
            desk: Desk::default(),
            admissions: Admissions::default(),
            colocation: Colocation::default(),
            suspensions: Suspensions::default(),
            stand_ins: StandInGangs::default(),
            ignored: Ignored::default(),
            holders: Holders::default(),
            shares: Shares::default(),
            feeds: Vec::new(),
            reporter: Reporter::new(instance.into()),
            in_flight: FxHashMap::default(),
            reports_in_flight: 0,
            requests_made: 0,
            had_room: true,
            counters: Counters::default(),
            log: Log::default(),
        }
    }

    /// For the Muster of a pool that has a name.
    pub fn in_pool(mut self, pool: &str) -> Self {
        self.grouping.pool = Pool::new(pool);
        self
    }

    /// Call this first. That call fixes what is read, and later ones leave `owners` and `takeOver` as they are.
    pub fn configure(&mut self, text: &str) -> Result<(), BadInput> {
        let settings = Settings::read(text)?;
        self.settings_text = text.to_owned();
        self.settings = settings.for_engine();
        self.reporter.archive.keep_for = settings.evictions.keep_records;
        self.suspensions.configure(settings.evictions.suspend);
        self.colocation.configure(&settings.load, settings.overcommit);
        self.grouping.allows_claims = settings.admission.allow_claims;
        (self.flavors, self.admission) = (settings.flavors, settings.admission);
        (self.holders, self.shares) = (settings.holders, settings.shares);
        if self.feeds.is_empty() {
            let (kinds, systems) = (OwnerKind::table(settings.owners), settings.take_over);
            self.feeds = Source::all(&kinds, &systems).into_iter().map(Feed::new).collect();
            (self.grouping.kinds, self.grouping.taken_over) = (kinds, systems);
        }
        self.configure_engine();
        Ok(())
    }

    fn configure_engine(&mut self) {
        let mut settings = self.settings.clone();
        if settings.network.levels.is_empty() {
            let Grouping { levels, taken_over, .. } = &self.grouping;
            settings.network.levels =
                levels.order(|it| DIALECTS[it].system.is_some_and(|it| taken_over.contains(&it)));
        }
        let mut flavors = self.grouping.foreign_flavors.clone();
        flavors.extend(self.flavors.clone());
        settings.flavors =
            flavors.iter().map(|(name, it)| it.for_engine(name, &self.admission)).collect();
        let (rules, dispatches) = (self.admission.clone(), settings.dispatches);
        let pool = self.grouping.pool.clone();
        self.admissions.configure(House { rules, flavors, dispatches, pool });
        self.engine.configure(settings);
    }

    /// All that must be listed and watched.
    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.feeds.iter().map(|feed| &feed.source)
    }

    /// Nothing is decided or sent from now until a whole list of this kind has come.
    pub fn begin_sync(&mut self, kind: Kind) {
        self.feed(kind).0.begin_sync();
    }

    /// Goes on with what is known of a dispensable kind, until a whole list of it has come.
    pub fn do_without(&mut self, kind: Kind) {
        self.feed(kind).0.waive();
        self.note_listing(kind);
    }

    /// Takes one page of a list, or `None` if the cluster does not serve the kind.
    pub fn sync(&mut self, kind: Kind, page: Option<&[u8]>) -> Result<Page, BadInput> {
        self.reporter.set_served(kind, page.is_some());
        let (feed, mut audience) = self.feed(kind);
        let page = feed.sync(page, &mut audience);
        self.note_listing(kind);
        page
    }

    fn note_listing(&mut self, kind: Kind) {
        let is_listed = self.feed(kind).0.is_synced();
        match kind {
            Kind::Owner(row) => self.grouping.set_listed(row, is_listed),
            Kind::Foreign(at) if DIALECTS[at].is_part() => {
                self.grouping.kueue.set_listed(at, is_listed)
            }
            Kind::Foreign(at) if DIALECTS[at].is_queue() => {
                DIALECTS[at].system.inspect(|&it| self.grouping.set_queues_listed(it, is_listed));
            }
            _ => {}
        }
    }

    /// Takes whole lines of a watch.
    pub fn ingest(&mut self, kind: Kind, lines: &[u8]) -> Result<WatchProgress, BadInput> {
        let (feed, mut audience) = self.feed(kind);
        feed.ingest(lines, &mut audience)
    }

    /// Takes the answer to a request. `status` is 0 if none came.
    pub fn settle(&mut self, now: i64, id: u64, status: u16, body: &[u8]) {
        let Some(InFlight { sent, purpose, path }) = self.in_flight.remove(&id) else { return };
        self.reports_in_flight -= usize::from(sent.is_report());
        let failed = match sent {
            Sent::Errand(errand) => {
                let outcome = write::outcome(&errand.write, status, body);
                let failed = matches!(outcome, Outcome::Refused(_) | Outcome::Unknown);
                if let Write::MarkDisrupted { pod, .. } = &errand.write
                    && outcome != Outcome::Unknown
                {
                    let (suspensions, mut to) = self.suspensions();
                    suspensions.hear_mark(&pod.uid, body, &mut to, Time(now));
                }
                self.engine.settle(errand, outcome, Time(now));
                failed && status != 200
            }
            Sent::Gate(errand) => {
                let outcome = patch_outcome(status, body);
                let failed =
                    matches!(outcome, Outcome::Refused(_)) || !(200..500).contains(&status);
                self.admissions.settle_gate(&errand.write, &outcome);
                self.engine.settle(errand, outcome, Time(now));
                failed
            }
            Sent::Letter(letter) => {
                let (admissions, mut to) = self.admissions();
                admissions.settle(letter, status, body, &mut to, Time(now))
            }
            Sent::Report(report) => {
                self.reporter.settle(report, status, Time(now));
                // An object that has changed or gone meanwhile is nothing unusual.
                !matches!(status, 200..300 | 404 | 409)
            }
            Sent::Chore(chore) => {
                self.colocation.settle(chore, (status, body), &mut self.engine, Time(now))
            }
            Sent::Inquiry(owner) => {
                self.grouping.inquiries.settle(owner, status, body, Time(now));
                !matches!(status, 200 | 404)
            }
            Sent::Flip(flip) => {
                let (outcome, (suspensions, mut to)) =
                    (write::plain_outcome(status, body), self.suspensions());
                suspensions.settle(&flip, outcome, &mut to, Time(now));
                !matches!(status, 200..300 | 404)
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
        let is_due = self.engine.next_wakeup().is_some_and(|time| time.0 <= now);
        self.is_synced() && (is_due || self.has_news(Time(now)))
    }

    /// Whether there is any that the engine has yet to hear.
    fn has_news(&self, now: Time) -> bool {
        self.grouping.has_changes()
            || self.desk.has_news()
            || self.grouping.arrivals.next_due(now).is_some_and(|due| due <= now)
            || self.admissions.is_behind(self.grouping.epoch, now)
    }

    /// Lets the engine work on what changed.
    pub fn decide(&mut self, now: i64) {
        if self.is_synced() {
            self.catch_up(Time(now));
            self.engine.step(Time(now));
        }
    }

    /// Tells the engine all that follows from what has been read.
    pub(crate) fn catch_up(&mut self, now: Time) {
        self.grouping.arrivals.catch_up(&mut self.engine, now);
        self.grouping.catch_up(&mut self.engine);
        let (suspensions, mut to) = self.suspensions();
        suspensions.catch_up(&mut to, now);
        self.grouping.catch_up(&mut self.engine);
        if std::mem::take(&mut self.grouping.levels.is_order_stale)
            | std::mem::take(&mut self.grouping.are_flavors_stale)
        {
            self.configure_engine();
        }
        let (admissions, mut to) = self.admissions();
        admissions.catch_up(&mut to, now);
        self.grouping.catch_up(&mut self.engine);
    }

    /// At most `room` requests with their ids, the most urgent first. Call after [`Scheduler::decide`].
    pub fn requests(&mut self, now: i64, room: usize) -> Vec<(u64, Request)> {
        let (now, mut requests) = (Time(now), Vec::new());
        if !self.is_synced() {
            return requests;
        }
        self.hear_notices(now);
        for telling in std::mem::take(&mut self.grouping.notes) {
            self.ignored.tell(telling, &mut self.reporter, &mut self.log, now);
        }
        self.reporter.catch_up(&self.engine, now);
        while requests.len() < room
            && let Some((request, sent)) = self.next_request(now)
        {
            self.requests_made += 1;
            self.reports_in_flight += usize::from(sent.is_report());
            self.in_flight.insert(
                self.requests_made,
                InFlight { sent, purpose: request.purpose, path: request.path.clone() },
            );
            requests.push((self.requests_made, request));
        }
        self.had_room = requests.len() < room;
        requests
    }

    fn next_request(&mut self, now: Time) -> Option<(Request, Sent)> {
        let may_report = self.reports_in_flight < REPORTS_IN_FLIGHT;
        if may_report && let Some((request, owner)) = self.grouping.inquiries.next(now) {
            return Some((request, Sent::Inquiry(owner)));
        } else if may_report && let Some((request, chore)) = self.colocation.next(now) {
            chore.foretell(&mut self.engine);

            return Some((request, Sent::Chore(chore)));
        } else if let Some((request, flip)) = self.suspensions.next(&self.grouping, now) {
            return Some((request, Sent::Flip(flip)));
        }
        loop {
            let (admissions, mut to) = self.admissions();
            if let Some((request, letter)) = admissions.next(&mut to, now) {
                return Some((request, Sent::Letter(letter)));
            }
            let Some(errand) = to.engine.next_errand() else { break };
            let outcome = match admissions.intercept(&errand.write, &mut to, now) {
                Some(Handling::Replaced(request)) => return Some((request, Sent::Gate(errand))),
                Some(Handling::Settled(outcome)) => Some(outcome),
                None => {
                    let (suspensions, mut to) = self.suspensions();
                    suspensions.intercept(&errand.write, &mut to, now)
                }
            };
            let Some(outcome) = outcome else {
                let Self { namespace, grouping, holders, shares, .. } = self;
                let home = (namespace.as_str(), &grouping.pool);
                let request = write::request(&errand.write, home, holders, shares, now);
                return Some((request, Sent::Errand(errand)));
            };
            self.engine.settle(errand, outcome, now);
        }
        may_report.then(|| self.next_report(now))?
    }

    fn next_report(&mut self, now: Time) -> Option<(Request, Sent)> {
        let (admissions, mut to) = self.admissions();
        if let Some((request, letter)) = admissions.next_reason(&mut to, now) {
            return Some((request, Sent::Letter(letter)));
        }
        let (request, report) = self.reporter.next(&mut self.engine, &self.grouping, now)?;
        Some((request, Sent::Report(report)))
    }

    /// When to come back if no input comes and no room opens before that.
    pub fn next_wakeup(&self, now: i64) -> Option<i64> {
        let may_report = self.had_room && self.reports_in_flight < REPORTS_IN_FLIGHT;
        let reports = [
            self.reporter.next_due(Time(now)),
            self.grouping.inquiries.next_due(),
            self.colocation.next_due(),
        ];
        let own = [
            self.engine.next_wakeup(),
            self.has_news(Time(now)).then_some(Time(now)),
            self.admissions.next_due((self.had_room, may_report), Time(now)),
            self.suspensions.next_due(self.had_room),
            self.grouping.arrivals.next_due(Time(now)),
        ];
        let soonest =
            own.into_iter().chain(reports.into_iter().filter(|_| may_report)).flatten().min();
        soonest.filter(|_| self.is_synced()).map(|time| time.0.max(now))
    }

    pub fn take_log(&mut self) -> Vec<LogLine> {
        std::mem::take(&mut self.log.0)
    }

    /// Gauges are left out while the engine's view is incomplete.
    pub fn metrics(&self) -> Vec<Family> {
        let gauges = self.is_synced().then(|| {
            let colocation = metrics::colocation(&self.engine, self.colocation.overcommit.nodes());
            metrics::gauges(&self.engine, &self.admissions).into_iter().chain(colocation)
        });
        let counters = metrics::counters(&self.counters, &self.admissions.tally);
        counters.into_iter().chain(gauges.into_iter().flatten()).collect()
    }

    pub(crate) fn is_synced(&self) -> bool {
        !self.feeds.is_empty() && !self.feeds.iter().any(Feed::is_awaited)
    }

    /// The parts that speak to an audience, beside the rest.
    fn parts(
        &mut self,
        kind: Kind,
    ) -> ((&mut [Feed], &mut Suspensions, &mut Admissions), Audience<'_>) {
        let Self {
            engine, grouping, desk, stand_ins, colocation, reporter, log, namespace, ..
        } = self;
        let audience = Audience {
            engine,
            grouping,
            desk,
            stand_ins,
            colocation,
            reporter,
            log,
            namespace,
            kind,
        };
        ((&mut self.feeds, &mut self.suspensions, &mut self.admissions), audience)
    }

    fn feed(&mut self, kind: Kind) -> (&mut Feed, Audience<'_>) {
        let ((feeds, ..), audience) = self.parts(kind);
        let index = feeds.binary_search_by_key(&kind, |feed| feed.source.kind);
        (&mut feeds[index.expect("it is one of the sources")], audience)
    }

    fn suspensions(&mut self) -> (&mut Suspensions, Audience<'_>) {
        let ((_, suspensions, _), audience) = self.parts(Kind::Pod);
        (suspensions, audience)
    }

    fn admissions(&mut self) -> (&mut Admissions, Audience<'_>) {
        let ((.., admissions), audience) = self.parts(Kind::Pod);
        (admissions, audience)
    }
}
