//! Selectors of pods, volumes and nodes.

use std::collections::BTreeMap;

use itertools::Itertools;
use muster_engine::model::{Name, NodeTerm, Operator, Requirement};
use serde::Deserialize;

use crate::names::{quoted, shortened};

/// The keys and values of one selector, or of all that one pod has. Enough to list every node of a cluster.
pub const MOST_ENTRIES: usize = 20_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeSelector {
    node_selector_terms: Option<Vec<Selector>>,
}

/// A label selector, or a term of a node selector.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    match_labels: BTreeMap<Name, Name>,
    match_expressions: Vec<Expression>,
    match_fields: Vec<Expression>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Expression {
    key: Name,
    operator: Name,
    values: Vec<Name>,
}

impl Expression {
    fn operator(&self) -> Option<Operator> {
        let bound = || self.values.iter().exactly_one().ok()?.parse().ok();
        match self.operator.as_str() {
            "In" => Some(Operator::In(self.values.clone())),
            "NotIn" => Some(Operator::NotIn(self.values.clone())),
            "Exists" => Some(Operator::Exists),
            "DoesNotExist" => Some(Operator::DoesNotExist),
            "Gt" => bound().map(Operator::Above),
            "Lt" => bound().map(Operator::Below),
            _ => None,
        }
    }
}

impl Selector {
    fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.match_expressions.iter().chain(&self.match_fields)
    }

    /// Its keys and values.
    pub fn entries(&self) -> usize {
        2 * self.match_labels.len()
            + self.expressions().map(|it| 1 + it.values.len()).sum::<usize>()
    }

    /// The error is to follow the name of the selector's field.
    pub fn requirements(&self) -> Result<Vec<Requirement>, String> {
        if self.entries() > MOST_ENTRIES {
            return Err(format!("has more than {MOST_ENTRIES} keys and values"));
        }
        let labels = self.match_labels.iter().map(|(key, value)| Some(is_in(key, [value.clone()])));
        let read =
            |it: &Expression| Some(Requirement { key: it.key.clone(), operator: it.operator()? });
        let all: Option<_> = labels.chain(self.match_expressions.iter().map(read)).collect();
        all.ok_or_else(|| "has an operator other than In, NotIn, Exists and DoesNotExist".into())
    }

    /// The API server admits only `metadata.name` as a field.
    pub fn node_term(&self) -> Result<NodeTerm, String> {
        if let Some(Expression { key, operator, values }) =
            self.expressions().find(|it| it.operator().is_none())
        {
            let (test, values) =
                (shortened(&format!("{key} {operator}"), 400), quoted(&values.join(",")));
            return Err(format!(
                "the node affinity {test} {values} cannot be read; Gt and Lt take one whole number"
            ));
        }
        let labels =
            self.requirements().map_err(|problem| format!("the node affinity {problem}"))?;
        Ok(NodeTerm {
            labels,
            name: self.match_fields.iter().filter_map(Expression::operator).collect(),
        })
    }
}

impl NodeSelector {
    pub fn selectors(&self) -> impl Iterator<Item = &Selector> {
        self.node_selector_terms.iter().flatten()
    }

    pub fn terms(&self) -> impl Iterator<Item = Result<NodeTerm, String>> {
        // An empty term matches no node.
        self.selectors().map(Selector::node_term).filter(|term| *term != Ok(NodeTerm::default()))
    }
}

pub fn is_in(key: &str, values: impl IntoIterator<Item = impl Into<Name>>) -> Requirement {
    Requirement {
        key: key.into(),
        operator: Operator::In(values.into_iter().map(Into::into).collect()),
    }
}
