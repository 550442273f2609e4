//! The parts of an object that admission changes, and the patches that change them.
//!
//! An outline has the object's own structure and little of its content. A patch is the difference between it and an
//! edited copy, behind tests of all that the decision rested on. So a controller that writes the status meanwhile
//! causes no conflict, and a patch that arrives late does nothing.

use itertools::Itertools;
use muster_engine::model::Name;
use serde_json::{Map, Value, json};

use super::booking::{Allowance, Booking, Grant, Link, PAUSED, PENDING, Phase};
use super::provisioning;
use crate::json::{get, graft, list, map, remove, slot};
use crate::names;
use crate::owners::{Blueprint, Keys, OwnerKind};
use crate::read::Meta;

/// Where a TrainJob takes changes to the templates of its runtime, and whose these are.
const OVERLAYS: &str = "runtimePatches";
const MANAGER: &str = "muster.sh/admission";
const WRITTEN: [&str; 3] = [names::ADMITTED, provisioning::CONSUMES, provisioning::CLASS];

/// Where an object takes each thing.
#[derive(Clone, PartialEq)]
pub enum Slots {
    /// With Muster's gates on it.
    Pod(Vec<Name>),
    /// The templates are by role. Without them, it takes overlays.
    Job { suspend: Keys, templates: Option<Vec<(Name, Keys)>> },
}

#[derive(PartialEq)]
pub struct Outline {
    /// JSON, which is a tenth of the size of a tree.
    text: String,
    slots: Slots,
}

/// What an object is to show next.
pub struct Change {
    pub booking: Booking,
    pub is_paused: bool,
    pub reason: Option<String>,
}

impl Slots {
    pub fn of_job(kind: &OwnerKind, blueprint: Option<&Blueprint>, object: &Value) -> Self {
        let templates = |it: &Blueprint| {
            it.parts.iter().map(|it| (it.role.name.clone(), it.at.clone())).collect()
        };
        let suspend = kind.suspend.as_ref().map(|path| path.keys(object)).unwrap_or_default();
        Self::Job { suspend, templates: blueprint.map(templates) }
    }

    /// An API server drops the overlay if its TrainJobs are too old to have one.
    pub fn are_linked(&self, object: &Value) -> bool {
        match self {
            Self::Pod(_) => false,
            Self::Job { templates: Some(templates), .. } => templates.iter().any(|(_, at)| {
                get(object, at)["metadata"]["annotations"][names::ADMITTED].is_string()
            }),
            Self::Job { templates: None, .. } => {
                let mut overlays = object["spec"][OVERLAYS].as_array().into_iter().flatten();
                overlays.any(|it| it["manager"] == MANAGER)
            }
        }
    }

    /// Each that an edit may touch.
    fn fields(&self) -> Vec<Vec<&str>> {
        fn below(template: &[Name]) -> Vec<Vec<&str>> {
            let placing = ["nodeSelector", "tolerations"].map(|key| vec!["spec", key]);
            let marks = WRITTEN.map(|key| vec!["metadata", "annotations", key]);
            let whole = |rest| template.iter().map(Name::as_str).chain(rest).collect();
            placing.into_iter().chain(marks).map(whole).collect()
        }
        match self {
            Self::Pod(_) => [below(&[]), vec![vec!["spec", "schedulingGates"]]].concat(),
            Self::Job { suspend, templates } => {
                let own = ["parallelism", "completions", OVERLAYS].map(|key| vec!["spec", key]);
                let templates = templates.iter().flatten().flat_map(|(_, at)| below(at));
                templates.chain(own).chain([suspend.iter().map(Name::as_str).collect()]).collect()
            }
        }
    }

    pub fn hold(&self, object: &mut Value, is_held: bool) {
        match self {
            Self::Job { suspend, .. } => *slot(object, suspend) = is_held.into(),
            Self::Pod(gates) if !is_held && !gates.is_empty() => {
                let is_ours = |gate: &Value| gates.iter().any(|it| gate["name"] == it.as_str());
                list(slot(object, &["spec", "schedulingGates"])).retain(|gate| !is_ours(gate));
            }
            Self::Pod(_) => {}
        }
    }

    /// The template of a role, if it still has that.
    fn template<'a>(&self, object: &'a mut Value, role: &Allowance) -> Option<&'a mut Value> {
        match self {
            Self::Pod(_) => Some(object),
            Self::Job { templates, .. } => {
                let (_, at) = templates.as_ref()?.iter().find(|(name, _)| *name == role.name)?;
                Some(slot(object, at))
            }
        }
    }

    fn give(&self, object: &mut Value, grant: &Grant, is_linked: bool, scales_completions: bool) {
        let fill = |template: &mut Value, role: usize| {
            place(template, &grant.roles[role]);
            let link = Link { grant: grant.id.clone(), role };
            let link = is_linked.then(|| (names::ADMITTED, link.text()));
            for (key, value) in link.into_iter().chain(provisioning::annotations(grant)) {
                *slot(template, &["metadata", "annotations", key]) = value.into();
            }
        };
        if let Self::Job { templates: None, .. } = self {
            let job = |(index, role): (usize, &Allowance)| {
                let mut template = json!({});
                fill(&mut template, index);
                json!({"name": role.name, "template": {"spec": {"template": template}}})
            };
            let jobs = grant.roles.iter().enumerate().map(job).collect_vec();
            let spec = json!({"template": {"spec": {"replicatedJobs": jobs}}});
            let overlays = list(slot(object, &["spec", OVERLAYS]));
            overlays.retain(|it| it["manager"] != MANAGER);
            overlays.push(json!({"manager": MANAGER, "trainingRuntimeSpec": spec}));
        }
        for (index, role) in grant.roles.iter().enumerate() {
            self.template(object, role).into_iter().for_each(|it| fill(it, index));
        }
        if let (Some(_), [role]) = (grant.parallelism, &grant.roles[..]) {
            resize(object, role.pods, scales_completions);
        }
    }

    pub fn take_back(&self, object: &mut Value, grant: &Grant, scales_completions: bool) {
        if let Some(Value::Array(overlays)) =
            object.get_mut("spec").and_then(|it| it.get_mut(OVERLAYS))
        {
            overlays.retain(|it| it["manager"] != MANAGER);
        }
        for role in &grant.roles {
            let Some(template) = self.template(object, role) else { continue };
            WRITTEN.iter().for_each(|key| remove(template, ["metadata", "annotations"], key));
            role.selector.keys().for_each(|key| remove(template, ["spec", "nodeSelector"], key));
            let own = template.get_mut("spec").and_then(|it| it.get_mut("tolerations"));
            if let Some(Value::Array(own)) = own {
                own.retain(|it| !role.tolerations.contains(it));
            }
        }
        // A size that its owner has set since then stands.
        if let (Some(asked), [role]) = (grant.parallelism, &grant.roles[..])
            && object["spec"]["parallelism"] == role.pods
        {
            resize(object, asked, scales_completions);
        }
    }
}

/// Gives a template its role's selector and tolerations.
pub fn place(template: &mut Value, Allowance { selector, tolerations, .. }: &Allowance) {
    for (key, value) in selector {
        *slot(template, &["spec", "nodeSelector", key]) = value.as_str().into();
    }
    for toleration in tolerations {
        let own = list(slot(template, &["spec", "tolerations"]));
        own.extend((!own.contains(toleration)).then(|| toleration.clone()));
    }
}

fn resize(job: &mut Value, pods: u32, scales_completions: bool) {
    let spec = slot(job, &["spec"]);
    if scales_completions && spec["completions"] == spec["parallelism"] {
        spec["completions"] = pods.into();
    }
    spec["parallelism"] = pods.into();
}

/// Sets every check back, and adds those that are `due`.
pub fn reset_checks(object: &mut Value, due: &[Name]) {
    let annotations = map(slot(object, &["metadata", "annotations"]));
    annotations.extend(due.iter().map(|name| (format!("{}{name}", names::CHECK), Value::Null)));
    for (_, value) in annotations.iter_mut().filter(|(key, _)| key.starts_with(names::CHECK)) {
        *value = PENDING.into();
    }
}

fn is_premise(annotation: &str) -> bool {
    annotation.starts_with(names::CHECK) || [names::BOOKING, names::WORKER].contains(&annotation)
}

impl Outline {
    pub fn new(meta: &Meta, object: &Value, slots: Slots) -> Self {
        let mut outline = json!({});
        for keys in slots.fields() {
            graft(&mut outline, object, keys.into_iter());
        }
        let mut own = json!({"uid": meta.uid, "generation": meta.generation});
        if !meta.labels.is_empty() {
            let label = meta.labels.get_key_value(names::ADMISSION);
            own["labels"] =
                label.map(|(key, it)| (key.as_str(), it.as_str())).into_iter().collect();
        }
        if meta.annotations.has_any() {
            let is_kept = |key: &str| is_premise(key) || key == names::REASON;
            let kept = meta.annotations.iter().filter(|(key, _)| is_kept(key));
            own["annotations"] = kept.map(|(key, it)| (key.as_str(), it.as_str())).collect();
        }
        outline["metadata"] = own;
        Self { text: outline.to_string(), slots }
    }

    fn tree(&self) -> Value {
        serde_json::from_str(&self.text).expect("it was written here")
    }

    pub fn parallelism(&self) -> Option<u32> {
        self.tree()["spec"]["parallelism"].as_u64()?.try_into().ok()
    }

    /// A TrainJob takes an overlay only in a write that leaves it suspended.
    pub fn takes_two_steps(&self) -> bool {
        matches!(self.slots, Slots::Job { templates: None, .. })
    }

    /// `was` is the booking that the object has. `job` tells whether its pods are made in this cluster, and
    /// whether it scales its completions.
    pub fn patch(&self, was: &Booking, change: &Change, job: Option<(bool, bool)>) -> Value {
        let before = self.tree();
        let (mut after, Change { booking, is_paused, reason }) = (before.clone(), change);
        match (&was.grant, &booking.grant, job) {
            (None, Some(grant), Some((is_here, scales))) => {
                self.slots.give(&mut after, grant, is_here, scales);
            }
            (Some(grant), None, Some((_, scales))) => {
                self.slots.take_back(&mut after, grant, scales)
            }
            // Nothing can be taken out of a pod again.
            (_, Some(grant), None) if booking.phase == Phase::Admitted => {
                self.slots.give(&mut after, grant, false, false);
            }
            _ => {}
        }
        self.slots.hold(&mut after, booking.phase != Phase::Admitted);
        if was.grant.is_some() != booking.grant.is_some() {
            reset_checks(&mut after, booking.grant.as_ref().map_or(&[], |it| &it.checks));
        }
        let label = if *is_paused { PAUSED } else { booking.phase.label() };
        *slot(&mut after, &["metadata", "labels", names::ADMISSION]) = label.into();
        let annotations = map(slot(&mut after, &["metadata", "annotations"]));
        annotations.insert(names::BOOKING.into(), json!(booking).to_string().into());
        annotations.remove(names::REASON);
        annotations.extend(reason.as_deref().map(|it| (names::REASON.into(), it.into())));
        self.difference(&before, &after)
    }

    /// The patch that only lifts a pod's gates.
    pub fn opening(&self) -> Value {
        self.letting_go(&[])
    }

    /// The patch that lets it start, and leaves nothing by which a Muster would hold it again.
    pub fn parting(&self) -> Value {
        self.letting_go(&[names::BOOKING, names::REASON])
    }

    fn letting_go(&self, annotations: &[&str]) -> Value {
        let before = self.tree();
        let mut after = before.clone();
        self.slots.hold(&mut after, false);
        remove(&mut after, ["metadata", "labels"], names::ADMISSION);
        annotations.iter().for_each(|key| remove(&mut after, ["metadata", "annotations"], key));
        self.difference(&before, &after)
    }

    /// The API server takes a test for null as one that the key is absent.
    fn difference(&self, before: &Value, after: &Value) -> Value {
        let meta = &before["metadata"];
        let mut premises = vec![vec!["metadata", "uid"]];
        premises.push(match self.slots {
            Slots::Pod(_) => vec!["spec", "schedulingGates"],
            Slots::Job { .. } => vec!["metadata", "generation"],
        });
        for (section, always) in [("labels", names::ADMISSION), ("annotations", names::BOOKING)] {
            let Some(keys) = meta[section].as_object().map(Map::keys) else {
                premises.push(vec!["metadata", section]);
                continue;
            };
            let keys = keys.map(String::as_str).filter(|key| is_premise(key));
            premises
                .extend(keys.chain([always]).unique().map(|key| vec!["metadata", section, key]));
        }
        let test = |keys: Vec<&str>| {
            let path = json_patch::jsonptr::PointerBuf::from_tokens(keys.iter().copied());
            json!({"op": "test", "path": path.as_str(), "value": get(before, &keys)})
        };
        let changes = json_patch::diff(before, after).0.into_iter().map(|it| json!(it));
        premises.into_iter().map(test).chain(changes).collect()
    }
}
