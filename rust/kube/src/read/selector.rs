//! Selectors of pods, volumes and nodes.

use std::collections::BTreeMap;

use muster_engine::model::{Name, NodeTerm, Operator, Requirement};
use serde::Deserialize;

use crate::names::quoted;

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
    fn operator(&self) -> Result<Operator, String> {
        let bound = || match &self.values[..] {
            [value] => value.parse().ok(),
            _ => None,
        };
        let operator = match self.operator.as_str() {
            "In" => Some(Operator::In(self.values.clone())),
            "NotIn" => Some(Operator::NotIn(self.values.clone())),
            "Exists" => Some(Operator::Exists),
            "DoesNotExist" => Some(Operator::DoesNotExist),
            "Gt" => bound().map(Operator::Above),
            "Lt" => bound().map(Operator::Below),
            _ => None,
        };
        operator.ok_or_else(|| {
            let (key, values) = (&self.key, quoted(&self.values.join(",")));
            format!("the node affinity {key} {} {values} cannot be read; Gt and Lt take one whole number", self.operator)
        })
    }
}

impl Selector {
    pub fn requirements(&self) -> Result<Vec<Requirement>, String> {
        let labels = self
            .match_labels
            .iter()
            .map(|(key, value)| Ok((key, Operator::In(vec![value.clone()]))));
        let expressions =
            self.match_expressions.iter().map(|each| Ok((&each.key, each.operator()?)));
        let requirement = |(key, operator): (&Name, _)| Requirement { key: key.clone(), operator };
        labels.chain(expressions).map(|each: Result<_, String>| each.map(requirement)).collect()
    }

    /// The API server admits only `metadata.name` as a field.
    pub fn node_term(&self) -> Result<NodeTerm, String> {
        let name = self.match_fields.iter().map(Expression::operator).collect::<Result<_, _>>()?;
        Ok(NodeTerm { labels: self.requirements()?, name })
    }
}

impl NodeSelector {
    pub fn terms(&self) -> impl Iterator<Item = Result<NodeTerm, String>> {
        let terms = self.node_selector_terms.iter().flatten().map(Selector::node_term);
        // An empty term matches no node.
        terms.filter(|term| *term != Ok(NodeTerm::default()))
    }
}

pub fn is_in(key: &str, values: impl IntoIterator<Item = impl Into<Name>>) -> Requirement {
    Requirement {
        key: key.into(),
        operator: Operator::In(values.into_iter().map(Into::into).collect()),
    }
}
