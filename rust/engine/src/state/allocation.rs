//! An entry in the ledger: the room of a pod, of a holder, or of a hold.

use smallvec::SmallVec;

use super::{CardId, Grants, NodeId, PodId, Provision, Sighting, Tenure};
use crate::model::{Company, Demand, Interned, Name};

slotmap::new_key_type! { pub struct AllocationId; }

/// Whose quota an allocation comes out of.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Account {
    pub queue: Name,
    /// Not preemptible.
    pub protected: bool,
    /// Set if the queue is shared between users or namespaces.
    pub tenant: Option<Name>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allocation {
    pub node: NodeId,
    pub demand: Interned<Demand>,
    /// A sharer's cards, or a holder's card.
    pub cards: SmallVec<[CardId; 2]>,
    pub account: Option<Account>,
    pub tenure: Tenure,
    pub pod: Option<PodId>,
    pub company: Option<Interned<Company>>,
    /// For those of its claims that are not bound.
    pub provisions: Vec<Provision>,
    /// The devices of its pod's claims.
    pub grants: Grants,
    pub sighting: Sighting,
    /// The cluster shows its pod as terminating.
    pub is_deleted: bool,
}

impl Allocation {
    pub fn new(
        node: NodeId,
        demand: Interned<Demand>,
        cards: SmallVec<[CardId; 2]>,
        tenure: Tenure,
    ) -> Self {
        Self {
            node,
            demand,
            cards,
            tenure,
            account: None,
            pod: None,
            company: None,
            provisions: Vec::new(),
            grants: Grants::default(),
            sighting: Sighting::Unbound,
            is_deleted: false,
        }
    }

    pub(super) fn is_holder(&self) -> bool {
        self.demand.share.is_none() && !self.cards.is_empty()
    }

    /// It keeps the provisions of the claims that are still not bound.
    pub fn set_company(&mut self, company: Option<Interned<Company>>) {
        let unbound = company.as_ref().map_or(&[][..], |company| &company.unbound);
        self.provisions.retain(|each| unbound.contains(&each.claim));
        self.company = company;
    }
}
