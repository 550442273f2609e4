//! CEL selectors, as conditions that the engine can test devices with.

use std::sync::{Arc, OnceLock};

use muster_engine::model::{Attribute, Device, Name, Selector};
use serde::Deserialize;

use crate::names::{one_line, quoted};
use crate::quantity;

/// On one device, for all the selectors of one object. Each of them gets an equal part.
const STEPS_TOGETHER: usize = 4 * muster_selector::STEPS;

#[derive(Deserialize)]
pub struct RawSelector {
    cel: Option<Expression>,
}

#[derive(Deserialize)]
struct Expression {
    expression: Name,
}

impl RawSelector {
    /// It is compiled when it is first used, since thousands of claims may have the same. `owner` is for messages,
    /// and has `count` selectors in all.
    pub fn read(self, owner: String, count: usize) -> Selector {
        let steps = (STEPS_TOGETHER / count).min(muster_selector::STEPS);
        let text = self.cel.map(|cel| cel.expression);
        let (program, verdict) = (OnceLock::new(), OnceLock::new());
        let source = text.clone();
        let test = move |device: &Device| {
            let Some(source) = &source else {
                return Err(format!(
                    "{owner} has a selector that is not CEL, which Muster does not support"
                ));
            };
            let failure = |cause: &str| {
                format!(
                    "{owner} has the selector {}, which cannot be used: {}",
                    quoted(source),
                    one_line(cause, 200)
                )
            };
            let program = program
                .get_or_init(|| {
                    muster_selector::Selector::compile(source).map(|it| it.within(steps))
                })
                .as_ref()
                .map_err(|cause| failure(cause))?;
            // What is too costly on one device is not tried on thousands more.
            if let Some(message) = verdict.get() {
                return Err(String::clone(message));
            }
            program.matches(&Subject(device)).map_err(|cause| {
                match cause == program.too_costly() {
                    true if steps < muster_selector::STEPS => verdict.get_or_init(|| failure(&format!("{cause}, which is its part of the {STEPS_TOGETHER} that the selectors share"))).clone(),
                    true => verdict.get_or_init(|| failure(&cause)).clone(),
                    false => failure(&cause),
                }
            })
        };
        Selector { text: text.unwrap_or_default().as_str().into(), steps, test: Arc::new(test) }
    }
}

struct Subject<'a>(&'a Device);

impl muster_selector::Device for Subject<'_> {
    fn driver(&self) -> &str {
        &self.0.driver
    }

    fn allows_multiple_allocations(&self) -> bool {
        self.0.is_shareable
    }

    fn attribute(&self, index: usize) -> Option<(&str, &str, muster_selector::Attribute<'_>)> {
        let (name, value) = self.0.attributes.get(index)?;
        let value = match value {
            Attribute::Bool(value) => muster_selector::Attribute::Bool(*value),
            Attribute::Int(value) => muster_selector::Attribute::Int(*value),
            Attribute::Text(value) => muster_selector::Attribute::Text(value),
            Attribute::Version(value) => muster_selector::Attribute::Version(value),
        };
        Some((&name.domain, &name.id, value))
    }

    fn capacity(&self, index: usize) -> Option<(&str, &str, i128)> {
        let capacity = self.0.capacities.get(index)?;
        Some((
            &capacity.qualified.domain,
            &capacity.qualified.id,
            capacity.total.nanos().cast_signed(),
        ))
    }

    fn quantity(&self, text: &str) -> Option<i128> {
        quantity::parse(text).map(|amount| amount.nanos().cast_signed())
    }
}
