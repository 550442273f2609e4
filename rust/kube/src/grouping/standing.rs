//! A pod's queue, priority and protection, where other systems' words give them.

use muster_engine::Engine;
use muster_engine::model::{Name, Terms};

use super::{Grouping, Kinds, Layout, Own, Wishes};
use crate::dialect::{Note, System};
use crate::names::{self, quoted};
use crate::read::Key;

const KAI_QUEUE: Name = Name::new_static("default-queue");
/// In KAI, work of this priority or more is not preemptible unless it says so.
const KAI_PROTECTED_FROM: i32 = 100;

pub(super) struct Standing {
    pub is_protected: bool,
    /// It could be otherwise if a queue were made, deleted, or guaranteed other resources.
    pub follows_queues: bool,
}

impl Grouping {
    /// Settles the queue in `wishes` and the priority in `terms`.
    pub(super) fn standing(
        &self,
        (namespace, own): (&Name, &Own),
        layout: Option<&Layout>,
        is_service: bool,
        (wishes, terms): (&mut Wishes, &mut Terms),
        engine: &Engine,
    ) -> Standing {
        if wishes.asks_of_kueue.is_some() {
            *wishes = self.heeded(std::mem::take(wishes));
        }
        let addressee = own.addressee;
        wishes.queue = wishes.queue.take().or_else(|| layout?.own_queue.clone());
        let of_group = layout.and_then(|layout| layout.system.zip(layout.queue.clone()));
        let project = wishes.kai_project.clone().filter(|_| addressee == Some(System::Kai));
        let named = of_group.or(wishes.foreign_queue.take());
        let named =
            named.or(project.map(|name| (System::Kai, name))).filter(|_| wishes.queue.is_none());
        let mut system = addressee.or(layout.and_then(|layout| layout.system));
        let follows_queues = named.is_some() || addressee.is_some();
        match named {
            Some((System::Kueue, name)) => {
                let queue = self.kueue.enter(&Key { namespace: namespace.clone(), name }, terms);
                (wishes.queue, system) = (Some(queue), Some(System::Kueue));
            }
            Some((of, name)) if self.taken_over.contains(&of) || self.queues.exists(&name) => {
                (wishes.queue, system) = (Some(name), system.or(Some(of)));
            }
            Some((of, name)) => wishes.notes.push(Note::new(
                format!("{} queue {}", of.title(), quoted(&name)),
                format!(
                    "Muster has no such Queue; make one, or add {} to the setting takeOver",
                    of.key()
                ),
            )),
            None if wishes.queue.is_some() => {}
            None => {
                wishes.queue = match addressee {
                    Some(System::Kai) => Some(KAI_QUEUE).filter(|name| self.queues.exists(name)),
                    Some(System::Koordinator) => self.queues.of_namespace(namespace),
                    Some(System::Volcano | System::Kueue) | None => None,
                }
            }
        }

        let system = system.filter(|system| self.taken_over.contains(system));
        if let Some(system) = system.filter(|system| self.queue_lists.get(system) == Some(&false)) {
            let flaw = format!(
                "{}'s queues cannot be listed, so its limits are not known. Muster's log says why",
                system.title()
            );
            wishes.flaw.get_or_insert(flaw.into());
        }
        let is_kais = system == Some(System::Kai);
        let by_kind = if is_service { "inference" } else { "train" };
        let stated = layout.and_then(|layout| layout.priority_class.as_deref());
        let classes = [
            stated,
            wishes.kai_priority_class.as_deref().filter(|_| is_kais),
            (is_kais && !own.has_priority_class).then_some(by_kind),
        ];
        if let Some(name) = stated.filter(|name| engine.priority_class(name).is_none()) {
            let field = format!("the gang's priority class {}", quoted(name));
            wishes.notes.push(Note::new(field, "there is no such PriorityClass"));
        }
        if let Some(class) = classes.into_iter().flatten().find_map(|it| engine.priority_class(it))
        {
            terms.priority = class.value;
            terms.never_preempts |= class.never_preempts;
        }
        self.kueue.prioritize(wishes, terms);

        if let Some(is_protected) = wishes.own.protected {
            return Standing { is_protected, follows_queues };
        }
        let stated = layout.and_then(|layout| layout.protected).or(wishes.foreign.protected);
        let is_asked = stated.unwrap_or(is_kais && terms.priority >= KAI_PROTECTED_FROM);
        // KAI keeps such work waiting if it has no quota. For other work, waiting would be new.
        let guaranteed = wishes.queue.as_ref().map(|queue| self.queues.guaranteed(queue));
        let counted = if is_kais { Kinds::MAIN } else { guaranteed.unwrap_or_default() };
        let is_possible = own.asks.meets(counted);
        let awaits_queue = wishes.queue.as_ref().is_some_and(|queue| !self.queues.exists(queue));
        if stated == Some(true) && !is_possible && !awaits_queue {
            wishes.notes.push(Note::new(
                "being non-preemptible",
                format!("only work within a guarantee can be, and the pod asks for nothing that a queue it names is guaranteed; see the label {}", names::QUEUE),
            ));
        }
        Standing {
            is_protected: is_asked && is_possible,
            follows_queues: follows_queues || is_asked,
        }
    }
}
