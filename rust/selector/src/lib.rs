//! The CEL selectors of dynamic resource allocation. An expression is compiled once to a small
//! tree, which is then evaluated against each device on a budget of steps.
//!
//! Types are checked only as values meet, since the API server has checked the expression already.

mod budget;
mod evaluate;
mod kubernetes;
mod lists;
mod maps;
mod operators;
mod pattern;
mod text;
mod tree;
mod value;

use std::cell::Cell;

use bumpalo::Bump;

use budget::Budget;
use evaluate::Run;
use tree::Node;
use value::Value;

/// The most that a selector is ever given on one device.
pub const STEPS: usize = 5000;

thread_local! {
    /// Kept from one device to the next, so that an evaluation seldom calls the allocator.
    static ARENA: Cell<Bump> = Cell::default();
}

#[derive(Debug)]
pub struct Selector {
    tree: Node,
    steps: usize,
}

impl Selector {
    /// The error is a short sentence fragment for users, such as
    /// `it calls url, which Muster does not support`.
    pub fn compile(expression: &str) -> Result<Self, String> {
        tree::compile(expression).map(|tree| Self { tree, steps: STEPS })
    }

    /// With a smaller budget than [`STEPS`].
    pub fn within(self, steps: usize) -> Self {
        Self { steps: steps.min(STEPS), ..self }
    }

    /// The error of [`Self::matches`] for a selector that runs out of steps.
    pub fn too_costly(&self) -> String {
        format!("it takes more than {} steps", self.steps)
    }

    /// The error is a short fragment, such as `no attribute "gpu.nvidia.com/model"`.
    pub fn matches(&self, device: &dyn Device) -> Result<bool, String> {
        let mut arena = ARENA.take();
        let run = Run { device, arena: &arena, budget: Budget::new(self.steps) };
        let verdict = match run.evaluate(&self.tree, None) {
            // Checked here, because CEL has many ways to ignore an error.
            _ if run.budget.is_overdrawn() => Err(self.too_costly()),
            Ok(Value::Bool(verdict)) => Ok(verdict),
            Ok(other) => Err(format!("its result is of type {}, not bool", other.kind())),
            Err(fault) => Err(fault.to_owned()),
        };
        arena.reset();
        ARENA.set(arena);
        verdict
    }
}

pub trait Device {
    fn driver(&self) -> &str;
    fn allows_multiple_allocations(&self) -> bool;
    /// Names are already split into domain and identifier. At most 32 of both kinds together.
    fn attribute(&self, index: usize) -> Option<(&str, &str, Attribute<'_>)>;
    /// In billionths of the unit.
    fn capacity(&self, index: usize) -> Option<(&str, &str, i128)>;
    /// Reads a Kubernetes quantity without a sign, in billionths.
    fn quantity(&self, text: &str) -> Option<i128>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attribute<'a> {
    Bool(bool),
    Int(i64),
    Text(&'a str),
    Version(&'a str),
}
