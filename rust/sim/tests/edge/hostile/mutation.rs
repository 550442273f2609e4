//! Making a sound object hostile, mostly in ways that its schema allows.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use rand::rngs::ChaCha8Rng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use serde_json::{Map, Value, json};

use super::scenes::SCENES;

/// About the most that etcd takes.
const LARGEST_OBJECT: usize = 1_500_000;
const NUMBERS: [i64; 14] = [
    0,
    0,
    1,
    2,
    3,
    7,
    64,
    1025,
    65_536,
    1_000_000,
    2_147_483_647,
    2_147_483_647,
    -1,
    -2_147_483_648,
];
const WIDE_NUMBERS: [&str; 6] =
    ["4294967295", "4294967296", "9223372036854775807", "0.0000001", "1e30", "1.7e308"];
const QUANTITIES: &str = "0 0 1 2 1n 1m 0.999999999 1500m 7 1024 65536 20001 2147483647 4294967295 4294967296 \
    9223372036854775807 18446744073709551615 5E 8Ei 999999999999999999999 1e20 1e30 1e-30 1e2147483647 -1";
const DURATIONS: &str =
    "0 0s 1ms 1s 999999d 999999d999999d999999d 106751991167d 213503982334d 2562047h 1.5h -1h";
const TIMES: &str = "0001-01-01T00:00:00Z 1969-12-31T23:59:59Z 1970-01-01T00:00:00Z 2027-01-15T08:00:30Z \
    2027-01-15T08:10:00+23:59 2262-04-12T00:00:00Z 9999-12-30T00:00:00Z 9999-12-31T23:59:59Z 2016-12-31T23:59:60Z";
const ODD_TEXTS: [&str; 14] = [
    "",
    " ",
    "/",
    "a/b/c",
    "../../../secrets?x=",
    "é世\u{1F600}",
    "\0\n\u{1b}[2J",
    "a,b,,a",
    ": ",
    "stand-in/Job-plain/0",
    "a100(to-come)",
    "hypernode.muster.sh/tier-4294967295",
    " When written: ",
    "Failed",
];
/// The API server sets these, or never lets them change.
const FIXED: [&str; 8] = [
    "/apiVersion",
    "/kind",
    "/metadata/name",
    "/metadata/namespace",
    "/metadata/uid",
    "/metadata/resourceVersion",
    "/metadata/generation",
    "/metadata/creationTimestamp",
];

/// Every value of the scenes, by the name of its field.
static DONORS: LazyLock<BTreeMap<String, Vec<Value>>> = LazyLock::new(|| {
    let mut donors: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for entry in SCENES.iter().flat_map(|scene| &scene.entries) {
        for pointer in pointers(entry) {
            let (known, value) = (
                donors.entry(field_of(&pointer).to_owned()).or_default(),
                entry.pointer(&pointer).unwrap(),
            );
            known.extend((!known.contains(value)).then(|| value.clone()));
        }
    }
    donors
});

/// Of a long list or map, only the first entries.
fn pointers(value: &Value) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields
            .iter()
            .take(20)
            .map(|(key, it)| (key.replace('~', "~0").replace('/', "~1"), it))
            .collect(),
        Value::Array(items) => (0..8).map(|at| at.to_string()).zip(items).collect(),
        _ => Vec::new(),
    };
    let below = |(key, child): (String, &Value)| {
        [String::new()].into_iter().chain(pointers(child)).map(move |rest| format!("/{key}{rest}"))
    };
    children.into_iter().flat_map(below).collect()
}

fn field_of(pointer: &str) -> &str {
    pointer.rsplit('/').find(|it| it.parse::<usize>().is_err()).unwrap_or_default()
}

/// A copy whose names are its own.
fn renamed(value: &Value, number: usize) -> Value {
    let mut copy = value.clone();
    let names: Vec<_> = match &mut copy {
        Value::Object(fields) => {
            let is_name =
                |key: &str| ["name", "key", "topologyKey", "groupName", "hostPort"].contains(&key);
            fields.iter_mut().filter(|(key, _)| is_name(key)).map(|(_, it)| it).collect()
        }
        other => vec![other],
    };
    for name in names {
        *name = name.as_str().map_or((number + 1).into(), |it| format!("{it:.50}{number}").into());
    }
    copy
}

pub struct Mutator {
    pub random: ChaCha8Rng,
}

impl Mutator {
    pub fn new(seed: u64) -> Self {
        Self { random: ChaCha8Rng::seed_from_u64(seed) }
    }

    pub fn one_in(&mut self, times: u32) -> bool {
        self.random.random_ratio(1, times)
    }

    pub fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        choices.choose(&mut self.random).unwrap()
    }

    fn word(&mut self, words: &str) -> String {
        self.pick(&words.split_whitespace().collect::<Vec<_>>()).to_string()
    }

    /// Changes a few fields of an object, of those whose pointers begin with one of `within`.
    pub fn spoil(&mut self, object: &mut Value, within: &[&str]) {
        let group =
            object["apiVersion"].as_str().and_then(|it| it.split_once('/')).map_or("", |it| it.0);
        let is_strict = !group.contains('.')
            || group.ends_with(".k8s.io") && !group.ends_with("x-k8s.io")
            || group == "muster.sh";
        let before = object.clone();
        for _ in 0..*self.pick(&[1, 1, 1, 2, 3]) {
            let mut open = pointers(object);
            open.retain(|it| {
                within.iter().any(|start| it.starts_with(start)) && !FIXED.contains(&it.as_str())
            });
            if let Some(pointer) = open.choose(&mut self.random) {
                self.change(object, pointer, is_strict);
            }
        }
        for pointer in FIXED {
            let (above, key) = pointer.rsplit_once('/').unwrap();
            if !object["metadata"].is_object() {
                object["metadata"] = json!({});
            }
            let fields = object.pointer_mut(above).unwrap().as_object_mut().unwrap();
            fields.remove(key);
            fields.extend(before.pointer(pointer).map(|it| (key.to_owned(), it.clone())));
        }
        // Whatever the kind, the API server decodes its metadata.
        let is_texts = |it: &Value| {
            it.is_null() || it.as_object().is_some_and(|it| it.values().all(Value::is_string))
        };
        let meta = &object["metadata"];
        if !(is_texts(&meta["labels"]) && is_texts(&meta["annotations"]))
            || object.to_string().len() > LARGEST_OBJECT
        {
            *object = before;
        }
    }

    /// `is_strict` says that a schema bounds the lengths of names and the widths of numbers.
    fn change(&mut self, root: &mut Value, pointer: &str, is_strict: bool) {
        let is_metadata = pointer.starts_with("/metadata");
        let is_strict = (is_strict || is_metadata)
            && !pointer.contains("/annotations/")
            && !pointer.ends_with("/expression");
        let (above, key) = pointer.rsplit_once('/').unwrap();
        if self.one_in(8) {
            match root.pointer_mut(above).unwrap() {
                Value::Array(items) => _ = items.remove(key.parse().unwrap()),
                fields => {
                    _ = fields
                        .as_object_mut()
                        .unwrap()
                        .remove(&key.replace("~1", "/").replace("~0", "~"))
                }
            }
            return;
        }
        let value = root.pointer_mut(pointer).unwrap();
        let donor = DONORS.get(field_of(pointer)).map(|all| self.pick(all));
        let donor = donor.filter(|it| std::mem::discriminant(*it) == std::mem::discriminant(value));
        match (&mut *value, donor) {
            _ if !is_metadata && self.one_in(if is_strict { 60 } else { 12 }) => {
                *value = self.other_type()
            }
            (Value::Object(fields), Some(Value::Object(more))) if self.one_in(2) => {
                fields.extend(more.clone())
            }
            (Value::Object(_), _) if pointer == "/metadata" => {}
            (Value::Object(fields), _) => self.change_map(fields),
            (Value::Array(items), Some(Value::Array(more))) if self.one_in(4) => {
                items.extend(more.clone())
            }
            (Value::Array(items), _) => self.change_list(items),
            (_, Some(donor)) if self.one_in(4) => *value = donor.clone(),
            (Value::String(text), _) if pointer.contains("/labels/") => {
                *text = self
                    .text(text, true)
                    .chars()
                    .filter(|it| it.is_ascii_alphanumeric() || "-._".contains(*it))
                    .take(63)
                    .collect();
            }
            (Value::String(text), _) => *text = self.text(text, is_strict),
            (Value::Bool(flag), _) => *flag = !*flag,
            _ if self.one_in(if is_strict { 8 } else { 3 }) && !is_metadata => {
                *value = self.pick(&WIDE_NUMBERS).parse().unwrap()
            }
            _ => *value = (*self.pick(&NUMBERS)).into(),
        }
    }

    fn other_type(&mut self) -> Value {
        let depth = *self.pick(&[1, 115, 120, 124, 200]);
        let deep = (0..depth).fold(json!(1), |inner, _| Value::from_iter([("a", inner)]));
        self.pick(&[
            Value::Null,
            json!(true),
            json!(-1.5),
            json!("x"),
            json!([]),
            json!([[null]]),
            deep,
        ])
        .clone()
    }

    /// How many entries a list or map grows to.
    fn many(&mut self) -> usize {
        if self.one_in(100) { 20_000 } else { *self.pick(&[2, 2, 3, 10, 33, 70, 300, 1030]) }
    }

    fn change_list(&mut self, items: &mut Vec<Value>) {
        let Some(first) = items.first().cloned().filter(|_| !self.one_in(5)) else {
            return items.clear();
        };
        match self.random.random_range(0..3) {
            0 => items.shuffle(&mut self.random),
            1 => items.push(first),
            _ => {
                let most = LARGEST_OBJECT / 2 / (first.to_string().len() + 6);
                items.extend((0..self.many().min(most)).map(|number| renamed(&first, number)));
            }
        }
    }

    fn change_map(&mut self, fields: &mut Map<String, Value>) {
        let last = fields.iter().next_back().map(|(key, it)| (key.clone(), it.clone()));
        let Some((key, value)) = last.filter(|_| !self.one_in(4)) else { return fields.clear() };
        let most = LARGEST_OBJECT / 6 / (key.len() + value.to_string().len() + 8);
        fields.extend(
            (0..self.many().min(most)).map(|number| (format!("{key}{number}"), value.clone())),
        );
    }

    /// Mostly of the same form as it had.
    pub fn text(&mut self, text: &str, is_short: bool) -> String {
        let is_number = text.starts_with(|it: char| it.is_ascii_digit());
        match text.parse::<Value>() {
            _ if self.one_in(8) => self.pick(&ODD_TEXTS).to_string(),
            Ok(mut inner @ (Value::Object(_) | Value::Array(_)))
                if !pointers(&inner).is_empty() =>
            {
                let pointer = self.pick(&pointers(&inner)).clone();
                self.change(&mut inner, &pointer, false);
                inner.to_string()
            }
            _ if text.ends_with('Z') && is_number => self.word(TIMES),
            _ if text.ends_with(['s', 'm', 'h', 'd']) && is_number && self.one_in(2) => {
                self.word(DURATIONS)
            }
            _ if is_number && !self.one_in(8) => self.word(QUANTITIES),
            _ if self.one_in(3) => self.pick(&ODD_TEXTS).to_string(),
            _ if self.one_in(2) => format!("{text}é")
                .chars()
                .cycle()
                .take(if is_short { 253 } else { 100_000 })
                .collect(),
            _ => self.edited(text),
        }
    }

    /// With a run of its characters left out, doubled or replaced.
    pub fn edited(&mut self, text: &str) -> String {
        let chars: Vec<char> = text.chars().collect();
        let start = self.random.random_range(0..=chars.len());
        let end = chars.len().min(start + self.random.random_range(0..6));
        let run = String::from_iter(&chars[start..end]);
        let middle = match self.random.random_range(0..4) {
            0 => String::new(),
            1 => run.repeat(*self.pick(&[2, 2, 40])),
            _ => self.pick(&"09.-+eE/,:\"'\\()[]{}é\n".chars().collect::<Vec<_>>()).to_string(),
        };
        String::from_iter(&chars[..start]) + &middle + &String::from_iter(&chars[end..])
    }
}
