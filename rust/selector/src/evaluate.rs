//! Walks the tree for one device.

use std::fmt::{self, Write};
use std::iter;

use bumpalo::Bump;
use bumpalo::collections::{String, Vec};

use crate::budget::Budget;
use crate::operators;
use crate::tree::{Element, Fold, Loop, Node};
use crate::value::Value::{self, *};
use crate::value::{Fault, Outcome};

/// The target of a call counts as its first argument.
pub const MAX_ARGUMENTS: usize = 4;

/// Applies the named function. Reading the arguments' text once is already paid for.
pub type Library = for<'a> fn(&Run<'a>, &str, &[Value<'a>]) -> Outcome<'a>;

pub struct Run<'a> {
    pub device: &'a dyn crate::Device,
    pub arena: &'a Bump,
    pub budget: Budget,
}

pub struct Binding<'a> {
    /// A fault counts only where the variable is read.
    value: Outcome<'a>,
    outer: Scope<'a>,
}

type Scope<'a> = Option<&'a Binding<'a>>;

impl<'a> Run<'a> {
    pub fn evaluate(&self, node: &'a Node, scope: Scope<'a>) -> Outcome<'a> {
        self.budget.spend(1)?;
        let evaluate = |node| self.evaluate(node, scope);
        match node {
            Node::Constant(value) => Ok(*value),
            Node::Text(text) => Ok(Text(text)),
            Node::Variable(index) => {
                let binding = iter::successors(scope, |binding| binding.outer).nth(*index);
                binding.expect("variables are resolved when compiling").value
            }
            Node::List(elements) => {
                self.list(elements.iter().filter_map(|e| self.element(e, scope).transpose()))
            }
            Node::Map(entries) => self.map(entries, scope),
            Node::Index { operands, optional } => {
                self.index(evaluate(&operands[0])?, evaluate(&operands[1])?, *optional)
            }
            Node::Call { library, name, arguments } => {
                self.call(arguments, scope, |values| library(self, name, values))
            }
            Node::Search { pattern, name, arguments } => {
                self.call(arguments, scope, |values| pattern.search(self, name, values))
            }
            Node::Logic { decisive, terms } => self.decide(*decisive, terms.iter().map(evaluate)),
            Node::Choice(parts) => {
                evaluate(&parts[if self.truth(evaluate(&parts[0]))? { 1 } else { 2 }])
            }
            Node::Bind(parts) => self.evaluate(&parts[1], self.bind(evaluate(&parts[0]), scope)),
            Node::IfPresent(parts) => match self.content(evaluate(&parts[0]))? {
                Some(value) => self.evaluate(&parts[1], self.bind(Ok(*value), scope)),
                None => Ok(Optional(None)),
            },
            Node::IfAbsent { operands, unwrap } => match self.content(evaluate(&operands[0]))? {
                Some(value) => Ok(if *unwrap { *value } else { Optional(Some(value)) }),
                None => evaluate(&operands[1]),
            },
            Node::Loop(spec) => self.repeat(spec, scope),
        }
    }

    fn element(&self, element: &'a Element, scope: Scope<'a>) -> Outcome<'a, Option<Value<'a>>> {
        let value = self.evaluate(&element.node, scope);
        if element.optional { Ok(self.content(value)?.copied()) } else { value.map(Some) }
    }

    fn map(&self, written: &'a [(Node, Element)], scope: Scope<'a>) -> Outcome<'a> {
        let mut entries = Vec::new_in(self.arena);
        for (key, element) in written {
            let key = self.evaluate(key, scope)?;
            // Comparing keys that are maps themselves would recurse without paying for its depth.
            if key.order(key).is_none() {
                return Err(self.mismatch("a map's key", &[key]));
            }
            entries.extend(self.element(element, scope)?.map(|value| (key, value)));
        }
        Ok(Map(entries.into_bump_slice()))
    }

    fn index(&self, within: Value<'a>, key: Value<'a>, optional: bool) -> Outcome<'a> {
        match within {
            // After one optional step, the rest of the path is optional too.
            Optional(None) => Ok(within),
            Optional(Some(within)) => Ok(self.optional(self.lookup(*within, key)?)),
            _ if optional => Ok(self.optional(self.lookup(within, key)?)),
            _ => self.lookup(within, key)?.ok_or_else(|| self.missing(within, key)),
        }
    }

    fn call(
        &self,
        arguments: &'a [Node],
        scope: Scope<'a>,
        function: impl FnOnce(&[Value<'a>]) -> Outcome<'a>,
    ) -> Outcome<'a> {
        let mut values = [Null; MAX_ARGUMENTS];
        for (value, argument) in values.iter_mut().zip(arguments) {
            *value = self.evaluate(argument, scope)?;
            if let Text(text) | Version(text) = value {
                self.budget.spend_on_text(text.len())?;
            }
        }
        function(&values[..arguments.len()])
    }

    /// A decisive term wins over a fault in any other, wherever it stands.
    fn decide(&self, decisive: bool, terms: impl Iterator<Item = Outcome<'a>>) -> Outcome<'a> {
        let mut undecided = Ok(Bool(!decisive));
        for term in terms {
            match self.truth(term) {
                Ok(truth) if truth == decisive => return Ok(Bool(decisive)),
                Ok(_) => {}
                Err(fault) => undecided = undecided.and(Err(fault)),
            }
        }
        undecided
    }

    fn repeat(&self, spec: &'a Loop, scope: Scope<'a>) -> Outcome<'a> {
        let (items, entries) = match self.evaluate(&spec.range, scope)? {
            List(items) => (items, &[][..]),
            map => (&[][..], self.entries(map)?),
        };
        // Paid in advance, since a loop goes on after a fault.
        self.budget.spend(items.len() + entries.len())?;
        let pairs = (0..).map(Int).zip(items.iter().copied()).chain(entries.iter().copied());
        let mut results = pairs.filter_map(|(key, value)| {
            let scope = if spec.pairs {
                self.bind(Ok(value), self.bind(Ok(key), scope))
            } else {
                self.bind(Ok(if items.is_empty() { key } else { value }), scope)
            };
            match spec.filter.as_ref().map(|filter| self.truth(self.evaluate(filter, scope))) {
                None | Some(Ok(true)) => Some(self.evaluate(&spec.body, scope)),
                Some(Ok(false)) => None,
                Some(Err(fault)) => Some(Err(fault)),
            }
        });
        match spec.fold {
            Fold::All => self.decide(false, results),
            Fold::Exists => self.decide(true, results),
            Fold::ExistsOne => results
                .try_fold(0, |count, result| Ok(count + usize::from(self.truth(result)?)))
                .map(|count| Bool(count == 1)),
            Fold::Collect => self.list(results),
        }
    }

    fn bind(&self, value: Outcome<'a>, outer: Scope<'a>) -> Scope<'a> {
        Some(self.arena.alloc(Binding { value, outer }))
    }

    fn truth(&self, outcome: Outcome<'a>) -> Outcome<'a, bool> {
        match outcome? {
            Bool(truth) => Ok(truth),
            other => Err(self.mismatch("a condition", &[other])),
        }
    }

    fn content(&self, outcome: Outcome<'a>) -> Outcome<'a, Option<&'a Value<'a>>> {
        match outcome? {
            Optional(content) => Ok(content),
            other => Err(self.mismatch("a test for presence", &[other])),
        }
    }

    pub fn optional(&self, content: Option<Value<'a>>) -> Value<'a> {
        Optional(content.map(|value| &*self.arena.alloc(value)))
    }

    pub fn list(&self, items: impl Iterator<Item = Outcome<'a>>) -> Outcome<'a> {
        let mut list = Vec::new_in(self.arena);
        for item in items {
            self.budget.spend(1)?;
            list.push(item?);
        }
        Ok(List(list.into_bump_slice()))
    }

    pub fn write(&self, words: fmt::Arguments) -> &'a str {
        let mut text = String::new_in(self.arena);
        text.write_fmt(words).expect("writing to memory cannot fail");
        text.into_bump_str()
    }

    pub fn mismatch(&self, name: &str, arguments: &[Value<'a>]) -> Fault<'a> {
        let kinds = arguments.iter().map(|value| value.kind()).collect::<std::vec::Vec<_>>();
        self.write(format_args!("{} cannot take ({})", operators::spelling(name), kinds.join(", ")))
    }
}
