//! Muster's labels and annotations on a pod.

use std::fmt;

use itertools::Itertools;
use muster_engine::model::{Amount, Name, Portion, Rank, Segments, Share, Span, Topology};
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};

use super::meta::Meta;
use crate::clock::parse_span;
use crate::names::{self, quoted};
use crate::quantity;

/// More cards than any node has.
pub const MOST_CARDS: u32 = 1024;

const LABELS: [&str; 5] =
    [names::QUEUE, names::GROUP, names::SUBGROUP, names::PREEMPTIBLE, names::USER];
const ANNOTATIONS: [&str; 10] = [
    names::MIN_MEMBER,
    names::GPU_FRACTION,
    names::GPU_MEMORY,
    names::GPU_COUNT,
    names::TOPOLOGY_REQUIRED,
    names::TOPOLOGY_PREFERRED,
    names::SEGMENT_SIZE,
    names::SEGMENT_REQUIRED,
    names::SEGMENT_PREFERRED,
    names::MAX_RUNTIME,
];

const OTHERS_ANNOTATIONS: [&str; 4] =
    [names::JOB_INDEX, names::SELECTED_NODE, names::BIND_COMPLETED, names::STORAGE_CLASS];

/// Only those that Muster reads. Others can be large, and are skipped without being copied.
#[derive(Default)]
pub struct Annotations(Vec<(Name, Name)>);

impl Annotations {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|(other, _)| other == key).map(|(_, value)| value.trim())
    }
}

impl<'de> Deserialize<'de> for Annotations {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Annotations {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of annotations")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<Name>()? {
            if key.starts_with("muster.sh/")
                || names::INDEXES.contains(&&*key)
                || OTHERS_ANNOTATIONS.contains(&&*key)
            {
                self.0.push((key, map.next_value()?));
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(self)
    }
}

/// A key in the wrong map would otherwise be passed over, and the pod run without what it asked for.
pub fn check_placement(meta: &Meta) -> Result<(), String> {
    let places = |key| (meta.label(key), meta.annotations.get(key));
    for key in LABELS {
        if let (None, Some(value)) = places(key) {
            return Err(format!(
                "{key} {} is given as an annotation; make it a label",
                quoted(value)
            ));
        }
    }
    for key in ANNOTATIONS {
        if let (Some(value), None) = places(key) {
            return Err(format!(
                "{key} {} is given as a label; make it an annotation",
                quoted(value)
            ));
        }
    }
    Ok(())
}

pub fn min_member(meta: &Meta) -> Result<Option<u32>, String> {
    let Some(value) = meta.annotations.get(names::MIN_MEMBER) else { return Ok(None) };
    let bad = |problem: &str| Err(annotation(names::MIN_MEMBER, value, problem));
    match value.parse::<u32>() {
        Ok(2..) if meta.label(names::GROUP).is_none() => {
            bad(&format!("needs the label {} to name the gang", names::GROUP))
        }
        Ok(minimum @ 1..) => Ok(Some(minimum)),
        _ => bad("must be a whole number of pods, 1 or more"),
    }
}

pub fn is_protected(meta: &Meta) -> Result<bool, String> {
    match meta.label(names::PREEMPTIBLE).map(Name::as_str) {
        None | Some("true") => Ok(false),
        Some("false") => Ok(true),
        Some(value) => Err(format!(
            "label {} {} must be \"true\" or \"false\"",
            names::PREEMPTIBLE,
            quoted(value)
        )),
    }
}

pub fn share(meta: &Meta, whole_gpus: Amount) -> Result<Option<Share>, String> {
    let [fraction, memory, count] = [names::GPU_FRACTION, names::GPU_MEMORY, names::GPU_COUNT]
        .map(|key| meta.annotations.get(key));
    let (key, value, portion) = match (fraction, memory, count) {
        (None, None, None) => {
            // Left over from a copied manifest, it would give a container a card that is not its own.
            let problem =
                "is Muster's to write, and only for a pod that asks for a share; remove it";
            return meta
                .annotations
                .get(names::GPU_DEVICES)
                .map_or(Ok(None), |value| Err(annotation(names::GPU_DEVICES, value, problem)));
        }
        (None, None, Some(count)) => {
            let problem = format!(
                "needs {} or {}; for whole cards, request {}",
                names::GPU_FRACTION,
                names::GPU_MEMORY,
                names::GPU
            );
            return Err(annotation(names::GPU_COUNT, count, &problem));
        }
        (Some(fraction), Some(memory), _) => {
            let problem =
                format!("and {} {} are both given; keep one", names::GPU_MEMORY, quoted(memory));
            return Err(annotation(names::GPU_FRACTION, fraction, &problem));
        }
        (Some(value), None, _) => {
            let fraction =
                quantity::parse(value).filter(|&each| Amount::ZERO < each && each < Amount::ONE);
            let problem = "must be a number above 0 and below 1, such as \"0.25\"; for a whole card, request nvidia.com/gpu";
            (names::GPU_FRACTION, value, fraction.map(Portion::Fraction).ok_or(problem))
        }
        (None, Some(value), _) => {
            // Other schedulers read a bare number as MiB. Here it would be bytes, and surely a slip.
            let memory = quantity::parse(value)
                .filter(|&each| each >= Amount::units(1 << 20) && each < Amount::MAX);
            let portion = memory.map(|memory| Portion::Memory(memory.round_up_to(Amount::ONE)));
            (
                names::GPU_MEMORY,
                value,
                portion
                    .ok_or("must be a quantity of memory from 1Mi up, with its unit, such as 10Gi"),
            )
        }
    };
    let portion = portion.map_err(|problem| annotation(key, value, problem))?;
    if !whole_gpus.is_zero() {
        return Err(annotation(
            key,
            value,
            "asks for a share, but the pod also requests nvidia.com/gpu; keep one",
        ));
    }
    let cards = count.map_or(Ok(1), |count| {
        let problem = format!("must be a whole number of cards from 1 to {MOST_CARDS}");
        let cards = count.parse().ok().filter(|cards| (1..=MOST_CARDS).contains(cards));
        cards.ok_or_else(|| annotation(names::GPU_COUNT, count, &problem))
    })?;
    Ok(Some(Share { portion, cards }))
}

pub fn devices(meta: &Meta) -> Vec<Name> {
    let devices =
        meta.annotations.get(names::GPU_DEVICES).into_iter().flat_map(|list| list.split(','));
    devices
        .map(str::trim)
        .filter(|device| !device.is_empty())
        .unique()
        .take(MOST_CARDS as usize)
        .map(Name::from)
        .collect()
}

pub fn max_runtime(meta: &Meta) -> Result<Option<Span>, String> {
    let read = |value| {
        let problem =
            "must be a duration above zero, in whole numbers with units, such as 90s, 1h30m or 7d";
        parse_span(value)
            .filter(|&span| span > Span(0))
            .ok_or_else(|| annotation(names::MAX_RUNTIME, value, problem))
    };
    meta.annotations.get(names::MAX_RUNTIME).map(read).transpose()
}

pub fn topology(meta: &Meta, keys: [&str; 2]) -> Result<Option<Topology>, String> {
    let [required, preferred] = keys.map(|key| match meta.annotations.get(key) {
        Some("") => {
            Err(annotation(key, "", &format!("must be a node label key, such as {}", names::ZONE)))
        }
        level => Ok(level.map(Name::from)),
    });
    Ok(Some(Topology { required: required?, preferred: preferred? })
        .filter(|topology| !topology.is_empty()))
}

pub fn segments(meta: &Meta) -> Result<Option<Segments>, String> {
    let keys = [names::SEGMENT_REQUIRED, names::SEGMENT_PREFERRED];
    let Some(value) = meta.annotations.get(names::SEGMENT_SIZE) else {
        let given = keys.into_iter().find_map(|key| Some((key, meta.annotations.get(key)?)));
        return given.map_or(Ok(None), |(key, level)| {
            Err(annotation(key, level, &format!("needs {}", names::SEGMENT_SIZE)))
        });
    };
    let bad = |problem: &str| Err(annotation(names::SEGMENT_SIZE, value, problem));
    match value.parse::<u32>() {
        Ok(1..) if meta.label(names::GROUP).is_none() => {
            bad(&format!("needs the label {} to name the gang", names::GROUP))
        }
        Ok(size @ 1..) => {
            Ok(Some(Segments { size, topology: topology(meta, keys)?.unwrap_or_default() }))
        }
        _ => bad("must be a whole number of pods, 1 or more"),
    }
}

pub fn rank(meta: &Meta) -> Result<Option<Rank>, String> {
    let number = |key| meta.label_or_annotation(key)?.parse().ok();
    let Some(value) = meta.label_or_annotation(names::RANK) else {
        let index = names::INDEXES.into_iter().find_map(number);
        return Ok(index.map(|index| Rank { job: number(names::JOB_INDEX).unwrap_or(0), index }));
    };
    let problem = || format!("{} {} must be a whole number, 0 or more", names::RANK, quoted(value));
    Ok(Some(Rank { job: 0, index: value.parse().map_err(|_| problem())? }))
}

fn annotation(key: &str, value: &str, problem: &str) -> String {
    format!("annotation {key} {} {problem}", quoted(value))
}
