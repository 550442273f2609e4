//! The terms that a template's pods will have, before there are any.

use muster_engine::Engine;
use muster_engine::model::{Name, Terms, Topology};

use super::seating::with_wishes;
use super::{Grouping, Layout, Own, Wishes};
use crate::dialect::Note;
use crate::names::quoted;

pub struct Prospect {
    /// With the rule for the whole job.
    pub terms: Terms,
    /// The rule for this template's pods alone.
    pub topology: Topology,
    pub min_parallelism: Option<u32>,
    pub notes: Vec<Note>,
}

impl Grouping {
    /// `class` is the template's PriorityClass, and `layout` has the job's.
    pub fn prospect(
        &self,
        (namespace, mut own, class): (&Name, Own, Option<&str>),
        (job, layout): (&Wishes, &Layout),
        engine: &Engine,
    ) -> Prospect {
        own.wishes = self.heeded(own.wishes);
        let topology = own.wishes.foreign.topology.take().unwrap_or_default();
        let mut wishes = own.wishes.clone().under(&self.heeded(job.clone()));
        let mut terms = own.terms.clone();
        match class
            .or(self.default_priority_class.as_deref())
            .map(|it| (it, engine.priority_class(it)))
        {
            Some((_, Some(class))) => {
                (terms.priority, terms.never_preempts) = (class.value, class.never_preempts);
            }
            Some((name, None)) => {
                let name = quoted(name);
                let flaw = format!(
                    "PriorityClass {name} not found, so its pods would be refused. Create it, or correct priorityClassName"
                );
                wishes.flaw.get_or_insert(flaw.into());
            }
            None => {}
        }
        let mut keys = wishes.keys();
        let standing = (&mut wishes, &mut terms);
        keys.protected = Some(
            self.standing((namespace, &own), Some(layout), false, standing, engine).is_protected,
        );
        keys.topology = keys.topology.map(|it| self.levels.resolve(&it).into());
        keys.segments = keys.segments.map(|it| self.levels.resolve_segments(&it).into());
        Prospect {
            topology: self.levels.resolve(&topology),
            min_parallelism: wishes.min_parallelism,
            notes: std::mem::take(&mut wishes.notes),
            terms: with_wishes(terms, wishes, keys),
        }
    }
}
