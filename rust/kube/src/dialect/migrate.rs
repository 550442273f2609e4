//! The Queues and settings that are equivalent to other systems' objects, and all that they leave unsaid.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use muster_engine::model::Name;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::kueue::{self, Part};
use super::{DIALECTS, Meaning, Note, System, keys};
use crate::grouping::{ForeignQueue, Level, Wishes};
use crate::names::{self, quoted};
use crate::owners::{OwnerKind, is_blank};
use crate::pool::Pool;
use crate::read::{BadInput, Loose, Meta};
use crate::settings::Flavor;

/// The longest name of a Queue, which a label must hold.
const LONGEST_NAME: usize = 63;
/// How the API groups of those systems end.
const API_GROUPS: [&str; 5] = ["run.ai", "kai.scheduler", "volcano.sh", "koordinator.sh", KUEUE];
const PROFILE: &str = "ClusterColocationProfile";
const KUEUE: &str = "kueue.x-k8s.io";
/// The ConfigMaps in which they keep their settings, by a key that each has.
const SETTINGS_KEYS: [&str; 4] = [
    "volcano-scheduler.conf",
    "koord-scheduler-config",
    "colocation-config",
    "controller_manager_config.yaml",
];
const SETTINGS: &str =
    "that scheduler's own settings and plugins have no equivalent; see Muster's settings";

#[derive(Serialize)]
struct Finding {
    kind: Name,
    namespace: Name,
    name: Name,
    field: String,
    message: String,
}

#[derive(Default)]
struct Migration {
    /// Each with the kind that it came from.
    queues: BTreeMap<Name, (&'static str, Value)>,
    /// By the queue's name.
    pools: BTreeMap<Name, Pool>,
    systems: BTreeSet<System>,
    levels: Option<Vec<Name>>,
    parts: Vec<(Name, Part)>,
    findings: Vec<Finding>,
}

/// The API version, kind and plural of all that a migration reads.
pub fn migrated_kinds() -> Vec<(String, String, String)> {
    let dialects = DIALECTS.iter().map(|it| (it.api_version, it.kind, it.plural));
    let owners = OwnerKind::table(Vec::new());
    // A ReplicaSet only repeats its Deployment.
    let owners = owners.iter().filter(|it| it.kind != "ReplicaSet");
    let owners = owners.map(|it| (&*it.api_version, &*it.kind, &*it.plural));
    let all = dialects.chain(owners).chain([
        ("kai.scheduler/v1", "Config", "configs"),
        ("kai.scheduler/v1", "SchedulingShard", "schedulingshards"),
        ("config.koordinator.sh/v1alpha1", PROFILE, "clustercolocationprofiles"),
        ("kueue.x-k8s.io/v1beta2", "AdmissionCheck", "admissionchecks"),
        ("kueue.x-k8s.io/v1beta1", "AdmissionCheck", "admissionchecks"),
        ("kueue.x-k8s.io/v1beta2", "Workload", "workloads"),
        ("kueue.x-k8s.io/v1beta1", "Workload", "workloads"),
        ("v1", "Pod", "pods"),
    ]);
    all.map(|(version, kind, plural)| (version.into(), kind.into(), plural.into())).collect()
}

/// From a JSON array of objects, to JSON.
pub fn migrate(objects: &[u8]) -> Result<String, BadInput> {
    let objects: Vec<Value> =
        serde_json::from_slice(objects).map_err(|cause| BadInput { what: "the objects", cause })?;
    let mut migration = Migration::default();
    for object in &objects {
        let text = |value: &Value| Name::from(value.as_str().unwrap_or_default());
        let (kind, meta) = (text(&object["kind"]), &object["metadata"]);
        let notes = migration.read(&text(&object["apiVersion"]), &kind, object);
        migration.findings.extend(notes.into_iter().unique().map(|Note { field, message }| {
            Finding {
                kind: kind.clone(),
                namespace: text(&meta["namespace"]),
                name: text(&meta["name"]),
                field,
                message,
            }
        }));
    }
    Ok(migration.finish().to_string())
}

/// What counts under `takeOver`, and is left to the operator once that ends.
fn by_hand(part: &Part) -> Option<Note> {
    let (field, task) = match part {
        Part::LocalQueue { cluster_queue, is_stopped } => {
            let stop = if *is_stopped { ", which nothing will stop" } else { "" };
            (
                "spec.clusterQueue",
                format!("give its jobs the label {}={cluster_queue}{stop}", names::QUEUE),
            )
        }
        Part::PriorityClass(value) => {
            ("value", format!("give its jobs' pods a PriorityClass of value {value}"))
        }
        Part::Flavor(flavor) if !flavor.tolerations().all(|it| is_settable(&it)) => {
            ("spec.tolerations", "give pods those that have no key, or tolerationSeconds".into())
        }
        Part::Flavor(_) | Part::ClusterQueue(_) | Part::Cohort(_) => return None,
    };
    Some(Note::new(field, format!("to do without takeOver, {task}")))
}

/// Whether the setting `flavors` takes a toleration.
fn is_settable(toleration: &Value) -> bool {
    !toleration["key"].is_null() && toleration["tolerationSeconds"].is_null()
}

impl Migration {
    fn read(&mut self, api_version: &str, kind: &str, object: &Value) -> Vec<Note> {
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        let Some(dialect) =
            DIALECTS.iter().find(|it| (it.api_version, it.kind) == (api_version, kind))
        else {
            let mut notes = Vec::new();
            self.read_keys(kind, String::new(), object, &mut notes);
            let is_foreign =
                API_GROUPS.iter().any(|end| group.ends_with(end)) || kind == "ElasticQuota";
            let is_work = ["batch.volcano.sh", "flow.volcano.sh"].contains(&group)
                || (group, kind) == (KUEUE, "Workload");
            if (group, kind) == (KUEUE, "AdmissionCheck") {
                let why = format!(
                    "a controller must answer this check on each job, under {}NAME. For Kueue's own, remove it from the queues and see the settings admission.provisioning and dispatch",
                    names::CHECK
                );
                notes.push(Note::new("spec", why));
            } else if (group, kind) == (KUEUE, "Workload") && object["spec"]["active"] == false {
                let why = format!(
                    "Muster would queue its job. To keep that stopped, give it the label {}=Paused",
                    names::ADMISSION
                );
                notes.push(Note::new("spec.active", why));
            } else if is_foreign && kind == PROFILE {
                self.systems.insert(System::Koordinator);
                notes.push(Note::new(
                    "spec",
                    "Muster applies it, so remove koord-manager's webhooks for pods; \
                     to do without takeOver, add it to the setting profiles",
                ));
            } else if is_foreign && !is_work {
                notes.push(Note::new(
                    "spec",
                    format!("Muster does not read {kind} in {api_version}"),
                ));
            }
            // Many controllers keep their settings under the key that Kueue does.
            let is_theirs = |key: &&str| {
                object["data"][key]
                    .as_str()
                    .is_some_and(|text| *key != SETTINGS_KEYS[3] || text.contains(KUEUE))
            };
            let settings = SETTINGS_KEYS.into_iter().filter(is_theirs);
            notes.extend(settings.map(|key| Note::new(format!("data.{key}"), SETTINGS)));
            return notes;
        };
        let object = match Loose::deserialize(object) {
            Ok(object) => object,
            Err(cause) => return vec![Note::new("metadata", format!("cannot be read: {cause}"))],
        };
        self.systems.extend(dialect.system);
        if dialect.is_pooled() && kind != "Reservation" {
            self.pools.entry(object.metadata.name.clone()).or_insert(Pool::of(&object.metadata));
        }
        let (meaning, mut notes) = dialect.translate(&object);
        match meaning {
            Meaning::Queue(queue) => {
                self.add_queue(dialect.api_version, &object.metadata.name, queue, &mut notes)
            }
            Meaning::Part(part) => {
                notes.extend(by_hand(&part));
                self.parts.push((object.metadata.name, part));
            }
            Meaning::Levels(levels) => {
                let levels = levels.into_iter().map(|Level { label, .. }| label).unique();
                // A node is a level in any case.
                let levels = levels.filter(|label| label != names::HOST).collect_vec();
                if *self.levels.get_or_insert(levels.clone()) != levels {
                    notes.push(Note::new("spec", "topology.levels is one list, and has those of the first topology; a gang may still name any node label"));
                }
            }
            Meaning::Reservation(_) => {
                notes.push(Note::new(
                    "spec",
                    "to do without takeOver, make a Reservation of Muster's for its owners' queue",
                ));
            }
            Meaning::Groups(_) | Meaning::Domain(_) | Meaning::Nothing => {}
        }
        notes
    }

    fn add_queue(
        &mut self,
        origin: &'static str,
        name: &Name,
        queue: ForeignQueue,
        notes: &mut Vec<Note>,
    ) {
        let obstacle = match self.queues.get(name) {
            _ if queue.flaw.is_some() => Some("part of it cannot be read".to_owned()),
            _ if name.is_empty() || name.len() > LONGEST_NAME => {
                Some(format!("a Queue's name has 1 to {LONGEST_NAME} characters"))
            }
            Some((first, spec)) if *spec != queue.spec => {
                Some(format!("another queue, of {first}, has that name"))
            }
            _ => None,
        };
        if let Some(obstacle) = obstacle {
            return notes
                .push(Note::new("metadata.name", format!("the queue is left out: {obstacle}")));
        }
        notes.extend(queue.namespaces.iter().map(|namespace| {
            let field = format!("its hold on namespace {}", quoted(namespace));
            Note::new(field, format!("give that namespace the label {}={name}", names::QUEUE))
        }));
        self.queues.insert(name.clone(), (origin, queue.spec));
    }

    /// Looks at every `metadata` and `schedulerName`, so that the templates of any kind are found.
    fn read_keys(&mut self, kind: &str, path: String, value: &Value, notes: &mut Vec<Note>) {
        let named = |system: &System| {
            system.answers_to(value["schedulerName"].as_str().unwrap_or_default())
        };
        self.systems.extend(System::ALL.into_iter().find(named));
        if let Some(meta) = value.get("metadata").and_then(|meta| Meta::deserialize(meta).ok()) {
            let mut wishes = Wishes::default();
            let flaw = keys::read_keys(&meta, kind, &mut wishes).err();
            let asks = wishes.asks_of_kueue.as_deref().cloned().unwrap_or_default();
            self.systems.extend(asks.foreign_queue.map(|(system, _)| system));
            let flaw = flaw.or(asks.flaw.map(|flaw| flaw.to_string()));
            let flaw =
                flaw.map(|flaw| Note::new("metadata", format!("its pods would not start: {flaw}")));
            let within = |note: Note| match path.strip_prefix('.') {
                Some(path) => Note { field: format!("{path}: {}", note.field), ..note },
                None => note,
            };
            notes.extend(wishes.notes.into_iter().chain(asks.notes).chain(flaw).map(within));
        }
        let below: Vec<(String, &Value)> = match value {
            Value::Object(fields) => {
                let fields = fields
                    .iter()
                    .filter(|(key, _)| !["metadata", "status"].contains(&key.as_str()));
                fields.map(|(key, it)| (format!("{path}.{key}"), it)).collect()
            }
            Value::Array(items) => {
                items.iter().zip(0..).map(|(it, index)| (format!("{path}[{index}]"), it)).collect()
            }
            _ => Vec::new(),
        };
        below.into_iter().for_each(|(path, value)| self.read_keys("Pod", path, value, notes));
    }

    /// Adds the queues that Kueue's objects come to, and returns the setting for their flavors.
    fn assemble(&mut self) -> BTreeMap<Name, Value> {
        let mut assembly = kueue::assemble(self.parts.iter().map(|(name, part)| (name, part)));
        for (name, (kind, own_name, queue)) in assembly.queues {
            // A cohort that has no object is in the pool of its members.
            let parent = queue.spec["parent"].as_str().zip(self.pools.get(&own_name).cloned());
            parent
                .into_iter()
                .for_each(|(name, pool)| _ = self.pools.entry(name.into()).or_insert(pool));
            let mut notes = Vec::new();
            self.add_queue(KUEUE, &name, queue, &mut notes);
            assembly.remarks.extend(notes.into_iter().map(|note| (kind, own_name.clone(), note)));
        }
        self.findings.extend(assembly.remarks.into_iter().map(|(kind, name, note)| {
            let Note { field, message } = note;
            Finding { kind: kind.into(), namespace: Name::default(), name, field, message }
        }));
        let setting = |flavor: Flavor| {
            let tolerations = flavor.tolerations().filter(is_settable).collect_vec();
            let fields = [
                ("nodeSelector", json!(flavor.node_selector)),
                ("tolerations", tolerations.into()),
                ("taints", flavor.taints.into()),
            ];
            fields.into_iter().filter(|(_, value)| !is_blank(value)).collect()
        };
        assembly.flavors.into_iter().map(|(name, flavor)| (name, setting(flavor))).collect()
    }

    fn finish(mut self) -> Value {
        let flavors = self.assemble();
        let parent = |name: &str| self.queues.get(name)?.1["parent"].as_str();
        let depth = |name: &str| {
            std::iter::successors(parent(name), |name| parent(name)).take(self.queues.len()).count()
        };
        let names = self.queues.keys().sorted_by_key(|name| depth(name.as_str())).collect_vec();
        for (name, parent) in names.iter().filter_map(|&name| Some((name, parent(name)?))) {
            let message = match parent {
                _ if !self.queues.contains_key(parent) => {
                    format!("{} is not among the queues read; until it exists, this one starts nothing", quoted(parent))
                }
                "default" => "pods that name no queue are in default, and start only while it has no children; rename it".into(),
                _ => continue,
            };
            let (kind, field) = ("Queue".into(), "spec.parent".into());
            self.findings.push(Finding {
                kind,
                namespace: Name::default(),
                name: name.clone(),
                field,
                message,
            });
        }
        let metadata =
            |name: &Name| self.pools.get(name).cloned().unwrap_or_default().metadata(name);
        let manifest = |name: &Name| json!({"apiVersion": names::API_VERSION, "kind": "Queue", "metadata": metadata(name), "spec": self.queues[name].1});
        let mut settings = json!({});
        if !self.systems.is_empty() {
            settings["takeOver"] = self.systems.iter().map(|system| system.key()).collect();
        }
        if let Some(levels) = self.levels.as_ref().filter(|levels| !levels.is_empty()) {
            settings["topology"] = json!({"levels": levels});
        }
        if !flavors.is_empty() {
            settings["flavors"] = json!(flavors);
        }
        json!({"queues": names.into_iter().map(manifest).collect_vec(), "settings": settings, "notes": self.findings})
    }
}
