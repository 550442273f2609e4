//! Muster's labels and annotations on a pod or its owner.

use std::fmt;

use muster_engine::model::{Name, Rank, Segments, Span, Topology};
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};

use super::meta::Meta;
use crate::clock::parse_span;
use crate::dialect;
use crate::names::{self, quoted};

const LABELS: [&str; 6] =
    [names::POOL, names::QUEUE, names::GROUP, names::SUBGROUP, names::PREEMPTIBLE, names::USER];
const ANNOTATIONS: [&str; 12] = [
    names::MIN_MEMBER,
    names::MIN_PARALLELISM,
    names::GPU_FRACTION,
    names::GPU_MEMORY,
    names::GPU_COUNT,
    names::GPU_CONTAINER,
    names::TOPOLOGY_REQUIRED,
    names::TOPOLOGY_PREFERRED,
    names::SEGMENT_SIZE,
    names::SEGMENT_REQUIRED,
    names::SEGMENT_PREFERRED,
    names::MAX_RUNTIME,
];

const OTHERS_ANNOTATIONS: [&str; 4] =
    [names::JOB_INDEX, names::SELECTED_NODE, names::BIND_COMPLETED, names::STORAGE_CLASS];

pub fn reads_annotation(key: &str) -> bool {
    key.starts_with("muster.sh/")
        || key.starts_with(names::CHECK)
        || names::INDEXES.contains(&key)
        || OTHERS_ANNOTATIONS.contains(&key)
        || dialect::is_read(key)
}

/// Only those that Muster reads. Others can be large, and are skipped without being copied.
#[derive(Default)]
pub struct Annotations {
    read: Vec<(Name, Name)>,
    /// Those that are not read count too.
    has_any: bool,
}

impl Annotations {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.read.iter().find(|(other, _)| other == key).map(|(_, value)| value.trim())
    }

    pub fn has_any(&self) -> bool {
        self.has_any
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Name, Name)> {
        self.read.iter()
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
            self.has_any = true;
            if reads_annotation(&key) {
                self.read.push((key, map.next_value()?));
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

fn count(key: &str, value: &str) -> Result<u32, String> {
    let count = value.parse().ok().filter(|&count| count > 0);
    count.ok_or_else(|| annotation(key, value, "must be a whole number of pods, 1 or more"))
}

pub fn min_member(meta: &Meta, key: &str) -> Result<Option<u32>, String> {
    let value = meta.annotations.get(key).or_else(|| meta.label(key).map(Name::as_str));
    value.map(|value| count(key, value)).transpose()
}

pub fn is_protected(meta: &Meta) -> Result<Option<bool>, String> {
    match meta.label(names::PREEMPTIBLE).map(Name::as_str) {
        None => Ok(None),
        Some("true") => Ok(Some(false)),
        Some("false") => Ok(Some(true)),
        Some(value) => Err(format!(
            "label {} {} must be \"true\" or \"false\"",
            names::PREEMPTIBLE,
            quoted(value)
        )),
    }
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

pub fn segments(meta: &Meta, [size, keys @ ..]: [&str; 3]) -> Result<Option<Segments>, String> {
    let Some(value) = meta.annotations.get(size) else {
        let given = keys.into_iter().find_map(|key| Some((key, meta.annotations.get(key)?)));
        return given.map_or(Ok(None), |(key, level)| {
            Err(annotation(key, level, &format!("needs {size}")))
        });
    };
    let size = count(size, value)?;
    Ok(Some(Segments { size, topology: topology(meta, keys)?.unwrap_or_default() }))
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

pub fn annotation(key: &str, value: &str, problem: &str) -> String {
    format!("annotation {key} {} {problem}", quoted(value))
}
