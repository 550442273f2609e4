//! Koordinator's Reservation: the room of one pod, for the pods that it names.

use muster_engine::model::{
    Name, NodeTerm, Operator, Owner, PodPattern, ReservationSpec, Resource, Span, Terms, Users,
};
use serde_json::{Value, json};

use super::{Fields, Meaning, check_resources};
use crate::clock::parse_time;
use crate::grouping::Own;
use crate::read::{Meta, Selector, StandIn, trimmed};

const DEFAULT_TTL: Span = Span::seconds(24 * 3600);

/// The name by which the engine knows one. No Reservation of Muster's can have it.
pub fn reservation_name(name: &Name) -> Name {
    smol_str::format_smolstr!("koordinator/{name}")
}

pub fn read(meta: &Meta, fields: &mut Fields) -> Meaning {
    // Koordinator, too, leaves it to be deleted.
    if ["Succeeded", "Failed"].iter().any(|phase| fields.status["phase"] == *phase) {
        fields.skip_all();
        return Meaning::Nothing;
    }
    let mut spec = ReservationSpec {
        uid: meta.uid.clone(),
        users: Users::Pods(fields.each("owners", pattern)),
        count: Some(1),
        created: meta.created(),
        start: meta.created(),
        is_meek: true,
        is_for_once: fields.take("allocateOnce").unwrap_or(true),
        ..ReservationSpec::default()
    };
    read_template(fields, &mut spec);
    let ttl = fields.take::<Name>("ttl").map_or(Some(DEFAULT_TTL), |text| {
        let length = text.parse::<jiff::SignedDuration>().ok();
        let span = length.and_then(|it| it.as_millis().try_into().ok()).map(Span);
        span.or_else(|| {
            fields.refuse("ttl", "is not a duration such as 1h30m");
            None
        })
    });
    let expiry = fields.take::<Name>("expires").and_then(|text| parse_time(&text));
    spec.end = expiry.or(ttl.filter(|&ttl| ttl > Span(0)).map(|ttl| spec.start + ttl));
    if fields.take("unschedulable").unwrap_or(false) {
        spec.users = Users::Pods(Vec::new());
    }
    let why = "an owner takes what else it needs from the node's free room, as with Aligned";
    fields.ignore("allocatePolicy", &["Aligned".into()], why);
    fields.ignore("preAllocation", &[false.into()], "it waits for room that is free");
    Meaning::Reservation(Box::new(spec))
}

fn read_template(fields: &mut Fields, spec: &mut ReservationSpec) {
    let template: Value = fields.require("template");
    let node = template["spec"]["nodeName"].as_str().filter(|it| !it.is_empty()).map(Name::from);
    let template = json!({"metadata": {}, "spec": trimmed(&template["spec"])});
    let mut model = match StandIn::of_template(template, &Name::default(), None, Default::default())
    {
        Ok((_, Own { terms: Terms { flaw: Some(flaw), .. }, .. })) => {
            return fields.refuse("template", &format!("cannot be used: {flaw}"));
        }
        Ok((model, _)) => model,
        Err(cause) => return fields.refuse("template", &format!("cannot be read: {cause}")),
    };
    spec.rules = std::mem::take(&mut model.member().rules);
    spec.rules.site = None;
    if let Some(node) = node {
        let terms = spec.rules.affinity.get_or_insert_with(|| vec![NodeTerm::default()]);
        terms.iter_mut().for_each(|term| term.name.push(Operator::In(vec![node.clone()])));
    }
    let slot = model.0.demand.requests;
    if check_resources(&slot).is_err() {
        fields.refuse("template", "asks for a share of a card, and only whole GPUs can be reserved; ask for nvidia.com/gpu");
    } else if slot.iter().all(|(resource, _)| resource == Resource::Pods) {
        fields.refuse("template", "asks for no resources");
    }
    spec.slot = Some(slot);
}

fn pattern(fields: &mut Fields) -> PodPattern {
    let ignored =
        ["apiVersion", "controller", "blockOwnerDeletion"].map(|key| format!("controller.{key}"));
    let others = ["apiVersion", "kind", "resourceVersion"].map(|key| format!("object.{key}"));
    ignored.iter().chain(&others).for_each(|path| fields.skip(path));
    let selector: Selector = fields.take("labelSelector").unwrap_or_default();
    let labels = selector.requirements().unwrap_or_else(|problem| {
        fields.refuse("labelSelector", &problem);
        Vec::new()
    });
    let mut text = |path: &str| fields.take::<Name>(path).unwrap_or_default();
    let [kind, name, uid] = ["kind", "name", "uid"].map(|key| text(&format!("controller.{key}")));
    PodPattern {
        namespaces: [text("object.namespace"), text("controller.namespace")],
        name: text("object.name"),
        uid: text("object.uid"),
        labels,
        owner: Some(Owner { kind, name, uid, ..Owner::default() })
            .filter(|it| *it != Owner::default()),
    }
}
