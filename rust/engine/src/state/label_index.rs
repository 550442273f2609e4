//! Finding the selectors that some labels may meet, without trying each.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::model::{Labels, Name, Operator, Requirement};

/// Each item is filed under the values of one label that its selector needs.
pub struct LabelIndex<T> {
    filed: BTreeMap<Name, FxHashMap<Name, Vec<T>>>,
    /// Those whose selectors need no particular value.
    loose: Vec<T>,
}

impl<T> Default for LabelIndex<T> {
    fn default() -> Self {
        Self { filed: BTreeMap::new(), loose: Vec::new() }
    }
}

fn needed(selector: &[Requirement]) -> impl Iterator<Item = (&Name, &[Name])> {
    selector.iter().filter_map(|each| match &each.operator {
        Operator::In(values) => Some((&each.key, &values[..])),
        _ => None,
    })
}

impl<T: Clone + PartialEq> LabelIndex<T> {
    pub fn insert(&mut self, selector: &[Requirement], item: &T) {
        let crowding = |&(key, values): &(&Name, &[Name])| -> usize {
            values.iter().filter_map(|value| self.filed.get(key)?.get(value)).map(Vec::len).sum()
        };
        let Some((key, values)) = needed(selector).min_by_key(crowding) else {
            return self.loose.push(item.clone());
        };
        for value in values {
            let by_value = self.filed.entry(key.clone()).or_default();
            by_value.entry(value.clone()).or_default().push(item.clone());
        }
    }

    pub fn remove(&mut self, selector: &[Requirement], item: &T) {
        if needed(selector).next().is_none() {
            self.loose.retain(|other| other != item);
        }
        for (key, values) in needed(selector) {
            let Some(by_value) = self.filed.get_mut(key) else { continue };
            for value in values {
                let Some(items) = by_value.get_mut(value) else { continue };
                items.retain(|other| other != item);
                if items.is_empty() {
                    by_value.remove(value);
                }
            }
            if by_value.is_empty() {
                self.filed.remove(key);
            }
        }
    }

    /// Every item whose selector these labels meet, and some others. One may come more than once.
    pub fn candidates(&self, labels: &Labels) -> impl Iterator<Item = &T> {
        let filed = self.filed.iter().filter_map(|(key, by_value)| by_value.get(labels.get(key)?));
        filed.flatten().chain(&self.loose)
    }

    pub fn is_empty(&self) -> bool {
        self.filed.is_empty() && self.loose.is_empty()
    }
}
