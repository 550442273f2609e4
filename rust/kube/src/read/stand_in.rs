//! Stand-ins: pods that only the engine knows, which wait and keep room for a job that has none of its own.

use itertools::Itertools;
use muster_engine::model::{
    Affiliation, Demand, MemberFacts, Name, PodFacts, PodRef, Portion, Rank, Resource, Role, Site,
    Terms, Time,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use smol_str::format_smolstr;

use super::pod::{Binder, Pod};
use crate::dialect::{System, is_share_resource};
use crate::grouping::{Applicant, Own, plain};
use crate::names;

/// How the UID of a stand-in begins. The rest is its job's, a slash and a number.
const PREFIX: &str = "stand-in/";

/// For one job.
pub const MOST_STAND_INS: u64 = 20_000;
/// For one job, with its template written out for each.
const MOST_MEBIBYTES: u64 = 128;
/// The fields that bear on where a pod fits.
const SPEC: [&str; 14] = [
    "schedulerName",
    "runtimeClassName",
    "priority",
    "priorityClassName",
    "preemptionPolicy",
    "activeDeadlineSeconds",
    "terminationGracePeriodSeconds",
    "resources",
    "overhead",
    "nodeSelector",
    "affinity",
    "tolerations",
    "topologySpreadConstraints",
    "hostNetwork",
];
/// With the image, since no template is valid without.
const CONTAINER: [&str; 5] = ["name", "image", "resources", "restartPolicy", "ports"];

pub fn stand_in_uid(job: &Name, number: usize) -> Name {
    format_smolstr!("{PREFIX}{job}/{number}")
}

/// The job and the number, if it is a stand-in's.
pub fn standing_in(uid: &str) -> Option<(Name, usize)> {
    let (job, number) = uid.strip_prefix(PREFIX)?.rsplit_once('/')?;
    Some((job.into(), number.parse().ok()?))
}

pub fn is_stand_in(uid: &str) -> bool {
    uid.starts_with(PREFIX)
}

/// For a job with so many pods of each role, and the length of that role's template. A job is one small object
/// however many pods it stands for.
pub fn check_stand_ins(roles: impl Iterator<Item = (u32, usize)>) -> Result<(), String> {
    let add = |(pods, bytes), (more, each): (u32, usize)| {
        (pods + u64::from(more), bytes + u64::from(more) * each as u64)
    };
    match roles.fold((0, 0), add) {
        (pods, _) if pods > MOST_STAND_INS => Err(format!(
            "it has {pods} pods at once, and at most {MOST_STAND_INS} are admitted together. Divide it"
        )),
        (pods, bytes) if bytes > MOST_MEBIBYTES << 20 => Err(format!(
            "the labels, resources and rules of its {pods} pods come to more than {MOST_MEBIBYTES} MiB. Divide it, or shorten its template"
        )),
        _ => Ok(()),
    }
}

pub fn only(object: &Value, keys: &[&str]) -> Map<String, Value> {
    let kept =
        |&key: &&str| Some((key.to_owned(), object.get(key).filter(|it| !it.is_null())?.clone()));
    keys.iter().filter_map(kept).collect()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// A pod's spec without its commands, its environment and all else that does not bear on where it fits.
pub fn trimmed(full: &Value) -> Map<String, Value> {
    let mut spec = only(full, &SPEC);
    for field in ["containers", "initContainers"] {
        let trim = |container: &Value| {
            let mut kept = only(container, &CONTAINER);
            let is_card =
                |it: &&Value| it["name"] == names::VISIBLE_DEVICES && it["value"].is_null();
            kept.insert("env".into(), items(&container["env"]).filter(is_card).cloned().collect());
            kept
        };
        spec.insert(field.into(), items(&full[field]).map(trim).collect());
    }
    let claims = items(&full["volumes"]).filter(|it| it["persistentVolumeClaim"].is_object());
    spec.insert("volumes".into(), claims.cloned().collect());
    spec
}

/// What the API server's plugin ExtendedResourceToleration gives the pods of a template.
pub fn device_tolerations(spec: &Value) -> Vec<Value> {
    let containers = items(&spec["containers"]).chain(items(&spec["initContainers"]));
    let lists = containers.flat_map(|it| ["limits", "requests"].map(|list| &it["resources"][list]));
    let asked = lists.filter_map(Value::as_object).flat_map(Map::keys).unique();
    let is_new = |key: &&String| items(&spec["tolerations"]).all(|own| own["key"] != **key);
    let devices = asked.filter(|name| names::resource(name).is_device()).filter(is_new);
    devices.map(|key| json!({"key": key, "operator": "Exists", "effect": "NoSchedule"})).collect()
}

/// Does to a template what the API server would do to its pods. With `is_ours`, also what the webhook would.
pub fn complete(spec: &mut Value, is_ours: bool) {
    let is_on_host = spec["hostNetwork"] == true;
    for field in ["containers", "initContainers"] {
        let containers = spec.get_mut(field).and_then(Value::as_array_mut).into_iter().flatten();
        for container in containers.filter(|it| it.is_object()) {
            let mut requests = Map::new();
            for list in ["limits", "requests"] {
                requests
                    .extend(container["resources"][list].as_object().cloned().unwrap_or_default());
            }
            requests.retain(|name, _| !(is_ours && is_share_resource(name)));
            // A custom resource keeps a bare number as it is written.
            for amount in requests.values_mut().filter(|it| it.is_number()) {
                *amount = amount.to_string().into();
            }
            container["resources"] = json!({"requests": requests});
            let ports = container.get_mut("ports").and_then(Value::as_array_mut);
            for port in ports.into_iter().flatten().filter(|it| is_on_host && it.is_object()) {
                port["hostPort"] = port["containerPort"].clone();
            }
        }
    }
}

#[derive(Clone)]
pub struct StandIn(pub PodFacts);

impl StandIn {
    fn read(mut pod: Pod, namespace: &Name, binder: Binder) -> (Self, Own) {
        (pod.metadata.namespace, pod.metadata.deletion_timestamp) = (namespace.clone(), None);
        (pod.spec.node_name, pod.spec.scheduling_gates, pod.status) = Default::default();
        let mut demand = pod.demand();
        let (member, Applicant { own, .. }) = pod.member(&mut demand, binder);
        let member = MemberFacts { owner: None, ..member };
        (Self(pod.facts(demand, Role::Member(Box::new(member)))), own)
    }

    /// From a copy of a real pod, on which no other object has a say.
    pub fn of_pod(manifest: &Value, namespace: &Name) -> Option<Self> {
        let pod = Pod::deserialize(manifest).ok()?;
        let (mut model, mut own) = Self::read(pod, namespace, Binder::Muster(None));
        own.wishes.own.group = Some(Name::default());
        model.member().affiliation = plain(own, None, None);
        Some(model)
    }

    /// With what it says itself, from which its terms are yet to be worked out. `addressee` is given if Muster will
    /// bind its pods. `is_notional` says that its nodes may not exist, so that one must stand for many.
    pub fn of_template(
        mut template: Value,
        namespace: &Name,
        addressee: Option<Option<System>>,
        (site, is_notional): (Site, bool),
    ) -> Result<(Self, Own), serde_json::Error> {
        let spec = &mut template["spec"];
        complete(spec, addressee.is_some());
        spec["tolerations"] =
            items(&spec["tolerations"]).cloned().chain(device_tolerations(spec)).collect();
        // The pods that it wants to be near may be its own, by labels that their controller has yet to add.
        let kept = ["nodeAffinity", "podAntiAffinity"];
        spec["affinity"] = only(&spec["affinity"], &kept[..2 - usize::from(is_notional)]).into();
        if is_notional {
            spec["topologySpreadConstraints"] = json!([]);
        }
        if site == Site::Elsewhere {
            spec["volumes"] = json!([]);
        }
        let binder = addressee.map_or(Binder::Other, Binder::MusterLater);
        let (mut model, own) = Self::read(Pod::deserialize(template)?, namespace, binder);
        model.member().rules.site = Some(site);
        let Demand { ports, share, requests, .. } = &mut model.0.demand;
        ports.retain(|_| !is_notional);
        // No card can be opened in another cluster.
        if let Some(share) = share.take_if(|_| site == Site::Elsewhere) {
            if let Portion::Fraction(fraction) = share.portion {
                requests.set(&Resource::Gpu, fraction.times(share.cards));
            }
            model.member().rules.is_share = false;
        }
        Ok((model, own))
    }

    pub fn terms(&self) -> &Terms {
        let Role::Member(member) = &self.0.role else { unreachable!("it was read as one") };
        &member.affiliation.terms
    }

    pub fn member(&mut self) -> &mut MemberFacts {
        let Role::Member(member) = &mut self.0.role else { unreachable!("it was read as one") };
        member
    }

    /// `job` lends it its namespace, and the beginning of its name and UID.
    pub fn copy(
        &self,
        (job, number): (&PodRef, usize),
        created: Time,
        gang: &Name,
        subgroup: Option<&Name>,
        index: u32,
    ) -> Self {
        let pod = PodRef {
            uid: stand_in_uid(&job.uid, number),
            name: format_smolstr!("{}-{number}", job.name),
            ..job.clone()
        };
        let mut copy = Self(PodFacts { pod, created, ..self.0.clone() });
        let Affiliation { gang: own, terms, rank, .. } = &mut copy.member().affiliation;
        (*own, terms.subgroup, *rank) =
            (Some(gang.clone()), subgroup.cloned(), Some(Rank { job: 0, index }));
        copy
    }
}
