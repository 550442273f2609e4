//! An object's spec, read by taking its fields out. Whatever is left at the end was not understood, and is told.

use std::collections::BTreeMap;

use muster_engine::model::{Amount, Name};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{MOST_NOTES, Note};
use crate::grouping::MOST_SUBGROUPS;
use crate::names::{quoted, shortened};
use crate::owners::is_blank;
use crate::quantity;

const UNKNOWN: &str = "Muster has nothing like it";

pub struct Fields {
    path: String,
    left: Value,
    pub status: Value,
    /// A priority class has this in place of a spec.
    pub value: Value,
    notes: Vec<Note>,
    flaw: Option<String>,
}

impl Fields {
    pub fn new(object: &Value) -> Self {
        let [status, value] = ["status", "value"].map(|key| object[key].clone());
        Self { status, value, ..Self::at("spec".into(), object["spec"].clone()) }
    }

    fn at(path: String, left: Value) -> Self {
        Self { path, left, status: Value::Null, value: Value::Null, notes: Vec::new(), flaw: None }
    }

    fn remove(&mut self, path: &str) -> Option<Value> {
        let (above, key) = path.rsplit_once('.').unwrap_or(("", path));
        let mut above = above.split_terminator('.');
        let parent = above.try_fold(&mut self.left, |value, key| value.get_mut(key))?;
        parent.as_object_mut()?.remove(key).filter(|value| !value.is_null() && *value != "")
    }

    /// A value of another type is a flaw.
    pub fn take<T: DeserializeOwned>(&mut self, path: &str) -> Option<T> {
        let value = self.remove(path)?;
        let read = T::deserialize(&value);
        read.inspect_err(|cause| self.refuse(path, &format!("cannot be read: {cause}"))).ok()
    }

    pub fn require<T: DeserializeOwned + Default>(&mut self, path: &str) -> T {
        let (notes, value) = (self.notes.len(), self.take(path));
        if value.is_none() && self.notes.len() == notes {
            self.refuse(path, "is missing");
        }
        value.unwrap_or_default()
    }

    pub fn choice(&mut self, path: &str, values: &[&'static str]) -> Option<&'static str> {
        let given: Name = self.take(path)?;
        let known = values.iter().copied().find(|&value| value == given);
        if known.is_none() {
            self.refuse(path, &format!("{} is none of {}", quoted(&given), values.join(", ")));
        }
        known
    }

    pub fn quantity(&mut self, path: &str) -> Option<Amount> {
        let value = self.remove(path)?;
        let amount = quantity::of_value(&value);
        if amount.is_none() {
            self.refuse(path, &format!("{value} is not a quantity from 0 up"));
        }
        amount
    }

    /// For a field that makes no difference to Muster.
    pub fn skip(&mut self, path: &str) {
        self.remove(path);
    }

    pub fn skip_all(&mut self) {
        self.left = Value::Null;
    }

    /// For a field that Muster does not honour, unless it has one of the `harmless` values.
    pub fn ignore(&mut self, path: &str, harmless: &[Value], why: &str) {
        let is_news =
            |value: &Value| !harmless.contains(value) && (!is_blank(value) || *value == false);
        if self.remove(path).filter(is_news).is_some() {
            self.note(path, why);
        }
    }

    pub fn quantities(&mut self, path: &str) -> BTreeMap<Name, Amount> {
        let raw: BTreeMap<Name, Value> = self.take(path).unwrap_or_default();
        let read = |(name, value): (Name, Value)| {
            let amount = quantity::of_value(&value);
            if amount.is_none() {
                self.refuse(
                    path,
                    &format!("has {name}: {value}, which is not a quantity from 0 up"),
                );
            }
            Some((name, amount?))
        };
        raw.into_iter().filter_map(read).collect()
    }

    pub fn each<T>(&mut self, path: &str, mut read: impl FnMut(&mut Self) -> T) -> Vec<T> {
        let entries: Vec<Value> = self.take(path).unwrap_or_default();
        let read = |(index, entry)| {
            let mut fields = Self::at(format!("{}.{path}[{index}]", self.path), entry);
            let read = read(&mut fields);
            let (notes, flaw) = fields.finish();
            self.notes.extend(notes);
            self.flaw = self.flaw.take().or(flaw);
            read
        };
        entries.into_iter().enumerate().map(read).collect()
    }

    /// Refuses a list or map that has more entries than a gang may have subgroups.
    pub fn bound(&mut self, key: &str) {
        let value = &self.left[key];
        let length = value.as_array().map(Vec::len).or(value.as_object().map(|map| map.len()));
        if length > Some(MOST_SUBGROUPS as usize) {
            self.skip(key);
            self.refuse(key, &format!("has more than {MOST_SUBGROUPS} entries"));
        }
    }

    pub fn note(&mut self, path: &str, message: impl Into<String>) {
        self.notes.push(Note::new(format!("{}.{path}", self.path), message));
    }

    /// For what is said outside the spec.
    pub fn add(&mut self, notes: impl IntoIterator<Item = Note>) {
        self.notes.extend(notes);
    }

    /// For what the object cannot be used without.
    pub fn refuse(&mut self, path: &str, problem: &str) {
        self.refuse_for(Note::new(format!("{}.{path}", self.path), shortened(problem, 200)));
    }

    pub fn refuse_for(&mut self, note: Note) {
        self.flaw.get_or_insert(format!("{} {}", note.field, note.message));
        self.notes.push(note);
    }

    pub fn finish(mut self) -> (Vec<Note>, Option<String>) {
        let mut left = vec![(self.path, &self.left)];
        while let Some((path, value)) = left.pop() {
            match value {
                Value::Object(fields) => {
                    left.extend(fields.iter().rev().map(|(key, it)| (format!("{path}.{key}"), it)))
                }
                _ if is_blank(value) => {}
                _ => self.notes.push(Note::new(shortened(&path, 200), UNKNOWN)),
            }
        }
        if self.notes.len() > MOST_NOTES {
            let more = self.notes.drain(MOST_NOTES..).count();
            self.notes.push(Note::new(format!("{more} more fields"), UNKNOWN));
        }
        (self.notes, self.flaw)
    }
}
