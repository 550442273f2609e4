//! The pods that a job's controller would make.

use itertools::Itertools;
use muster_engine::model::Operator;
use serde_json::{Value, json};

use super::applying::{Applying, text, title_of};
use crate::grouping::State;
use crate::owners::{Blueprint, OwnerKind, Part, Progress};
use crate::read::{Kind, MOST_STAND_INS};

const INDEX: &str = "batch.kubernetes.io/job-completion-index";

fn made_by(owner: &Value, [api_version, kind, name]: [&str; 3], mut object: Value) -> Value {
    let meta = &owner["metadata"];
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": meta["name"], "uid": meta["uid"], "controller": true});
    (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
    let own = &mut object["metadata"];
    (own["name"], own["namespace"], own["ownerReferences"]) =
        (name.into(), meta["namespace"].clone(), json!([reference]));
    object
}

/// With the labels by which its role, its replica and its rank are told.
fn pod(job: &Value, kind: &OwnerKind, Part { role, template, .. }: &Part, number: u32) -> Value {
    let name = [text(job, "/metadata/name"), &role.name, &number.to_string()]
        .into_iter()
        .filter(|it| !it.is_empty())
        .join("-");
    let mut pod =
        made_by(job, ["v1", "Pod", &name], template.parse().expect("it was written here"));
    let labels = &mut pod["metadata"]["labels"];
    kind.role_labels
        .iter()
        .take(1)
        .for_each(|key| labels[key.as_str()] = role.name.as_str().into());
    for each in role.selector.iter().flatten() {
        if let Operator::In(values) = &each.operator {
            labels[each.key.as_str()] = json!(values.first());
        }
    }
    let size = if role.replicas.labels.is_empty() { u32::MAX } else { role.replicas.pods.max(1) };
    role.replicas
        .labels
        .iter()
        .for_each(|key| labels[key.as_str()] = (number / size).to_string().into());
    labels[INDEX] = (number % size).to_string().into();
    pod
}

impl Applying<'_> {
    /// For one that its user suspends.
    pub fn stop_job(&mut self, job: &Value) {
        let (title, uid) = (title_of(job), text(job, "/metadata/uid").into());
        let own = self.scheduler.grouping.pods_below(&uid).into_iter().map(|(uid, _)| uid);
        let pods = own.chain(self.scheduler.desk.guests_of(&uid)).cloned().collect_vec();
        pods.iter().for_each(|pod| self.delete_pod(&title.namespace, pod));
        self.scheduler.desk.forget(&uid);
        self.notes.push(format!("{} would be suspended, and its pods deleted.", title.reference()));
    }

    fn delete_pod(&mut self, namespace: &str, uid: &str) {
        let line = json!({"type": "DELETED", "object": {"metadata": {"namespace": namespace, "uid": uid}}});
        self.scheduler.ingest(Kind::Pod, line.to_string().as_bytes()).expect("it is an event");
    }

    /// For an owner that has just been applied. One that exists gains or loses pods only if it has one role.
    pub fn make_pods(&mut self, kind: Kind, job: &Value) -> Result<(), String> {
        let (title, uid) = (title_of(job), text(job, "/metadata/uid").into());
        let (row, grouping) = (kind.row(), &self.scheduler.grouping);
        let (kind, name) = (&grouping.kinds[row], title.reference());
        let (blueprint, progress) =
            (Blueprint::read(&grouping.kinds, row, job), Progress::read(kind, row, job));
        let parts = blueprint.as_ref().map_or(&[][..], |it| &it.parts);
        if parts.iter().any(|it| it.has_claims) {
            self.notes.push(format!(
                "The resource claims of {name} do not exist yet, so its devices are not counted."
            ));
        }
        if self.scheduler.desk.knows(&uid) {
            self.new.extend(uid.starts_with("what-if").then_some(title));
            return Ok(());
        } else if progress.has_ended || grouping.job(&uid).is_some_and(|it| it.facts.is_suspended) {
            self.notes.push(format!("{name} is suspended or has ended, and makes no pods."));
            return Ok(());
        }
        let is_live = |(_, state): &(_, State)| {
            !matches!(state, State::Leaving | State::Succeeded | State::Failed)
        };
        let present = grouping.pods_below(&uid).into_iter().filter(is_live);
        // A controller removes the pods that wait first.
        let present = present
            .sorted_by_key(|(_, state)| *state != State::Bound)
            .map(|(uid, _)| uid.clone())
            .collect_vec();

        let product =
            kind.makes.as_ref().and_then(|it| Some((&it.kind, it.spec.as_ref()?.find(job)?)));
        if let Some((made, spec)) = product.filter(|_| present.is_empty()) {
            let version = text(job, "/apiVersion");
            return self.apply(made_by(job, [version, made, &title.name], json!({"spec": spec})));
        }
        let flaw = blueprint.as_ref().and_then(|it| it.flaw.as_deref());
        if let Some(flaw) = flaw.filter(|_| kind.roles.iter().all(|it| it.template.is_some())) {
            return Err(flaw.to_owned());
        } else if parts.is_empty() || (parts.len() > 1 && !present.is_empty()) {
            self.notes.push(format!("Only its controller knows which pods {name} would make or remove, so none are counted. Give those pods themselves."));
            return Ok(());
        }

        let size = |part: &Part| {
            part.role.most.unwrap_or(part.role.minimum).min(progress.remaining.unwrap_or(u32::MAX))
        };
        let numbers = |part| present.len() as u32..size(part);
        self.pods = parts.iter().map(|it| numbers(it).len()).fold(self.pods, usize::saturating_add);
        if self.pods as u64 > MOST_STAND_INS {
            return Err(format!(
                "it brings the new pods to more than {MOST_STAND_INS}, which is the most that can be tried at once"
            ));
        }
        let surplus = present.iter().skip(size(&parts[0]) as usize);
        surplus.for_each(|uid| self.delete_pod(&title.namespace, uid));
        if !present.is_empty() {
            self.notes.push(format!("{name} keeps the pods that it has as they are; a change of its template is not followed."));
        }
        for part in parts {
            for number in numbers(part) {
                let pod = pod(job, &self.scheduler.grouping.kinds[row], part, number);
                self.apply(pod).map_err(|cause| format!("in its pod template, {cause}"))?;
            }
        }
        Ok(())
    }
}
