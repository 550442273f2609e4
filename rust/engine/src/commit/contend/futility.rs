//! Sharing a failed search among lines that differ only in their time limits.
//!
//! Users choose limits freely, so there can be thousands of such lines. A limit bears on a search
//! only through the holds that it lets the work pass.

use rustc_hash::FxHashMap;

use crate::commit::Engine;
use crate::evict::{Search, Tab};
use crate::model::Stay;
use crate::share::Ask;
use crate::state::{AllocationId, LineId, Ticket, Turn};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Question {
    Claim,
    Gather,
}

/// Good for one step, and within it for one state of affairs.
#[derive(Default)]
pub(crate) struct Futility {
    affairs: u64,
    failures: FxHashMap<(Question, Ask, i32, Vec<AllocationId>), Tab>,
}

impl Engine {
    /// As [`Engine::search`], unless the like of it has just found nothing.
    pub(crate) fn search_once<T>(
        &mut self,
        (id, ticket): (LineId, Ticket),
        question: Question,
        lifted: Vec<AllocationId>,
        find: impl FnOnce(&mut Search<'_, '_>) -> Option<T>,
    ) -> (Option<T>, Tab) {
        let (ask, affairs) = (&self.lines[id].ask, self.affairs());
        let is_shared = ask.only_for.is_none()
            && ticket.turn() == Turn::Start
            && self.roster[ticket.workload].claim.is_none();
        if !is_shared {
            return self.search(id, ticket, &lifted, find);
        }
        if std::mem::replace(&mut self.futility.affairs, affairs) != affairs {
            self.futility.failures.clear();
        }
        let key =
            (question, Ask { stay: Stay::default(), ..ask.clone() }, ticket.priority.0, lifted);
        if let Some(&tab) = self.futility.failures.get(&key) {
            return (None, Tab { work: key.3.len() as u64, ..tab });
        }
        let (found, tab) = self.search(id, ticket, &key.3, find);
        if found.is_none() {
            self.futility.failures.insert(key, tab);
        }
        (found, tab)
    }
}
