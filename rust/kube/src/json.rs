//! Whole objects as trees, and editing those by path.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

/// A client can nest `managedFields` too deeply to parse. Nothing here reads them, so they are then left out.
pub fn whole(object: &[u8]) -> serde_json::Result<Value> {
    type Fields<'a> = BTreeMap<String, &'a RawValue>;
    let without = || -> serde_json::Result<Value> {
        let mut fields: Fields<'_> = serde_json::from_slice(object)?;
        let mut meta: Fields<'_> =
            serde_json::from_str(fields.get("metadata").map_or("{}", |it| it.get()))?;
        meta.remove("managedFields");
        let meta = serde_json::value::to_raw_value(&meta)?;
        fields.insert("metadata".into(), &meta);
        serde_json::from_slice(&serde_json::to_vec(&fields)?)
    };
    serde_json::from_slice(object).or_else(|cause| without().map_err(|_| cause))
}

pub fn get<'a>(value: &'a Value, keys: &[impl AsRef<str>]) -> &'a Value {
    keys.iter().map(AsRef::as_ref).fold(value, |value, key| match (value, key.parse::<usize>()) {
        (Value::Array(_), Ok(index)) => &value[index],
        _ => &value[key],
    })
}

/// Makes the maps on the way that are missing.
pub fn slot<'a>(value: &'a mut Value, keys: &[impl AsRef<str>]) -> &'a mut Value {
    keys.iter().map(AsRef::as_ref).fold(value, |value, key| match key.parse::<usize>() {
        Ok(index) if value.as_array().is_some_and(|it| index < it.len()) => &mut value[index],
        _ => map(value).entry(key).or_insert(Value::Null),
    })
}

pub fn map(value: &mut Value) -> &mut Map<String, Value> {
    if !value.is_object() {
        *value = json!({});
    }
    value.as_object_mut().expect("it is one now")
}

pub fn list(value: &mut Value) -> &mut Vec<Value> {
    if !value.is_array() {
        *value = json!([]);
    }
    value.as_array_mut().expect("it is one now")
}

pub fn remove(value: &mut Value, [section, field]: [&str; 2], key: &str) {
    let fields = value.get_mut(section).and_then(|it| it.get_mut(field)?.as_object_mut());
    fields.map(|fields| fields.remove(key));
}

/// Copies what is at `keys`, or as much of the way there as exists.
pub fn graft<'a>(to: &mut Value, from: &Value, mut keys: impl Iterator<Item = &'a str>) {
    match (keys.next(), from) {
        (None, _) => *to = from.clone(),
        (Some(key), Value::Object(fields)) => {
            let own = map(to);
            if let Some(from) = fields.get(key).filter(|it| !it.is_null()) {
                graft(own.entry(key).or_insert(Value::Null), from, keys);
            }
        }
        (Some(key), Value::Array(items)) => {
            list(to).resize(items.len(), Value::Null);
            if let Some(index) = key.parse::<usize>().ok().filter(|&it| it < items.len()) {
                graft(&mut to[index], &items[index], keys);
            }
        }
        _ => {}
    }
}
