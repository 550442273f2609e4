//! Keeping unbound pods' rules in step with the anti-affinity of running pods.

use super::Engine;
use crate::model::{Interned, Labels, Name, Repulsion, Rules};
use crate::state::{Stage, Traits};

impl Engine {
    pub(super) fn repelled_from(&self, namespace: &Name, labels: &Labels) -> Vec<(Name, Name)> {
        self.repellers.domains(&self.ledger, labels, namespace, self.catalog.labels_of(namespace))
    }

    /// Brings the rules of unbound pods up to date with the repulsions that changed.
    pub(super) fn apply_repulsions(&mut self) {
        let changed = self.repellers.take_changed();
        if changed.is_empty() {
            return;
        }
        let affected = self.roster.pods.iter().filter(|(_, pod)| {
            let namespace = &pod.name.namespace;
            pod.member.as_ref().filter(|member| Stage::UNBOUND.contains(&member.stage)).is_some_and(
                |member| {
                    let repels = |each: &Interned<Repulsion>| {
                        each.repels(&member.labels, namespace, self.catalog.labels_of(namespace))
                    };
                    !member.traits.shape.rules.repelled_from.is_empty()
                        || changed.iter().any(repels)
                },
            )
        });
        for id in affected.map(|(id, _)| id).collect::<Vec<_>>() {
            let member = self.roster.member(id);
            let repelled_from =
                self.repelled_from(&self.roster.pods[id].name.namespace, &member.labels);
            let Traits { shape, terms, inherited } = Traits::clone(&member.traits);
            let rules = Rules { repelled_from, ..Rules::clone(&shape.rules) };
            let traits = self.intern_traits(shape.demand.clone(), rules, terms, inherited);
            self.change_traits(id, traits);
        }
    }
}
