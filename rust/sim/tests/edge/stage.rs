//! A scheduler, and just enough of an API server to answer it.

use std::collections::BTreeMap;

use muster_kube::{Kind, Request, Scheduler};
use serde_json::{Value, json};

const STALE: &str = "the server rejected our request due to an error in our request";

pub struct Stage {
    /// By kind and name.
    objects: BTreeMap<(String, String), Value>,
    pub requests: Vec<Request>,
    pub events: Vec<Value>,
    /// Requests of these purposes are answered 403.
    pub forbidden: Vec<&'static str>,
    /// Changes to objects of this kind are kept from the scheduler.
    pub lagging: Option<&'static str>,
    /// This source is done without after a restart.
    pub unlistable: Option<&'static str>,
    /// By path, what a GET gives that is of no object.
    pub served: BTreeMap<String, Value>,
    /// How long each request takes, in milliseconds.
    pub latency: i64,
    /// The next requests get these, the last first, and do nothing.
    pub wrong_answers: Vec<(u16, Value)>,
    pub settings: Value,
    /// Each of these has a Muster after a restart. The ordinary one has no name.
    pub pools: Vec<&'static str>,
    schedulers: Vec<Scheduler>,
    now: i64,
    made: u32,
}

pub fn merge(target: &mut Value, patch: &Value) {
    let Some(fields) = patch.as_object() else { return *target = patch.clone() };
    if !target.is_object() {
        *target = json!({});
    }
    for (key, value) in fields {
        match value {
            Value::Null => _ = target.as_object_mut().unwrap().remove(key),
            _ => merge(&mut target[key], value),
        }
    }
}

pub fn with(mut object: Value, patch: Value) -> Value {
    merge(&mut object, &patch);
    object
}

pub fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    let meta = json!({"name": name, "namespace": "team", "uid": format!("{kind}-{name}")});
    json!({"apiVersion": api_version, "kind": kind, "metadata": meta, "spec": spec})
}

pub fn cluster_object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    with(object(api_version, kind, name, spec), json!({"metadata": {"namespace": null}}))
}

pub fn labelled(object: Value, labels: Value) -> Value {
    with(object, json!({"metadata": {"labels": labels}}))
}

pub fn annotated(object: Value, annotations: Value) -> Value {
    with(object, json!({"metadata": {"annotations": annotations}}))
}

pub fn owned(child: Value, owner: &Value) -> Value {
    let meta = &owner["metadata"];
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": meta["name"], "uid": meta["uid"], "controller": true});
    with(child, json!({"metadata": {"ownerReferences": [reference]}}))
}

pub fn pod(name: &str, gpus: u32) -> Value {
    let container =
        json!({"name": "main", "resources": {"requests": {"nvidia.com/gpu": gpus.to_string()}}});
    object("v1", "Pod", name, json!({"schedulerName": "muster", "containers": [container]}))
}

/// Named `NAME-0` and so on, each changed by `each`.
pub fn pods(name: &str, count: u32, gpus: u32, each: impl Fn(Value, u32) -> Value) -> Vec<Value> {
    (0..count).map(|index| each(pod(&format!("{name}-{index}"), gpus), index)).collect()
}

pub fn node(name: &str, gpus: u32, labels: Value) -> Value {
    let allocatable =
        json!({"nvidia.com/gpu": gpus.to_string(), "cpu": "64", "memory": "256Gi", "pods": "110"});
    with(
        labelled(cluster_object("v1", "Node", name, json!({})), labels),
        json!({"status": {"allocatable": allocatable}}),
    )
}

pub fn queue(name: &str, spec: Value) -> Value {
    cluster_object("muster.sh/v1alpha1", "Queue", name, spec)
}

pub fn priority_class(name: &str, value: i32) -> Value {
    with(
        cluster_object("scheduling.k8s.io/v1", "PriorityClass", name, json!({})),
        json!({"value": value}),
    )
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// As for the API server, a test for null passes where there is nothing.
fn patched(object: &Value, operations: Value) -> Option<Value> {
    let Value::Array(operations) = operations else { unreachable!() };
    let (tests, changes): (Vec<_>, Vec<_>) =
        operations.into_iter().partition(|it| it["op"] == "test");
    let holds = |test: &Value| {
        *object.pointer(text(&test["path"])).unwrap_or(&Value::Null) == test["value"]
    };
    let (mut object, changes) =
        (tests.iter().all(holds).then(|| object.clone())?, Value::from(changes));
    json_patch::patch(&mut object, &serde_json::from_value::<json_patch::Patch>(changes).unwrap())
        .ok()?;
    Some(object)
}

fn collection(object: &Value) -> String {
    let (version, kind) = (text(&object["apiVersion"]), text(&object["kind"]).to_lowercase());
    let plural = match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None => format!("{kind}{}", if kind.ends_with('s') { "es" } else { "s" }),
    };
    format!("/{}/{version}/{plural}", if version == "v1" { "api" } else { "apis" })
}

impl Stage {
    /// With nodes `n0` and so on, of these many GPUs.
    pub fn new(nodes: &[u32], settings: Value) -> Self {
        let defaults =
            with(muster_sim::default_settings(), json!({"evictions": {"suspend": true}}));
        let mut stage = Self {
            objects: BTreeMap::new(),
            requests: Vec::new(),
            events: Vec::new(),
            forbidden: Vec::new(),
            lagging: None,
            unlistable: None,
            served: BTreeMap::new(),
            latency: 0,
            wrong_answers: Vec::new(),
            settings: with(defaults, settings),
            pools: vec![""],
            schedulers: Vec::new(),
            now: 1_800_000_000_000,
            made: 0,
        };
        stage.restart();
        stage
            .add(nodes.iter().zip(0..).map(|(&gpus, at)| node(&format!("n{at}"), gpus, json!({}))));
        stage
    }

    /// So many seconds from now.
    pub fn time(&self, seconds: i64) -> String {
        jiff::Timestamp::from_millisecond(self.now + 1000 * seconds).unwrap().to_string()
    }

    pub fn configure(&mut self, change: Value) {
        merge(&mut self.settings, &change);
        self.schedulers.iter_mut().for_each(|it| it.configure(&self.settings.to_string()).unwrap());
        self.run(2);
    }

    pub fn restart(&mut self) {
        self.schedulers = self.pools.iter().map(|pool| self.start_muster(pool)).collect();
        self.run(2);
    }

    /// Pods are listed before their owners, which is the harder order.
    fn start_muster(&self, pool: &str) -> Scheduler {
        let namespace = format!("muster-{}", if pool.is_empty() { "system" } else { pool });
        let mut scheduler = Scheduler::new(&namespace, "test").in_pool(pool);
        scheduler.configure(&self.settings.to_string()).unwrap();
        for source in scheduler.sources().cloned().collect::<Vec<_>>() {
            if self.unlistable == Some(&source.name) {
                scheduler.do_without(source.kind);
                continue;
            }
            let items: Vec<_> =
                self.objects.values().filter(|it| collection(it) == source.path).collect();
            let page = json!({"metadata": {"resourceVersion": "1"}, "items": items}).to_string();
            scheduler.sync(source.kind, Some(page.as_bytes())).unwrap();
        }
        scheduler
    }

    /// The answers of the scheduler that runs, which a new one then replaces, and of one that has only just listed.
    pub fn answers(&mut self, question: &Value) -> [Value; 2] {
        let (fresh, next) = (self.start_muster(""), self.start_muster(""));
        [std::mem::replace(&mut self.schedulers[0], next), fresh].map(|mut it| {
            serde_json::from_slice(&it.answer(self.now, question.to_string().as_bytes())).unwrap()
        })
    }

    /// With the time.
    pub fn scheduler(&mut self) -> (&mut Scheduler, i64) {
        (&mut self.schedulers[0], self.now)
    }

    /// Its watch has failed, and no list has come since.
    pub fn lose(&mut self, source: &str) {
        for scheduler in &mut self.schedulers {
            let kind = scheduler.sources().find(|it| it.name == source).unwrap().kind;
            scheduler.begin_sync(kind);
            scheduler.do_without(kind);
        }
    }

    pub fn assert_quiet_after_restart(&mut self) {
        self.run(5);
        let before = self.requests.len();
        self.restart();
        self.run(300);
        let paths: Vec<_> =
            self.requests[before..].iter().map(|it| (it.method, &it.path)).collect();
        assert_eq!(paths, [], "a restart made requests");
    }

    /// Creates or replaces them, with time to settle after each.
    pub fn add(&mut self, objects: impl IntoIterator<Item = Value>) {
        for mut object in objects {
            object["metadata"]["creationTimestamp"] = self.time(0).into();
            if object["kind"] == "Pod"
                && self.find("Pod", text(&object["metadata"]["name"])).is_some()
            {
                panic!("{} is there already", object["metadata"]["name"]);
            }
            self.put(object, "ADDED");
            self.run(2);
        }
    }

    pub fn change(&mut self, kind: &str, name: &str, patch: Value) {
        self.put(with(self.get(kind, name).clone(), patch), "MODIFIED");
        self.run(2);
    }

    pub fn succeed(&mut self, pod: &str) {
        self.change("Pod", pod, json!({"status": {"phase": "Succeeded"}}));
    }

    /// All whose names begin so, at once.
    pub fn remove(&mut self, kind: &str, start: &str) {
        let is_it =
            |(key, _): &(&(String, String), &Value)| key.0 == kind && key.1.starts_with(start);
        for object in
            self.objects.iter().filter(is_it).map(|(_, it)| it.clone()).collect::<Vec<_>>()
        {
            self.put(object, "DELETED");
        }
        self.run(2);
    }

    pub fn everything(&self) -> impl Iterator<Item = &Value> {
        self.objects.values()
    }

    pub fn all(&self, kind: &str) -> Vec<&Value> {
        self.objects.iter().filter(|(key, _)| key.0 == kind).map(|(_, it)| it).collect()
    }

    pub fn find(&self, kind: &str, name: &str) -> Option<&Value> {
        self.objects.get(&(kind.to_owned(), name.to_owned()))
    }

    pub fn get(&self, kind: &str, name: &str) -> &Value {
        self.find(kind, name).unwrap_or_else(|| panic!("there is no {kind} {name}"))
    }

    /// Of the bound pods whose names begin so, in the order of those.
    pub fn nodes_of(&self, start: &str) -> Vec<&str> {
        let pods = self
            .objects
            .iter()
            .filter(|((kind, name), _)| kind == "Pod" && name.starts_with(start));
        pods.filter_map(|(_, pod)| pod["spec"]["nodeName"].as_str()).collect()
    }

    pub fn bound(&self, start: &str) -> usize {
        self.nodes_of(start).len()
    }

    pub fn queue_of(&self, pod: &str) -> &str {
        text(&self.get("Pod", pod)["metadata"]["annotations"]["muster.sh/charged-to"])
    }

    /// Its reason and message.
    pub fn why(&self, pod: &str) -> String {
        let condition = &self.get("Pod", pod)["status"]["conditions"][0];
        format!("{}: {}", text(&condition["reason"]), text(&condition["message"]))
    }

    #[track_caller]
    pub fn assert_waits(&self, pod: &str, words: &[&str]) {
        let why = self.why(pod);
        assert!(self.get("Pod", pod)["spec"]["nodeName"].is_null(), "{pod} is bound");
        assert!(words.iter().all(|word| why.contains(word)), "{pod}: {why}");
    }

    /// The messages of the Events with this reason.
    pub fn told(&self, reason: &str) -> Vec<&str> {
        self.events
            .iter()
            .filter(|it| it["reason"] == reason)
            .map(|it| text(&it["message"]))
            .collect()
    }

    pub fn count(&self, purpose: &str) -> usize {
        self.requests.iter().filter(|request| request.purpose == purpose).count()
    }

    pub fn run(&mut self, seconds: i64) {
        self.run_until(seconds, |_| false);
    }

    pub fn run_until(&mut self, seconds: i64, is_done: impl Fn(&Self) -> bool) {
        let end = self.now + 1000 * seconds;
        for _ in 0..10_000 {
            let mut requests = Vec::new();
            for (sender, scheduler) in self.schedulers.iter_mut().enumerate() {
                scheduler.decide(self.now);
                requests
                    .extend(scheduler.requests(self.now, 32).into_iter().map(|it| (sender, it)));
            }
            let wakeups = self.schedulers.iter().filter_map(|it| it.next_wakeup(self.now));
            let next = wakeups.min().filter(|&next| next <= end);
            if is_done(self) && requests.is_empty() {
                return;
            } else if requests.is_empty() {
                let Some(next) = next else { return self.now = end.max(self.now) };
                self.now = next;
            }
            for (sender, (id, request)) in requests {
                self.now += self.latency;
                let (status, body) =
                    self.wrong_answers.pop().unwrap_or_else(|| self.answer(&request));
                self.schedulers[sender].settle(self.now, id, status, body.to_string().as_bytes());
                self.requests.push(request);
            }
        }
        panic!("it never goes quiet; last: {:?}", self.requests.last().map(|it| &it.path));
    }

    pub fn kind(&self, object: &Value) -> Option<Kind> {
        let path = collection(object);
        self.schedulers[0].sources().find(|source| source.path == path).map(|source| source.kind)
    }

    pub fn put(&mut self, mut object: Value, verb: &str) {
        self.made += 1;
        object["metadata"]["resourceVersion"] = self.made.to_string().into();
        let key = (text(&object["kind"]).to_owned(), text(&object["metadata"]["name"]).to_owned());
        if object["metadata"]["generation"].is_u64() {
            let before = self.objects.get(&key);
            let generation =
                before.and_then(|it| it["metadata"]["generation"].as_u64()).unwrap_or(0);
            let has_changed = before.is_none_or(|it| it["spec"] != object["spec"]);
            object["metadata"]["generation"] = (generation + u64::from(has_changed)).into();
        }
        if let Some(kind) = self.kind(&object).filter(|_| self.lagging != Some(&key.0)) {
            let line = json!({"type": verb, "object": object}).to_string();
            for scheduler in &mut self.schedulers {
                scheduler.ingest(kind, line.as_bytes()).unwrap();
            }
        }
        _ = if verb == "DELETED" {
            self.objects.remove(&key)
        } else {
            self.objects.insert(key, object)
        };
    }

    fn answer(&mut self, request: &Request) -> (u16, Value) {
        let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let path = request.path.split('?').next().unwrap();
        let (path, is_status) = path.strip_suffix("/status").map_or((path, false), |it| (it, true));
        let path = path.trim_end_matches("/binding").replace("/namespaces/team", "");
        let is_it = |it: &&Value| {
            let name = text(&it["metadata"]["name"]);
            path.ends_with(name) && format!("{}/{name}", collection(it)) == path
        };
        let absent = (404, json!({"reason": "NotFound", "message": "not found"}));
        let (verb, object) = match (
            request.purpose,
            request.method,
            self.objects.values().find(is_it).cloned(),
        ) {
            (purpose, ..) if self.forbidden.contains(&purpose) => {
                return (403, json!({"message": "forbidden"}));
            }
            ("read-metrics", ..) => {
                return self.served.get(&request.path).map_or(absent, |it| (200, it.clone()));
            }
            ("event", ..) => {
                self.events.push(body);
                return (201, json!({}));
            }
            ("eviction-record" | "record" | "provision", "POST" | "PATCH", _) => {
                let meta = json!({"namespace": "team", "creationTimestamp": self.time(0)});
                ("MODIFIED", with(body, json!({"metadata": meta})))
            }
            ("usage-record", ..) => ("MODIFIED", body),
            (_, _, None) => return absent,
            // Volcano's CRD has no such subresource.
            (.., Some(it)) if is_status && it["kind"] == "PodGroup" && path.contains("volcano") => {
                return absent;
            }
            ("find-owner" | "dry-run-bind" | "verify-bind", _, Some(object)) => {
                return (200, object);
            }
            (_, "DELETE", Some(object)) => ("DELETED", object),
            ("bind", _, Some(pod)) => {
                let meta = json!({"annotations": body["metadata"]["annotations"]});
                let spec = json!({"nodeName": body["target"]["name"]});
                let bound = json!([{"type": "PodScheduled", "status": "True", "lastTransitionTime": self.time(0)}]);
                (
                    "MODIFIED",
                    with(
                        pod,
                        json!({"metadata": meta, "spec": spec, "status": {"conditions": bound}}),
                    ),
                )
            }
            (.., Some(object)) if body.is_array() => match patched(&object, body) {
                None => return (422, json!({"message": STALE})),
                Some(_) if request.path.contains("dryRun") => return (200, object),
                Some(object) => ("MODIFIED", object),
            },
            (.., Some(object)) => ("MODIFIED", with(object, body)),
        };
        self.put(object.clone(), verb);
        (200, object)
    }
}
