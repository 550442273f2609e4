//! The virtual clock, and the unreliable network between the scheduler and the cluster.

use std::collections::{BTreeMap, VecDeque};

use muster_kube::{Kind, Request, Scheduler};
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::SECOND;
use crate::api::Answer;
use crate::checker::{Checker, judge_reservations};
use crate::cluster::{Cluster, Phase, PodState};
use crate::objects::{Owner, SYSTEM, items, merge, text};
use crate::rule_dice::Themes;
use crate::volumes::Provisioner;

/// 2027-01-15T08:00:00Z.
const EPOCH: i64 = 1_800_000_000_000;
const MOST_IDLE_STEPS: u32 = 1000;

#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    /// The chance that a request is lost on its way; and again, that its answer is.
    pub loss: f64,
    /// The longest that a request, an answer or a watch event takes.
    pub delay: i64,
    /// The chance, with each request that lands, that the scheduler is killed.
    pub crash: f64,
    /// The chance, with each watch event, that the watch expires instead.
    pub expiry: f64,
}

pub(crate) enum Action {
    /// `id` is `None` if the scheduler has given up on the request.
    Land {
        id: Option<u64>,
        request: Request,
    },
    Reply {
        id: u64,
        answer: Answer,
    },
    Deliver(Kind),
    List(Kind),
    Boot,
    Align {
        name: String,
        uid: String,
    },
    Start {
        name: String,
        uid: String,
    },
    Reject {
        name: String,
        uid: String,
    },
    Exit {
        name: String,
        uid: String,
    },
    /// Its work is done, or its deadline has come.
    End {
        name: String,
        uid: String,
        phase: Phase,
    },
    Replace(Box<PodState>),
    JobDeadline(Owner),
    CountBudgets,
    BindVolumes,
    Provision {
        claim: String,
        node: String,
    },
    ReportZones,
    SyncClaims,
}

/// A scheduler process.
struct Process {
    scheduler: Scheduler,
    /// For each kind that it watches, the lines on their way.
    watches: BTreeMap<Kind, VecDeque<String>>,
    in_flight: usize,
    wakeup: Option<i64>,
}

pub struct Sim {
    pub cluster: Cluster,
    /// Binds of these pods, or to these nodes, are refused. `holders` refuses every holder.
    pub refused: Vec<String>,
    /// Requests with such a purpose, and such a part in their path, are refused.
    pub refused_writes: Vec<(&'static str, &'static str)>,
    /// No pod is replaced.
    pub controllers_stall: bool,
    /// The disruption controller writes no status.
    pub budgets_stall: bool,
    /// How many requests may be in flight.
    pub concurrency: usize,
    /// Every request that has landed.
    pub requests: Vec<Request>,
    /// The pods, holders aside, that the scheduler has deleted.
    pub evicted: Vec<String>,
    /// How long after a pod changes the NUMA zones are reported.
    pub report_lag: i64,
    /// How long the controller of claims for devices takes. With `None` it does nothing.
    pub claim_lag: Option<i64>,
    pub(crate) is_sync_due: bool,
    pub claims_given_back: usize,
    pub(crate) is_report_due: bool,
    pub(crate) provisioner: Provisioner,
    pub(crate) themes: Themes,
    pub(crate) checker: Checker,
    pub(crate) random: ChaCha8Rng,
    faults: Faults,
    settings: Value,
    process: Option<Process>,
    actions: BTreeMap<(i64, u64), Action>,
    actions_made: u64,
    /// How many steps in a row have come at once, with nothing happening in between.
    idle_steps: u32,
    /// With `MUSTER_TRACE` set, every change and request is printed.
    is_traced: bool,
}

/// No controller here would heed a suspension.
pub fn default_settings() -> Value {
    json!({
        "placement": {"strategy": "pack"},
        "topology": {"levels": []},
        "volumes": {"bindTimeout": "10m"},
        "gangs": {"brokenTimeout": "60s", "holdAfter": "10m"},
        "holders": {"image": "holder", "imagePullSecrets": [], "startTimeout": "2m"},
        "evictions": {"exitTimeout": "60s", "consolidate": true, "suspend": false, "moveTimeout": "10m", "keepRecords": "7d", "maxGracePeriod": "1h"},
        "timeLimits": {"warnBefore": "5m"},
        "flavors": {},
        "admission": {"checkFit": true, "allowClaims": false, "readyTimeout": "30m", "backoff": "1m", "maxBackoff": "1h"},
        "dispatch": {"workers": {}, "queues": []},
        "load": {"source": "none", "interval": "30s", "staleAfter": "3m", "warmUp": "1m", "thresholds": {"cpu": 65, "memory": 95}, "estimates": {"cpu": 85, "memory": 70}},
        "rebalancing": {"enabled": false, "dryRun": false, "hotFor": "5m", "margin": 10, "maxMovesPerHour": 10, "noReturnFor": "1d"},
        "overcommit": {"enabled": false, "staleAfter": "15m", "leastChange": 10},
        "shares": {"enforcement": "none"},
        "devices": {"resources": {}},
        "fairShare": {"strength": 0, "halfLife": "1d", "leastTurn": "30m"},
    })
}

impl Sim {
    /// An empty cluster. The scheduler starts when time first passes.
    pub fn new(seed: u64) -> Self {
        let mut sim = Self {
            cluster: Cluster::default(),
            refused: Vec::new(),
            refused_writes: Vec::new(),
            controllers_stall: false,
            budgets_stall: false,
            concurrency: 32,
            requests: Vec::new(),
            evicted: Vec::new(),
            report_lag: 5 * SECOND,
            claim_lag: Some(30),
            is_sync_due: false,
            claims_given_back: 0,
            is_report_due: false,
            provisioner: Provisioner::default(),
            themes: Themes::default(),
            checker: Checker::default(),
            random: ChaCha8Rng::seed_from_u64(seed),
            faults: Faults::default(),
            settings: default_settings(),
            process: None,
            actions: BTreeMap::new(),
            actions_made: 0,
            idle_steps: 0,
            is_traced: std::env::var_os("MUSTER_TRACE").is_some(),
        };
        sim.cluster.now = EPOCH;
        sim.after(0, Action::Boot);
        sim
    }

    pub fn configure(&mut self, settings: Value) {
        merge(&mut self.settings, &settings);
        let levels = items(&self.settings["topology"]["levels"]);
        self.cluster.levels = levels.map(|level| text(level).to_owned()).collect();
        if let Some(process) = &mut self.process {
            process.scheduler.configure(&self.settings.to_string()).expect("the settings are good");
        }
    }

    pub fn set_faults(&mut self, faults: Faults) {
        self.faults = faults;
        self.checker.allow_lag(2 * faults.delay);
        if faults.delay > 1 || faults.loss + faults.crash + faults.expiry > 0.0 {
            self.checker.allow_retries();
        }
    }

    pub(crate) fn is_scheduler_up(&self) -> bool {
        self.process.is_some()
    }

    /// Kills the scheduler, and starts another after `downtime`. Each request on its way lands or is
    /// lost; the lease sees to it that none lands after the next leader has listed.
    pub fn restart_after(&mut self, downtime: i64) {
        self.trace(|| "the scheduler is killed".to_owned());
        self.process = None;
        let mut landing = Vec::new();
        for (key, action) in std::mem::take(&mut self.actions) {
            match action {
                Action::Land { request, .. } => {
                    landing.extend(self.random.random_bool(0.5).then_some(request))
                }
                Action::Reply { .. } | Action::Deliver(_) | Action::List(_) | Action::Boot => {}
                _ => _ = self.actions.insert(key, action),
            }
        }
        landing.into_iter().for_each(|request| _ = self.land(request));
        self.checker.note_crash(&self.cluster);
        self.after(downtime, Action::Boot);
    }

    pub fn run_for(&mut self, duration: i64) {
        let end = self.cluster.now + duration;
        while self.advance(end) {}
        self.cluster.now = end;
    }

    /// The sum of a metric's samples that have this label value, or of all if it is empty.
    pub fn metric(&self, name: &str, label: &str) -> f64 {
        let families = self.process.as_ref().expect("the scheduler runs").scheduler.metrics();
        let family = families.iter().find(|family| family.name == name).expect("it is a metric");
        let samples = family.samples.iter().filter(|sample| {
            label.is_empty() || sample.labels.values().any(|value| value == label)
        });
        samples.map(|sample| sample.value).sum()
    }

    /// The time since the scenario began.
    pub fn elapsed(&self) -> i64 {
        self.cluster.now - EPOCH
    }

    /// Runs until `done`, which must be within an hour.
    pub fn run_until(&mut self, done: impl Fn(&Self) -> bool) {
        let end = self.cluster.now + 3600 * SECOND;
        while !done(self) {
            assert!(self.advance(end), "it never happened");
        }
    }

    /// Runs until nothing more will ever happen, and checks all that must hold then.
    pub fn settle(&mut self) {
        /// A loop must fail, and not run for hours.
        const MOST_REQUESTS: usize = 20_000;

        let end = self.cluster.now + 6 * 3600 * SECOND;
        let most = self.requests.len() + MOST_REQUESTS + 10 * self.cluster.pods.len();
        while self.requests.len() < most && self.advance(end) {}
        assert_eq!(
            self.next_time(),
            None,
            "the cluster never goes quiet; last request: {:?}",
            self.requests.last().map(|last| &last.path)
        );
        self.checker.judge_doubts(&self.cluster, i64::MAX);
        self.checker.judge_rest(&self.cluster);
        judge_reservations(&self.cluster);
    }

    /// Settles, and checks that a new scheduler then finds nothing to write.
    pub fn settle_and_restart(&mut self) {
        self.settle();
        let before = self.requests.len();
        self.restart_after(SECOND);
        self.settle();
        let show = |request: &Request| {
            format!(
                "{} {} {}",
                request.method,
                request.path,
                String::from_utf8_lossy(&request.body)
            )
        };
        assert_eq!(
            self.requests[before..].iter().map(show).collect::<Vec<_>>(),
            [""; 0],
            "a restart made writes"
        );
    }

    pub(crate) fn after(&mut self, delay: i64, action: Action) {
        self.actions_made += 1;
        self.actions.insert((self.cluster.now + delay, self.actions_made), action);
    }

    fn next_time(&self) -> Option<i64> {
        let wakeup = self.process.as_ref().and_then(|process| process.wakeup);
        self.actions.keys().next().map(|&(time, _)| time).into_iter().chain(wakeup).min()
    }

    /// Does all that is due at the next moment, if that is no later than `end`.
    fn advance(&mut self, end: i64) -> bool {
        self.send_journal();
        let Some(time) = self.next_time().filter(|&time| time <= end) else { return false };
        let is_idle =
            time <= self.cluster.now + 1 && self.actions.keys().next().is_none_or(|it| it.0 > time);
        self.idle_steps = if is_idle { self.idle_steps + 1 } else { 0 };
        assert!(self.idle_steps < MOST_IDLE_STEPS, "the scheduler spins");
        self.checker.watch_gangs(&self.cluster);
        self.checker.judge_doubts(&self.cluster, time);
        self.cluster.now = time;
        while let Some(entry) = self.actions.first_entry().filter(|entry| entry.key().0 <= time) {
            let action = entry.remove();
            self.act(action);
            self.send_journal();
        }
        self.step();
        true
    }

    fn step(&mut self) {
        let (now, Some(process)) = (self.cluster.now, &mut self.process) else { return };
        // The cluster has no objects for owners other than Jobs, and says so without taking time.
        let is_in_vain = |(_, request): &mut (u64, Request)| {
            request.purpose == "find-owner" && !request.path.contains("/jobs/")
        };
        let mut requests = Vec::new();
        loop {
            process.scheduler.decide(now);
            let room = self.concurrency - process.in_flight - requests.len();
            requests.extend(process.scheduler.requests(now, room));
            let in_vain: Vec<_> = requests.extract_if(.., is_in_vain).collect();
            in_vain.iter().for_each(|(id, _)| process.scheduler.settle(now, *id, 404, b""));
            if in_vain.is_empty() {
                break;
            }
        }
        process.in_flight += requests.len();
        // A step takes a moment, so a scheduler that spins is found never to go quiet.
        process.wakeup = process.scheduler.next_wakeup(now).map(|time| time.max(now + 1));
        process.scheduler.take_log();
        for (id, request) in requests {
            let (is_lost, is_unanswered) =
                (self.chance(self.faults.loss), self.chance(self.faults.loss));
            let (there, back) = (self.delay(), self.delay());
            if is_lost || is_unanswered {
                // The scheduler may give up before the request has even landed.
                self.after(back, Action::Reply { id, answer: (0, String::new()) });
            }
            if !is_lost {
                self.after(there, Action::Land { id: (!is_unanswered).then_some(id), request });
            }
        }
    }

    fn act(&mut self, action: Action) {
        let now = self.cluster.now;
        match action {
            Action::Land { id, request } => {
                let (answer, delay) = (self.land(request), self.delay());
                id.into_iter()
                    .for_each(|id| self.after(delay, Action::Reply { id, answer: answer.clone() }));
                if self.chance(self.faults.crash) {
                    let downtime = self.random.random_range(0..20 * SECOND);
                    self.restart_after(downtime);
                }
            }
            Action::Reply { id, answer: (status, body) } => {
                let process = self.process.as_mut().expect("a crash drops its replies");
                process.in_flight -= 1;
                process.scheduler.settle(now, id, status, body.as_bytes());
            }
            Action::Deliver(kind) => self.deliver(kind),
            Action::List(kind) => {
                if kind == Kind::Pod {
                    self.checker.note_absence(&self.cluster);
                }
                let process = self.process.as_mut().expect("a crash drops its lists");
                for page in self.cluster.list(kind, 7) {
                    process.scheduler.sync(kind, Some(page.as_bytes())).expect("it is a list");
                }
                process.watches.insert(kind, VecDeque::new());
            }
            Action::Boot => {
                self.checker.note_absence(&self.cluster);
                self.boot();
            }
            Action::Replace(pod) => self.create_successor(&pod),
            Action::JobDeadline(job) => self.fail_job(&job),
            Action::CountBudgets => self.count_budgets(),
            Action::BindVolumes => self.bind_volumes(),
            Action::SyncClaims => self.sync_claims(),
            Action::Provision { claim, node } => self.provision(&claim, &node),
            Action::ReportZones => {
                self.is_report_due = false;
                self.report_zones();
            }
            Action::Align { name, uid }
            | Action::Start { name, uid }
            | Action::Reject { name, uid }
            | Action::Exit { name, uid }
            | Action::End { name, uid, .. }
                if self.cluster.pods.get(&name).is_none_or(|pod| pod.uid != uid) => {}
            Action::Align { name, .. } => self.align_pod(&name),
            Action::Start { name, .. } => self.start(&name),
            Action::Reject { name, .. } => self.finish(&name, Phase::Failed),
            Action::Exit { name, .. } => self.cluster.remove_pod(&name),
            Action::End { name, phase, .. } if self.cluster.pods[&name].runs() => {
                self.finish(&name, phase)
            }
            Action::End { .. } => {}
        }
    }

    fn boot(&mut self) {
        let mut scheduler = Scheduler::new(SYSTEM, "sim");
        scheduler.configure(&self.settings.to_string()).expect("the settings are good");
        let lacking =
            scheduler.sources().map(|source| source.kind).filter(|it| it.is_dispensable());
        for kind in lacking.collect::<Vec<_>>() {
            scheduler.sync(kind, None).expect("there is nothing to read");
        }
        self.process =
            Some(Process { scheduler, watches: BTreeMap::new(), in_flight: 0, wakeup: None });
        let mut kinds: Vec<_> = Kind::ALL.into_iter().filter(|it| !it.is_dispensable()).collect();
        kinds.shuffle(&mut self.random);
        for kind in kinds {
            let delay = self.delay();
            self.after(delay, Action::List(kind));
        }
    }

    fn land(&mut self, request: Request) -> Answer {
        let answer = self.serve(&request);
        self.trace(|| {
            let body = String::from_utf8_lossy(&request.body);
            format!("{} {} -> {} {body}", request.purpose, request.path, answer.0)
        });
        self.requests.push(request);
        answer
    }

    /// Each kind's lines keep their order, but the kinds overtake each other.
    fn send_journal(&mut self) {
        if self
            .cluster
            .journal
            .iter()
            .any(|(kind, _)| matches!(kind, Kind::Pod | Kind::DeviceClaim))
        {
            self.wake_claim_controller();
        }
        if self.cluster.journal.iter().any(|(kind, _)| *kind == Kind::Pod) {
            self.wake_disruption_controller();
            self.wake_zone_reporter();
        }
        for (kind, line) in std::mem::take(&mut self.cluster.journal) {
            self.trace(|| line.clone());
            if let Some(watch) =
                self.process.as_mut().and_then(|process| process.watches.get_mut(&kind))
            {
                watch.push_back(line);
                let delay = self.delay();
                self.after(delay, Action::Deliver(kind));
            }
        }
    }

    fn deliver(&mut self, kind: Kind) {
        let (expires, delay) = (self.chance(self.faults.expiry), self.delay());
        let process = self.process.as_mut().expect("a crash drops its watches");
        let Some(line) = process.watches.get_mut(&kind).and_then(VecDeque::pop_front) else {
            return;
        };
        if expires {
            process.watches.remove(&kind);
            process.scheduler.begin_sync(kind);
            self.after(delay, Action::List(kind));
        } else {
            process.scheduler.ingest(kind, line.as_bytes()).expect("it is a watch event");
        }
    }

    fn trace(&self, line: impl FnOnce() -> String) {
        if self.is_traced {
            println!("{:10.3} {}", self.elapsed() as f64 / 1000.0, line().trim_end());
        }
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.random.random_bool(probability)
    }

    fn delay(&mut self) -> i64 {
        self.random.random_range(1..=self.faults.delay.max(1))
    }
}
