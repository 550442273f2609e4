//! Kinds that a table describes, and no struct, such as other schedulers' objects.

use itertools::Itertools;
use muster_engine::model::{Name, PodRef};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::meta::{Key, Meta};
use super::{Audience, Kind, Object};
use crate::dialect::{DIALECTS, Meaning, Note, StatusForm, reservation_name};
use crate::grouping::Description;
use crate::report::{ForeignObject, Regarding, Shown};

#[derive(Deserialize)]
#[serde(from = "Sections")]
pub struct Loose {
    pub metadata: Meta,
    /// Its spec, its status, its value, and those of its annotations that are read.
    pub fields: Value,
}

#[derive(Deserialize)]
struct Sections {
    #[serde(default)]
    metadata: Meta,
    #[serde(default)]
    spec: Value,
    #[serde(default)]
    status: Value,
    #[serde(default)]
    value: Value,
}

impl From<Sections> for Loose {
    fn from(Sections { metadata, spec, status, value }: Sections) -> Self {
        let annotations =
            metadata.annotations.iter().map(|(key, it)| (key.to_string(), it.as_str().into()));
        let kept = Value::from_iter([("annotations", annotations.collect::<Map<_, _>>())]);
        Self {
            metadata,
            fields: Value::from_iter([
                ("metadata", kept),
                ("spec", spec),
                ("status", status),
                ("value", value),
            ]),
        }
    }
}

#[derive(Deserialize)]
pub struct Foreign(Loose);

impl Object for Foreign {
    fn meta(&self) -> &Meta {
        &self.0.metadata
    }

    fn observe(self, to: &mut Audience<'_>) {
        apply(&Self::key(self.meta()), Some(self.0), to);
    }

    fn forget(key: &Key, _: bool, to: &mut Audience<'_>) {
        apply(key, None, to);
    }
}

fn apply(key: &Key, object: Option<Loose>, to: &mut Audience<'_>) {
    let Kind::Foreign(index) = to.kind else { unreachable!("its feed is of such a kind") };
    let dialect = &DIALECTS[index];
    let other_pool = object.as_ref().and_then(|it| to.other_pool(&it.metadata));
    let is_ours = other_pool.is_none();
    let object = object.filter(|_| is_ours || !dialect.is_pooled());
    let is_reservation = dialect.status == Some(StatusForm::Reservation);
    if dialect.is_pooled() && !is_reservation {
        to.note_queue_elsewhere(key, other_pool);
    }
    let grouping = &mut *to.grouping;
    let (meaning, notes) =
        object.as_ref().map_or((Meaning::Nothing, Vec::new()), |it| dialect.translate(it));
    let uid = object.as_ref().map(|it| it.metadata.uid.clone()).unwrap_or_default();
    let created = object.as_ref().map(|it| it.metadata.created()).unwrap_or_default();
    let regarding = Regarding {
        api_version: dialect.api_version.into(),
        kind: dialect.kind.into(),
        object: PodRef {
            uid: uid.clone(),
            namespace: key.namespace.clone(),
            name: key.name.clone(),
        },
    };
    let (mut queue, mut groups, mut levels, mut domain) = (None, Vec::new(), None, None);
    let (mut part, mut reservation) = (None, None);
    match meaning {
        Meaning::Queue(read) => queue = Some(read),
        Meaning::Groups(read) => groups = read,
        Meaning::Levels(read) => levels = Some(read),
        Meaning::Domain(read) => domain = Some(read),
        Meaning::Part(read) => part = Some((regarding.clone(), read)),
        Meaning::Reservation(read) => reservation = Some(*read),
        Meaning::Nothing => {}
    }

    let is_taken_over = dialect.system.is_some_and(|system| grouping.taken_over.contains(&system));
    // Without takeOver, the notes on a group are told only once it has pods of Muster's.
    if is_taken_over {
        grouping.notes.extend(regarding.tellings(&uid, &notes));
    }
    if is_reservation {
        let node = object.as_ref().and_then(|it| it.fields["status"]["nodeName"].as_str());
        let slots = Vec::from_iter(node.map(|node| (node.into(), 1)));
        to.engine.observe_reservation(&reservation_name(&key.name), reservation.clone(), &slots);
    }
    if is_taken_over && dialect.status.is_some() {
        let shown = object.map(|Loose { mut fields, metadata }| ForeignObject {
            shown: Shown {
                uid: uid.clone(),
                generation: metadata.generation,
                status: fields["status"].take(),
            },
            created,
            is_ours,
            layout: groups.first().map(|(_, layout)| layout.clone()),
            reservation,
        });
        to.reporter.saw_foreign((index, key.clone()), shown);
    }

    match dialect.kind {
        _ if is_reservation => {}
        _ if dialect.is_queue() => {
            let (origin, is_there) = ((index, created, key.namespace.clone()), queue.is_some());
            if grouping.queues.observe_foreign(&key.name, origin.clone(), queue, to.engine) {
                grouping.touch_queues();
            }
            if is_there && grouping.queues.is_shadowed(&key.name, &origin) {
                grouping.notes.extend(regarding.tellings(&uid, &[Note::shadowed()]));
            }
        }
        _ if dialect.is_part() => grouping.kueue.observe(index, key, part),
        "HyperNode" => grouping.levels.observe_domain(&key.name, domain),
        "PodGroup" | "Workload" => {
            let describe = |(name, layout): (Name, _)| {
                (name, Description { layout, object: regarding.clone(), notes: notes.clone() })
            };
            grouping.observe_descriptions(
                key,
                index,
                groups.into_iter().map(describe).collect_vec(),
            );
        }
        _ => grouping.levels.observe_list(index, &key.name, levels),
    }
}
