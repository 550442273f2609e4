//! The crowds that pods select by labels, so that each pod can be told which it is in.

use rustc_hash::{FxHashMap, FxHashSet};

use super::label_index::LabelIndex;
use crate::model::{Crowd, Interned, Labels, Name, PodSelector, Requirement};

#[derive(Default)]
pub struct CrowdIndex(LabelIndex<Interned<Crowd>>);

fn selectors(crowd: &Crowd) -> &[PodSelector] {
    match crowd {
        Crowd::Selected(selectors) => selectors,
        Crowd::Claim(_) | Crowd::Disk(_) => &[],
    }
}

/// Any one of a crowd's selectors will do for filing it.
fn filed_by(crowd: &Crowd) -> &[Requirement] {
    selectors(crowd).first().map_or(&[], |first| &first.pods)
}

impl CrowdIndex {
    pub fn of_pod<'a>(
        &'a self,
        labels: &'a Labels,
        namespace: &'a Name,
        namespace_labels: impl 'a + Fn() -> &'a Labels,
    ) -> impl Iterator<Item = &'a Interned<Crowd>> {
        self.0.candidates(labels).filter(move |crowd| {
            selectors(crowd).iter().all(|each| each.selects(labels, namespace, namespace_labels()))
        })
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Crowds whose members may have changed.
pub struct Changed {
    pub crowds: FxHashSet<Interned<Crowd>>,
    /// Of those that some pod is still tied to.
    pub index: CrowdIndex,
    /// `None` if they may be in any.
    pub namespaces: Option<FxHashSet<Name>>,
}

#[derive(Default)]
pub struct Selectors {
    /// How many ties there are to each.
    ties: FxHashMap<Interned<Crowd>, u32>,
    pub index: CrowdIndex,
    changed: FxHashSet<Interned<Crowd>>,
}

impl Selectors {
    pub fn add(&mut self, crowd: &Interned<Crowd>) {
        if selectors(crowd).is_empty() {
            return;
        }
        let ties = self.ties.entry(crowd.clone()).or_default();
        *ties += 1;
        if *ties == 1 {
            self.index.0.insert(filed_by(crowd), crowd);
            self.changed.insert(crowd.clone());
        }
    }

    pub fn remove(&mut self, crowd: &Interned<Crowd>) {
        let Some(ties) = self.ties.get_mut(crowd) else { return };
        *ties -= 1;
        if *ties == 0 {
            self.ties.remove(crowd);
            self.index.0.remove(filed_by(crowd), crowd);
            self.changed.insert(crowd.clone());
        }
    }

    pub fn note_relabelled_namespace(&mut self) {
        self.changed.extend(self.ties.keys().filter(|crowd| spans_namespaces(crowd)).cloned());
    }

    pub fn has_changed(&self) -> bool {
        !self.changed.is_empty()
    }

    pub fn take_changed(&mut self) -> Option<Changed> {
        let crowds = Some(std::mem::take(&mut self.changed)).filter(|crowds| !crowds.is_empty())?;
        let mut index = CrowdIndex::default();
        crowds
            .iter()
            .filter(|crowd| self.ties.contains_key(crowd))
            .for_each(|crowd| index.0.insert(filed_by(crowd), crowd));
        let named = crowds.iter().flat_map(|crowd| selectors(crowd));
        let namespaces = (!crowds.iter().any(|crowd| spans_namespaces(crowd)))
            .then(|| named.flat_map(|each| each.namespaces.iter().cloned()).collect());
        Some(Changed { crowds, index, namespaces })
    }
}

fn spans_namespaces(crowd: &Crowd) -> bool {
    selectors(crowd).iter().any(|each| each.namespace_labels.is_some())
}
