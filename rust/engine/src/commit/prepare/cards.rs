//! The register of shared cards and their holders.
//!
//! ```text
//! Starting -> Ready -> Closing -> (gone, once neither its holder nor a sharer is left)
//!     '________________^
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;

use crate::commit::HolderFault;
use crate::model::{Name, Time};
use crate::state::{AllocationId, CardId, NodeId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CardState {
    /// Its holder has not reported a device. The clock starts when the holder exists.
    Starting {
        since: Option<Time>,
    },
    Ready,
    /// It takes no more sharers, and those that it has must go. With no fault, it was idle, or
    /// its GPU was taken before its holder was made.
    Closing(Option<HolderFault>),
}

/// How far a holder pod has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Presence {
    Unsent,
    /// A request to make it has been sent, so it may exist.
    Requested,
    Exists,
    Terminating,
}

#[derive(Clone, Debug)]
pub struct Holder {
    pub name: Name,
    /// Known once the pod has been seen.
    pub uid: Option<Name>,
    pub allocation: AllocationId,
    pub presence: Presence,
}

#[derive(Clone, Debug)]
pub struct Card {
    pub node: NodeId,
    pub device: Option<Name>,
    pub holder: Option<Holder>,
    pub state: CardState,
    /// A pod has been bound to it.
    pub was_used: bool,
    /// Its pods have been told that they wait for it.
    pub was_slow: bool,
}

impl Card {
    pub fn is_closing(&self) -> bool {
        matches!(self.state, CardState::Closing(_))
    }
}

#[derive(Default)]
pub struct Cards {
    cards: BTreeMap<CardId, Card>,
    by_node: BTreeSet<(NodeId, CardId)>,
    by_holder_name: FxHashMap<Name, CardId>,
    by_holder_uid: FxHashMap<Name, CardId>,
    stale: BTreeSet<CardId>,
    /// Cards that had no sharers when last reviewed.
    pub idle: BTreeSet<CardId>,
    /// Until when each node is suspect. The time is set by the step that first sees the entry.
    pub suspects: FxHashMap<NodeId, Option<Time>>,
    /// When a holder last told which card it has.
    pub last_report: Time,
}

impl Index<CardId> for Cards {
    type Output = Card;
    fn index(&self, id: CardId) -> &Card {
        &self.cards[&id]
    }
}

impl IndexMut<CardId> for Cards {
    fn index_mut(&mut self, id: CardId) -> &mut Card {
        self.cards.get_mut(&id).expect("the card is registered")
    }
}

impl Cards {
    pub fn all(&self) -> impl Iterator<Item = &Card> {
        self.cards.values()
    }

    pub fn on(&self, node: NodeId) -> impl Iterator<Item = CardId> {
        self.by_node
            .range((node, CardId::FIRST)..)
            .take_while(move |(other, _)| *other == node)
            .map(|(_, id)| *id)
    }

    pub fn any_on(&self, node: NodeId) -> bool {
        self.on(node).next().is_some()
    }

    /// The card with this device; one that is not closing, if there is such.
    pub fn with_device(&self, node: NodeId, device: &Name) -> Option<CardId> {
        let matching = self.on(node).filter(|&id| self[id].device.as_ref() == Some(device));
        matching.min_by_key(|&id| self[id].is_closing())
    }

    pub fn with_holder_name(&self, name: &str) -> Option<CardId> {
        self.by_holder_name.get(name).copied()
    }

    pub fn with_holder_uid(&self, uid: &str) -> Option<CardId> {
        self.by_holder_uid.get(uid).copied()
    }

    pub fn is_ready(&self, id: CardId) -> bool {
        self[id].state == CardState::Ready
    }

    pub fn add(&mut self, id: CardId, node: NodeId, device: Option<Name>, state: CardState) {
        self.cards.insert(
            id,
            Card { node, device, holder: None, state, was_used: false, was_slow: false },
        );
        self.by_node.insert((node, id));
        self.touch(id);
    }

    pub fn remove(&mut self, id: CardId) {
        if let Some(card) = self.cards.remove(&id) {
            self.by_node.remove(&(card.node, id));
            self.stale.remove(&id);
            self.idle.remove(&id);
        }
    }

    /// Returns the holder that the card had.
    pub fn set_holder(&mut self, id: CardId, holder: Option<Holder>) -> Option<Holder> {
        let before = self[id].holder.take();
        if let Some(Holder { name, uid, .. }) = &before {
            self.by_holder_name.remove(name);
            uid.as_ref().map(|uid| self.by_holder_uid.remove(uid));
        }
        if let Some(Holder { name, uid, .. }) = &holder {
            self.by_holder_name.insert(name.clone(), id);
            self.by_holder_uid.extend(uid.clone().map(|uid| (uid, id)));
        }
        self[id].holder = holder;
        self.touch(id);
        before
    }

    /// A holder never goes back.
    pub fn advance_holder(&mut self, id: CardId, presence: Presence) {
        if let Some(holder) = &mut self[id].holder {
            holder.presence = holder.presence.max(presence);
        }
        self.touch(id);
    }

    pub fn note_use(&mut self, id: CardId) {
        self[id].was_used = true;
        self.touch(id);
    }

    /// Asks for a card, if it still exists, to be reviewed.
    pub fn touch(&mut self, id: CardId) {
        if self.cards.contains_key(&id) {
            self.stale.insert(id);
        }
    }

    pub fn touch_all(&mut self) {
        self.stale.extend(self.cards.keys());
    }

    pub fn next_stale(&mut self) -> Option<CardId> {
        self.stale.pop_first()
    }

    pub fn any_idle(&self) -> bool {
        !self.idle.is_empty()
    }

    pub fn has_work(&self) -> bool {
        !self.stale.is_empty() || self.any_idle()
    }
}
