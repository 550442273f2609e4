//! The roles that a row finds in an object.

use muster_engine::model::Name;
use serde_json::Value;
use smol_str::format_smolstr;

use super::table::{Condition, Keys, OwnerKind, Path, RoleRow};
use crate::dialect::System;
use crate::grouping::{Layout, MOST_SUBGROUPS, Ranks, Replicas, Role};
use crate::names::shortened;
use crate::pool::Pool;
use crate::read::is_in;

pub fn layout(kind: &OwnerKind, object: &Value, pool: &Pool) -> Result<Layout, String> {
    let segment_size = kind.segment_size.as_ref().map(|path| count(path, object)).transpose()?;
    let (segment_size, mut roles) = (segment_size.flatten().filter(|&size| size > 0), Vec::new());
    let all = all_entries(kind, object)?;
    // If no template names such a scheduler, a webhook gives the name, and to which pods is not known.
    let is_ours = |row: &RoleRow, entry| {
        let in_template = |it: &Path| Path(format_smolstr!("{}.spec.schedulerName", it.0));
        let path = row.scheduler.clone().or(row.template.as_ref().map(in_template))?;
        let named = path.text(entry).unwrap_or_default();
        Some(
            Pool::of_scheduler(&named).as_ref() == Some(pool)
                || System::ALL.iter().any(|it| it.answers_to(&named)),
        )
    };
    let is_told = all.iter().any(|(row, entry)| is_ours(row, entry.value) == Some(true));
    for (row, Entry { name, value: entry, .. }) in all {
        if !is_told || is_ours(row, entry) != Some(false) {
            roles.extend(read(row, name, [entry, object], segment_size)?);
        }
    }
    let pods = roles.iter().filter_map(|role| role.most).fold(0, u32::saturating_add);
    Ok(Layout {
        is_single: !kind.roles.is_empty() && pods <= 1,
        roles,
        segment_size,
        role_labels: kind.role_labels.clone(),
        total: total(kind, object)?,
        ..Layout::default()
    })
}

/// How many pods must start, if the object says so.
pub fn total(kind: &OwnerKind, object: &Value) -> Result<Option<u32>, String> {
    let mut totals = kind.minimum.iter().filter_map(|path| count(path, object).transpose());
    totals.find(|total| *total != Ok(0)).transpose()
}

/// The part of an object that describes one role.
pub struct Entry<'a> {
    pub name: Name,
    pub value: &'a Value,
    pub at: Keys,
}

pub fn all_entries<'a>(
    kind: &'a OwnerKind,
    object: &'a Value,
) -> Result<Vec<(&'a RoleRow, Entry<'a>)>, String> {
    let of_row = |row| entries(row, object).into_iter().map(move |it| (row, it));
    let all: Vec<_> = kind.roles.iter().flat_map(of_row).collect();
    match all.len() > MOST_SUBGROUPS as usize {
        true => Err(format!("it has more than {MOST_SUBGROUPS} roles")),
        false => Ok(all),
    }
}

fn entries<'a>(row: &RoleRow, object: &'a Value) -> Vec<Entry<'a>> {
    static BLANK: Value = Value::Null;
    let name_at = row.name_at.clone().unwrap_or(Path("name".into()));
    let above = row.each.as_ref().or(row.at.as_ref()).map(|it| it.keys(object)).unwrap_or_default();
    let entry = |name: Name, value, key: Option<Name>| Entry {
        name,
        value,
        at: above.iter().cloned().chain(key).collect(),
    };
    match (row.each.as_ref().map(|each| each.find(object)), &row.at) {
        (Some(Some(Value::Object(map))), _) => map
            .iter()
            .map(|(key, it)| entry(key.to_lowercase().into(), it, Some(key.into())))
            .collect(),
        (Some(Some(Value::Array(list))), _) => {
            let named = |(index, it)| {
                entry(name_at.text(it).unwrap_or_default(), it, Some(format_smolstr!("{index}")))
            };
            list.iter().enumerate().map(named).collect()
        }
        (Some(_), _) => Vec::new(),
        (None, Some(at)) if !at.is_there(object) => Vec::new(),
        (None, Some(at)) => vec![entry(row.name.clone(), at.find(object).unwrap_or(&BLANK), None)],
        (None, None) => vec![entry(row.name.clone(), object, None)],
    }
}

pub fn count(path: &Path, entry: &Value) -> Result<Option<u32>, String> {
    let read = |value: &Value| {
        value.as_u64().map(|count| u32::try_from(count).unwrap_or(u32::MAX)).ok_or_else(|| {
            let (path, value) = (&path.0, shortened(&value.to_string(), 40));
            format!("{path} is {value}, and must be a whole number, 0 or more")
        })
    };
    path.find(entry).map(read).transpose()
}

/// The first path gives the count, and the others only cap it.
fn least(paths: &[Path], entry: &Value, default: u32) -> Result<u32, String> {
    let Some((first, caps)) = paths.split_first() else { return Ok(default) };
    caps.iter().try_fold(count(first, entry)?.unwrap_or(default), |least, cap| {
        Ok(count(cap, entry)?.map_or(least, |cap| least.min(cap)))
    })
}

pub fn read(
    row: &RoleRow,
    name: Name,
    [entry, object]: [&Value; 2],
    segment_size: Option<u32>,
) -> Result<Vec<Role>, String> {
    let any = |conditions: &[Condition]| conditions.iter().any(|it| it.holds(&[entry, object]));
    let stated = row.min_replicas.as_ref().map(|path| count(path, entry)).transpose()?;
    let stated = stated.map(Option::unwrap_or_default);
    let replicas = least(&row.replicas, entry, row.default_replicas.unwrap_or(1))?;
    let replicas = replicas.max(stated.unwrap_or(0));
    let needed = stated.filter(|&stated| stated > 0 || any(&row.elastic_if)).unwrap_or(replicas);
    let (replicas, needed) = if any(&row.skip_if) { (0, 0) } else { (replicas, needed) };

    let awaited = row.after.as_ref().and_then(|path| path.find(entry));
    let stage: Name = match awaited {
        _ if any(&row.later_if) => name.clone(),
        Some(awaited) => awaited.to_string().into(),
        None => Name::default(),
    };
    let role = |ranks: Ranks, pods: u32, stage: Name| Role {
        name: name.clone(),
        ranks,
        selector: (!row.labels.is_empty())
            .then(|| row.labels.iter().map(|(key, value)| is_in(key, [value.clone()])).collect()),
        minimum: needed.saturating_mul(pods),
        most: Some(replicas.saturating_mul(pods)),
        stage,
        replicas: Replicas {
            labels: Vec::from_iter(row.replica_label.clone()),
            count: Some(replicas),
            pods,
            ..Replicas::default()
        },
    };
    Ok(match least(&row.pods_each, entry, 1)? {
        pods @ 2.. if any(&row.first_alone_if) => {
            let later = format_smolstr!("{stage} and the first pods");
            vec![role(Ranks::First, 1, stage), role(Ranks::Rest, pods - 1, later)]
        }
        pods @ 2.. if segment_size.is_some_and(|size| pods % size == 1) => {
            vec![role(Ranks::First, 1, stage.clone()), role(Ranks::Rest, pods - 1, stage)]
        }
        pods => vec![role(Ranks::All, pods, stage)],
    })
}
