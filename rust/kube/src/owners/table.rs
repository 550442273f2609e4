//! The kinds that own pods, as rows of field paths. `config/owners.py` says what each column means.

use std::collections::BTreeMap;

use muster_engine::model::Name;
use serde::Deserialize;
use serde_json::Value;

/// As JSON.
pub const BUILT_IN_KINDS: &str = include_str!("kinds.json");

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OwnerKind {
    pub api_version: Name,
    pub kind: Name,
    pub plural: Name,
    pub gang: Option<When>,
    #[serde(default)]
    pub roles: Vec<RoleRow>,
    #[serde(default)]
    pub role_labels: Vec<Name>,
    #[serde(default)]
    pub minimum: Vec<Path>,
    pub gang_label: Option<Name>,
    pub segment_size: Option<Path>,
    #[serde(default)]
    pub one_by_one_if: Vec<Condition>,
    pub queue: Option<Path>,
    pub priority_class: Option<Path>,
    pub suspend: Option<Path>,
    #[serde(default)]
    pub suspend_if: Vec<Condition>,
    #[serde(default)]
    pub finished_if: Vec<Condition>,
    pub managed_by: Option<Condition>,
    pub makes: Option<Product>,
    #[serde(default)]
    pub makes_jobs: bool,
}

/// The object that makes the pods of an owner which has no roles itself.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Product {
    pub kind: Name,
    /// Without it, the spec is known only from the object that is made.
    pub spec: Option<Path>,
}

/// When an owner's pods are a gang, besides when they ask for a minimum or a topology.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum When {
    Always,
    /// If they name Muster itself. The schedulers that it stands in for would start them one by one.
    #[serde(rename = "whenAddressed")]
    Addressed,
    OnRequest,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct RoleRow {
    pub name: Name,
    pub at: Option<Path>,
    pub each: Option<Path>,
    pub name_at: Option<Path>,
    pub labels: BTreeMap<Name, Name>,
    pub template: Option<Path>,
    pub replica_template: Option<Path>,
    pub scheduler: Option<Path>,
    pub replicas: Vec<Path>,
    pub default_replicas: Option<u32>,
    pub min_replicas: Option<Path>,
    pub pods_each: Vec<Path>,
    pub completions: Option<Path>,
    pub statuses: Option<Path>,
    pub replica_label: Option<Name>,
    pub skip_if: Vec<Condition>,
    pub elastic_if: Vec<Condition>,
    pub later_if: Vec<Condition>,
    pub after: Option<Path>,
    pub first_alone_if: Vec<Condition>,
}

/// Keys joined by dots. The last key may have dots of its own.
#[derive(Clone, Deserialize)]
pub struct Path(pub Name);

/// The way to a field of one object, by its own keys and by places in lists.
pub type Keys = Vec<Name>;

/// `PATH`, `!PATH` or `PATH=VALUE`.
#[derive(Deserialize)]
pub struct Condition(pub Name);

fn find<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    let key = |key: &str| {
        let fields = value.as_object()?;
        // Kubeflow takes the names of roles in any case.
        let alike = || fields.iter().find(|(other, _)| other.eq_ignore_ascii_case(key));
        fields.get(key).or_else(|| Some(alike()?.1))
    };
    let below = || path.split_once('.').and_then(|(first, rest)| find(key(first)?, rest));
    key(path).or_else(below).filter(|found| !found.is_null())
}

/// What Go leaves out of an object.
pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(true) | Value::Number(_) => false,
    }
}

impl Path {
    /// `None` for a field that is blank.
    pub fn find<'a>(&self, value: &'a Value) -> Option<&'a Value> {
        find(value, &self.0).filter(|found| !is_blank(found))
    }

    pub fn text(&self, value: &Value) -> Option<Name> {
        self.find(value)?.as_str().map(Name::from)
    }

    /// As far as the object has the field, in its own spelling.
    pub fn keys(&self, mut value: &Value) -> Keys {
        let step = |key: &str| {
            let mut fields = value.as_object().into_iter().flatten();
            let found = value.get(key).map(|it| (key, it));
            let found = found.or_else(|| {
                fields.find(|(own, _)| own.eq_ignore_ascii_case(key)).map(|(own, it)| (&**own, it))
            });
            let key = found.map_or(key, |(own, _)| own).into();
            value = found.map_or(&Value::Null, |(_, below)| below);
            key
        };
        self.0.split('.').map(step).collect()
    }

    /// The merge patch that sets the field.
    pub fn patch(&self, value: Value) -> Value {
        self.0.rsplit('.').fold(value, |below, key| Value::from_iter([(key, below)]))
    }

    pub fn is_there(&self, value: &Value) -> bool {
        find(value, &self.0).is_some()
    }
}

impl Condition {
    /// For one of the form `PATH=VALUE`.
    pub fn parts(&self) -> Option<(Path, &str)> {
        self.0.split_once('=').map(|(path, value)| (Path(path.into()), value))
    }

    /// Its path is looked for in each of `scopes` in turn.
    pub fn holds(&self, scopes: &[&Value]) -> bool {
        let (is_denied, test) = self.0.strip_prefix('!').map_or((false, &*self.0), |it| (true, it));
        let (path, wanted) = test.split_once('=').map_or((test, None), |(at, is)| (at, Some(is)));
        let found = scopes.iter().find_map(|scope| find(scope, path));
        let is_wanted = |found: &Value| match (wanted, found) {
            (None, _) => !is_blank(found),
            (Some(wanted), Value::String(text)) => text == wanted,
            (Some(wanted), _) => wanted.parse::<Value>().is_ok_and(|wanted| wanted == *found),
        };
        found.is_some_and(is_wanted) != is_denied
    }
}

impl OwnerKind {
    /// The row of `batch/v1` Jobs.
    pub const JOB: usize = 0;

    /// The built-in rows, and then the operator's. One of theirs for the same kind and version replaces it.
    pub fn table(added: Vec<Self>) -> Vec<Self> {
        let mut table: Vec<Self> =
            serde_json::from_str(BUILT_IN_KINDS).expect("the rows are well formed");
        for row in added {
            match table.iter().position(|known| known.is(&row.api_version, &row.kind)) {
                Some(index) => table[index] = row,
                None => table.push(row),
            }
        }
        table
    }

    pub fn is(&self, api_version: &str, kind: &str) -> bool {
        self.api_version == api_version && self.kind == kind
    }

    /// Whatever the version.
    pub fn is_like(&self, api_version: &str, kind: &str) -> bool {
        self.kind == kind && self.api_version.split('/').next() == api_version.split('/').next()
    }

    /// Whether this object of the kind can wait suspended, and tells what pods it will have.
    pub fn can_be_admitted(&self, object: &Value) -> bool {
        self.suspend.is_some()
            && self.suspend_if.iter().all(|condition| condition.holds(&[object]))
            && (self.makes.is_some() || !self.roles.is_empty())
    }

    pub fn when(&self) -> When {
        self.gang.unwrap_or(if self.roles.is_empty() { When::OnRequest } else { When::Always })
    }
}
