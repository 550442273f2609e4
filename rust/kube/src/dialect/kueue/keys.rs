//! Kueue's labels and annotations.
//!
//! Unless Muster stands in for Kueue, Kueue acts on them itself, and a second queue, time limit or topology rule
//! could only contradict its own. So they are read into [`Asks`], which count for nothing until they are heeded.

use std::sync::Arc;

use muster_engine::model::{Name, Segments, Span, Topology};
use serde::Deserialize;

use crate::dialect::keys::{UNSIZED, entries, unread};
use crate::dialect::{Note, System};
use crate::grouping::Wishes;
use crate::names::{self, quoted};
use crate::read::keys::{self, annotation};
use crate::read::{Meta, or_note};

pub const PREFIXES: [&str; 2] = ["kueue.x-k8s.io/", "provreq.kueue.x-k8s.io/"];
pub const PRIORITY_CLASS: &str = "kueue.x-k8s.io/priority-class";
const MAX_SECONDS: &str = "kueue.x-k8s.io/max-exec-time-seconds";
const MIN_PARALLELISM: &str = "kueue.x-k8s.io/job-min-parallelism";
const GATED_BY: &str = "kueue.x-k8s.io/admission-gated-by";
const GROUP: &str = "kueue.x-k8s.io/pod-group-name";
const GROUP_SIZE: &str = "kueue.x-k8s.io/pod-group-total-count";
const FAST_ADMISSION: &str = "kueue.x-k8s.io/pod-group-fast-admission";
/// Kueue puts this on the pods of a Deployment, StatefulSet or LeaderWorkerSet, whose groups are its own making.
const PARENT: &str = "kueue.x-k8s.io/pod-suspending-parent";
/// And this on all the pods that it admits.
const POD_SET: &str = "kueue.x-k8s.io/podset";
const LEVELS: [&str; 2] =
    ["kueue.x-k8s.io/podset-required-topology", "kueue.x-k8s.io/podset-preferred-topology"];
/// A level, a size, and a list of both.
const SLICES: [&str; 3] = [
    "kueue.x-k8s.io/podset-slice-required-topology",
    "kueue.x-k8s.io/podset-slice-size",
    "kueue.x-k8s.io/podset-slice-required-topology-constraints",
];

/// With those that ask for what Muster does anyway, or only record what Kueue did.
const UNDERSTOOD: [&str; 26] = [
    names::KUEUE_QUEUE,
    names::KUEUE_INDEX,
    PRIORITY_CLASS,
    MAX_SECONDS,
    MIN_PARALLELISM,
    names::EQUAL_COMPLETIONS[1],
    GATED_BY,
    GROUP,
    GROUP_SIZE,
    FAST_ADMISSION,
    PARENT,
    POD_SET,
    "kueue.x-k8s.io/podset-unconstrained-topology",
    "kueue.x-k8s.io/pod-group-serving",
    "kueue.x-k8s.io/pod-index-offset",
    "kueue.x-k8s.io/managed",
    "kueue.x-k8s.io/role-hash",
    "kueue.x-k8s.io/stopping",
    "kueue.x-k8s.io/workload",
    "kueue.x-k8s.io/workload-slice-name",
    "kueue.x-k8s.io/cluster-queue-name",
    "kueue.x-k8s.io/local-queue-name",
    "kueue.x-k8s.io/multikueue-origin",
    "kueue.x-k8s.io/multikueue-origin-uid",
    "kueue.x-k8s.io/raycluster-generation",
    "kueue.x-k8s.io/raycluster-podset-replica-sizes",
];

/// What an object asks of Kueue.
pub type Asks = Option<Arc<Wishes>>;

pub fn read_keys(meta: &Meta, kind: &str, wishes: &mut Wishes) {
    if !entries(meta).any(|(_, key, _)| PREFIXES.iter().any(|it| key.starts_with(it))) {
        return;
    }
    let (mut asks, mut flaw) = (Wishes::default(), None);
    asks.foreign_queue = meta.label(names::KUEUE_QUEUE).map(|it| (System::Kueue, it.clone()));
    asks.kueue_priority_class = meta.label(PRIORITY_CLASS).cloned();
    asks.max_runtime = or_note(max_runtime(meta), &mut flaw);
    asks.min_parallelism = or_note(keys::min_member(meta, MIN_PARALLELISM), &mut flaw);
    asks.notes = unread(meta, System::Kueue, &[&UNDERSTOOD[..], &LEVELS, &SLICES].concat());
    if let Some(gates) = meta.annotations.get(GATED_BY).filter(|gates| !gates.is_empty()) {
        let problem = "holds it back. It starts once those controllers have removed that";
        flaw.get_or_insert(annotation(GATED_BY, gates, problem));
    }
    if kind == "Pod" {
        asks.foreign.topology = or_note(keys::topology(meta, LEVELS), &mut flaw).map(Arc::new);
        asks.foreign.segments = or_note(slices(meta), &mut flaw).map(Arc::new);
        // Kueue lifts a group's gates one by one and leaves it at that, so it takes a gang to start it whole.
        if let Some((group, size)) = or_note(group(meta, &mut asks.notes), &mut flaw)
            && wishes.foreign.group.is_none()
        {
            (wishes.foreign.group, wishes.group_minimum) = (Some(group), Some(size));
        }
    } else {
        let misplaced =
            LEVELS.iter().chain(&SLICES).filter(|it| meta.annotations.get(it).is_some());
        let note = |key| Note::new(format!("annotation {key}"), "it counts on a pod template only");
        asks.notes.extend(misplaced.map(note));
    }
    wishes.is_kueues = meta.label(POD_SET).is_some();
    wishes.asks_of_kueue = Some(Arc::new(Wishes { flaw: flaw.map(Into::into), ..asks }));
}

fn max_runtime(meta: &Meta) -> Result<Option<Span>, String> {
    let read = |value: &Name| match value.parse::<u32>() {
        Ok(seconds @ 1..) => Ok(Span::seconds(seconds.into())),
        _ => {
            Err(format!("label {MAX_SECONDS} {} must be a whole number, 1 or more", quoted(value)))
        }
    };
    meta.label(MAX_SECONDS).map(read).transpose()
}

/// With its size. `None` too for a group whose first pod may have to run before the rest are made.
fn group(meta: &Meta, notes: &mut Vec<Note>) -> Result<Option<(Name, u32)>, String> {
    let annotated = meta.annotations.get(GROUP).filter(|name| !name.is_empty());
    let Some(name) = annotated.or(meta.label(GROUP).map(Name::as_str)) else { return Ok(None) };
    if meta.annotations.get(PARENT).is_some() {
        return Ok(None);
    } else if meta.annotations.get(FAST_ADMISSION) == Some("true") {
        let why = "the group's pods start one by one, and no quota is kept for those to come";
        notes.push(Note::new(format!("annotation {FAST_ADMISSION}"), why));
        return Ok(None);
    }
    let lack = || format!("{GROUP} {} needs the annotation {GROUP_SIZE}", quoted(name));
    Ok(Some((name.into(), keys::min_member(meta, GROUP_SIZE)?.ok_or_else(lack)?)))
}

#[derive(Deserialize)]
struct Slice {
    topology: Name,
    size: std::num::NonZeroU32,
}

fn slices(meta: &Meta) -> Result<Option<Segments>, String> {
    let [level, size, list] = SLICES;
    let within = |level, size| Segments {
        size,
        topology: Topology { required: Some(level), preferred: None },
    };
    if let Some(text) = meta.annotations.get(list) {
        return match serde_json::from_str::<Vec<Slice>>(text).as_deref() {
            Ok([only]) => Ok(Some(within(only.topology.clone(), only.size.get()))),
            Ok([_, _, ..]) => Err(annotation(
                list,
                text,
                "is not supported: segments have one level. Keep one entry",
            )),
            _ => Err(annotation(
                list,
                text,
                "must be a JSON list of a topology and a size from 1 up",
            )),
        };
    }
    match (meta.annotations.get(level).filter(|it| !it.is_empty()), keys::min_member(meta, size)?) {
        (Some(level), size) => Ok(Some(within(level.into(), size.unwrap_or(UNSIZED)))),
        (None, Some(pods)) => Err(annotation(size, &pods.to_string(), &format!("needs {level}"))),
        (None, None) => Ok(None),
    }
}
