//! Counting volumes against a node's limits.

use itertools::Itertools;

use super::{Allocation, AllocationId, Ledger, NodeId, Sighting, Tenure};
use crate::model::{Attachment, Name, Span, Time};

/// The volume of a pod that has just left its node.
pub struct Detaching {
    attachment: Attachment,
    /// For how long its going is counted on. It is set by the step that first sees the entry.
    until: Option<Time>,
}

impl Ledger {
    /// The driver whose limit these volumes would pass on a node, if the `gone` were not there.
    pub fn attach_overrun<'s>(
        &'s self,
        wanted: &[Attachment],
        node: NodeId,
        tenure: Tenure,
        gone: &[AllocationId],
    ) -> Option<&'s Name> {
        let overrun = |tenure| self.attach_overrun_in_one_view(wanted, node, tenure, gone);
        match tenure {
            // The volume of a terminating pod is no new one now, but it is later, when its place
            // may be promised.
            Tenure::Staying => overrun(Tenure::Leaving).or_else(|| overrun(Tenure::Held)),
            _ => overrun(tenure),
        }
    }

    fn attach_overrun_in_one_view<'s>(
        &'s self,
        wanted: &[Attachment],
        node: NodeId,
        tenure: Tenure,
        gone: &[AllocationId],
    ) -> Option<&'s Name> {
        let (storage, name) = (&self.storage, &self[node].name);
        let limits = storage.limits.get(name).filter(|_| !wanted.is_empty())?;
        let (mut attached, mut going) = (Vec::new(), Vec::new());
        for (id, other) in self.counted_on(node) {
            let counts = !gone.contains(&id)
                && other.tenure.views().any(|view| tenure.views().contains(&view));
            let is_bound = other.sighting != Sighting::Unbound;
            let volumes = other.company.iter().flat_map(|company| &company.attachments);
            if counts {
                attached.extend(volumes)
            } else if is_bound {
                going.extend(volumes)
            }
        }
        going.extend(
            storage.detaching.get(&node).into_iter().flatten().map(|each| &each.attachment),
        );
        let objects =
            storage.attached_to.get(name).into_iter().flat_map(|objects| objects.values());
        let shown = objects.filter_map(|volume| storage.volumes.get(volume)?.attachment.as_ref());
        attached.extend(shown.filter(|each| tenure != Tenure::Held || !going.contains(each)));
        let attached = attached.into_iter().sorted_unstable().dedup().collect_vec();
        let is_passed = |(driver, most): &&(Name, u32)| {
            let is_its = |each: &&Attachment| each.driver == *driver;
            let new = wanted.iter().filter(is_its).filter(|each| !attached.contains(each)).count();
            new > 0 && attached.iter().copied().filter(is_its).count() + new > *most as usize
        };
        limits.iter().find(is_passed).map(|(driver, _)| driver)
    }

    pub(super) fn note_unmounted(
        &mut self,
        Allocation { node, company, sighting, .. }: &Allocation,
    ) {
        let is_counted = *sighting != Sighting::Unbound
            && self.storage.attached_to.contains_key(&self[*node].name);
        for attachment in
            company.iter().filter(|_| is_counted).flat_map(|company| &company.attachments)
        {
            self.storage
                .detaching
                .entry(*node)
                .or_default()
                .push(Detaching { attachment: attachment.clone(), until: None });
        }
    }

    /// Stops counting on the detachments that have taken too long, and returns when the next will
    /// have.
    pub fn give_up_on_detachments(&mut self, now: Time, timeout: Span) -> Option<Time> {
        let mut overdue = Vec::new();
        self.storage.detaching.retain(|&node, volumes| {
            let before = volumes.len();
            volumes.retain_mut(|each| *each.until.get_or_insert(now + timeout) > now);
            overdue.extend((volumes.len() < before).then_some(node));
            !volumes.is_empty()
        });
        self.storage.is_stirred |= !overdue.is_empty();
        overdue.into_iter().sorted().for_each(|node| self.rejudge(node));
        self.storage.detaching.values().flatten().filter_map(|each| each.until).min()
    }
}
