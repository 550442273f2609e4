//! Showing the scheduler manifests as if they had been applied.

use std::collections::BTreeSet;

use itertools::Itertools;
use muster_engine::model::{Name, Time, closest};
use serde_json::{Value, json};

use super::subject::{GANG, Title};
use super::{Asker, Refusal};
use crate::admission::Door;
use crate::clock::format_second;
use crate::json::slot;
use crate::names::{self, quoted};
use crate::read::{Kind, Source, check_fields, check_quantities, complete};
use crate::report::suggest;
use crate::scheduler::Scheduler;

pub struct Applying<'a> {
    pub scheduler: &'a mut Scheduler,
    door: Door,
    now: Time,
    made: usize,
    /// How many of those come from templates.
    pub pods: usize,
    /// The jobs that have been given pods, or would wait for admission.
    pub new: BTreeSet<Title>,
    pub notes: Vec<String>,
}

pub fn text<'v>(object: &'v Value, pointer: &str) -> &'v str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

pub fn title_of(object: &Value) -> Title {
    let [namespace, kind, name] =
        ["/metadata/namespace", "/kind", "/metadata/name"].map(|it| text(object, it).into());
    Title { namespace, kind, name }
}

/// As Kubernetes guesses it.
fn plural(kind: &str) -> String {
    let word = kind.to_lowercase();
    match word.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None => format!("{word}{}", if word.ends_with('s') { "es" } else { "s" }),
    }
}

impl Scheduler {
    /// Returns the jobs that are new, and what its user should know.
    pub(super) fn apply(
        &mut self,
        objects: Vec<Value>,
        asker: &Asker,
    ) -> Result<(BTreeSet<Title>, Vec<String>), Refusal> {
        let door = Door::new(&self.settings_text).expect("they are in force");
        let door = door.in_pool(self.grouping.pool.name().map_or("", Name::as_str));
        let mut applying = Applying {
            scheduler: self,
            door,
            now: asker.now,
            made: 0,
            pods: 0,
            new: BTreeSet::new(),
            notes: Vec::new(),
        };
        for (index, object) in objects.into_iter().enumerate() {
            let namespace = text(&object, "/metadata/namespace");
            let outcome = match namespace.is_empty() || asker.sees(namespace) {
                true => applying.apply(object),
                false => Err(format!(
                    "metadata.namespace: you may not see namespace {}",
                    quoted(namespace)
                )),
            };
            outcome.map_err(|message| Refusal {
                document: Some(index),
                ..Refusal::bad_input(message)
            })?;
        }
        Ok((applying.new, applying.notes.into_iter().unique().collect()))
    }
}

impl Applying<'_> {
    /// An object with no UID is new.
    pub fn apply(&mut self, mut object: Value) -> Result<(), String> {
        if !object["metadata"].is_object() {
            return Err("metadata: it must be a map, with a name".into());
        }
        let Some(kind) = self.kind_of(&object)? else {
            self.notes.push(format!(
                "A {} plays no part in scheduling, and is left out.",
                text(&object, "/kind")
            ));
            return Ok(());
        };
        let is_new = text(&object, "/metadata/uid").is_empty();
        if is_new {
            self.made += 1;
            object["metadata"]["uid"] = format!("what-if-{}", self.made).into();
            object["metadata"]["creationTimestamp"] = format_second(self.now).into();
            object["status"] =
                if object["status"].is_null() { json!({}) } else { object["status"].take() };
        }
        if is_new && kind == Kind::Pod {
            self.leave_out_claims(&mut object);
        }
        // An API server has given a pod its class in a dry run, and all else with it.
        if is_new && kind == Kind::Pod && text(&object, "/status/qosClass").is_empty() {
            self.default_pod(&mut object)?;
        }
        check_fields(kind, &object)?;
        let patch =
            self.door.review(object.to_string().as_bytes(), is_new).map_err(|it| it.to_string())?.0;
        let patch = patch.and_then(|it| serde_json::from_str::<json_patch::Patch>(&it).ok());
        patch
            .iter()
            .try_for_each(|it| json_patch::patch(&mut object, it))
            .map_err(|it| it.to_string())?;

        let uid = Name::from(text(&object, "/metadata/uid"));
        let is_suspended = |it: &Scheduler| it.grouping.job(&uid).map(|job| job.facts.is_suspended);
        let was_suspended = is_suspended(self.scheduler);
        self.scheduler.take_log();
        let line = json!({"type": "MODIFIED", "object": object}).to_string();
        self.scheduler.ingest(kind, line.as_bytes()).map_err(|it| it.to_string())?;
        let complaints = self.scheduler.take_log().into_iter().flat_map(|line| line.fields);
        if let Some((_, cause)) = complaints.into_iter().find(|(key, _)| *key == "cause") {
            return Err(cause);
        }
        match kind {
            Kind::Pod if is_new => self.note_pod(&object),
            _ if [was_suspended, is_suspended(self.scheduler)] == [Some(false), Some(true)] => {
                self.stop_job(&object)
            }
            Kind::Job | Kind::Owner(_) => self.make_pods(kind, &object)?,
            _ => {}
        }
        Ok(())
    }

    /// `None` for one that Muster does not read.
    fn kind_of(&self, object: &Value) -> Result<Option<Kind>, String> {
        let (version, kind) = (text(object, "/apiVersion"), text(object, "/kind"));
        let mut owners = self.scheduler.grouping.kinds.iter().map(|it| &it.kind);
        let meant = owners.find(|it| it.eq_ignore_ascii_case(kind)).filter(|it| *it != kind);
        if meant.is_some() || !kind.starts_with(|it: char| it.is_ascii_uppercase()) {
            return Err(format!(
                "kind: there is no {}, and case counts{}",
                quoted(kind),
                suggest(&meant.cloned())
            ));
        }
        let owner = self.scheduler.grouping.kinds.iter().find(|it| it.kind == kind);
        let plural = owner.map_or_else(|| plural(kind), |it| it.plural.to_string());
        let parts = |source: &'_ Source| {
            let path = source.path.trim_start_matches("/apis/").trim_start_matches("/api/");
            let (version, plural) = path.rsplit_once('/').unwrap_or_default();
            (Name::from(version), Name::from(plural), source.kind)
        };
        let known = self.scheduler.sources().map(parts).collect_vec();
        let group = |version: &str| Name::from(version.split_once('/').unwrap_or_default().0);
        if let Some((.., kind)) = known.iter().find(|it| it.0 == version && it.1 == plural) {
            return Ok(Some(*kind));
        }
        let namesakes = known.iter().filter(|it| it.1 == plural).map(|it| &it.0).collect_vec();
        let alike =
            namesakes.iter().find(|it| group(it) == group(version) || !version.contains('.'));
        if let Some(read) =
            alike.map(|&it| it.clone()).or_else(|| closest(version, namesakes.into_iter()))
        {
            return Err(format!(
                "apiVersion: Muster reads a {kind} as {read}, and not as {}",
                quoted(version)
            ));
        }
        let of_group = known.iter().filter(|it| group(&it.0) == group(version)).map(|it| &it.1);
        match closest(&plural, of_group)
            .filter(|near| strsim::damerau_levenshtein(near, &plural) <= 2)
        {
            Some(near) => Err(format!(
                "kind: there is no {} in {version}{}",
                quoted(kind),
                suggest(&Some(near))
            )),
            None => Ok(None),
        }
    }

    /// What the API server and the webhook would add.
    fn default_pod(&self, pod: &mut Value) -> Result<(), String> {
        if !pod["spec"]["containers"].get(0).is_some_and(Value::is_object) {
            return Err("spec.containers: a pod needs at least one".into());
        }
        let Scheduler { engine, grouping, .. } = &*self.scheduler;
        check_quantities(&pod["spec"])?;
        complete(&mut pod["spec"], true);
        let stated = Some(text(pod, "/spec/priorityClassName")).filter(|it| !it.is_empty());
        if let Some(name) = stated.or(grouping.default_priority_class.as_deref()) {
            let class = engine.priority_class(name);
            let class = class.ok_or_else(|| {
                format!("spec.priorityClassName: PriorityClass {} not found", quoted(name))
            })?;
            pod["spec"]["priority"] = class.value.into();
            if class.never_preempts {
                pod["spec"]["preemptionPolicy"] = "Never".into();
            }
        }
        let path = format!("metadata.annotations['{}']", names::GPU_DEVICES);
        let card =
            json!({"name": names::VISIBLE_DEVICES, "valueFrom": {"fieldRef": {"fieldPath": path}}});
        let containers = pod["spec"]["containers"].as_array_mut().into_iter().flatten();
        containers.for_each(|it| *slot(it, &["env"]) = json!([card]));
        Ok(())
    }

    /// Those that would be made from templates. The pod would otherwise wait for them.
    fn leave_out_claims(&mut self, pod: &mut Value) {
        let name = title_of(pod).reference();
        for (list, source) in
            [("resourceClaims", "resourceClaimTemplateName"), ("volumes", "ephemeral")]
        {
            let items = pod.get_mut("spec").and_then(|spec| spec.get_mut(list)?.as_array_mut());
            if items.is_some_and(|it| it.extract_if(.., |it| !it[source].is_null()).count() > 0) {
                self.notes.push(format!("The claims of {name} do not exist yet, so their devices or volumes are not counted."));
            }
        }
    }

    fn note_pod(&mut self, pod: &Value) {
        let (uid, Scheduler { engine, .. }) = (text(pod, "/metadata/uid"), &*self.scheduler);
        let own = title_of(pod);
        let Some((name, id)) = engine.pod(uid).map(|it| it.0).zip(engine.workload_of(uid)) else {
            let owner = pod.pointer("/metadata/ownerReferences/0");
            let title = owner.map_or(own.reference(), |it| {
                format!("{}/{}", text(it, "/kind"), text(it, "/name"))
            });
            return self.notes.push(format!(
                "{title} is not this Muster's to start. Give its pods schedulerName {}, or give it the label {}.",
                self.scheduler.grouping.pool.scheduler(),
                names::QUEUE
            ));
        };
        let gang = engine.gang_name(id).map(|it| &it.name);
        let title = self.scheduler.pod_title(name, gang);

        self.new.extend(
            gang.map(|it| Title::new(&own.namespace, &GANG, it)).into_iter().chain([title]),
        );
    }
}
