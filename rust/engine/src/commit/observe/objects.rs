//! Facts about everything but pods. `None` means that the object is gone.

use crate::commit::{Alarm, Engine};
use crate::model::{
    Amount, BudgetSpec, GroupSpec, Labels, Name, NodeSpec, PriorityClass, QueueSpec, QueueState,
    Resource, Settings, Span, Tree, WorkloadName,
};
use crate::state::{Namespace, Stage};

/// By then the count of a disruption budget is taken to show an eviction, even if it has not
/// fallen: a replacement may have become ready meanwhile.
const COUNT_LAG: Span = Span::seconds(30);

impl Engine {
    pub fn configure(&mut self, settings: Settings) {
        if settings != self.settings {
            self.placer.set_strategy(settings.strategy);
            self.ledger.set_network(&settings.network);
            if settings.hold_after > self.settings.hold_after {
                self.gatherers.clone().into_iter().for_each(|id| self.drop_claim(id));
            }
            self.ledger.history.strength = settings.history_strength;
            let has_other_loads = self.settings.load != settings.load;
            self.settings = settings;
            if has_other_loads {
                self.moves.forget_dry_runs();
                self.reset_loads();
            }
            self.ledger.flavors = self.flavor_names();
            self.ledger.devices.inventory.set_resources(&self.settings.device_resources);
            for id in self.ledger.node_ids() {
                if let Some(spec) = self.ledger[id].spec.clone() {
                    self.observe_node(&self.ledger[id].name.clone(), Some(spec));
                }
            }
            self.imagine_nodes();
            self.agenda.stirs += 1;
            self.churn.note_change();
            self.roster.touch_where(|_| true);
            self.cards.touch_all();
            self.agenda.preparing.extend(self.roster.plans.keys());
        }
    }

    pub fn observe_node(&mut self, name: &Name, mut spec: Option<NodeSpec>) {
        let id = self.ledger.node_id(name);
        spec.iter_mut().for_each(|spec| self.classify(spec));

        if self.ledger[id].spec != spec {
            self.churn.note_change();
            spec.iter_mut().for_each(|spec| spec.labels.share(&mut self.interners.labels));
            self.ledger.set_node(id, spec);
        }
    }

    /// For a node that is about to have no more than this, until it is next seen.
    pub fn foresee_shrinking(&mut self, name: &Name, resource: &Resource, most: Amount) {
        let known = self.ledger.find_node(name).and_then(|id| self.ledger[id].real());
        if let Some(mut spec) = known.filter(|it| it.capacity.get(resource) > most).cloned() {
            spec.capacity.set(resource, most);
            self.observe_node(name, Some(spec));
        }
    }

    pub fn observe_queue(&mut self, name: &Name, spec: Option<QueueSpec>) {
        self.agenda.queues_changed |= self.catalog.queues.get(name) != spec.as_ref();
        match spec {
            Some(spec) => self.catalog.queues.insert(name.clone(), spec),
            None => self.catalog.queues.remove(name),
        };
    }

    /// `queue` is for the namespace's pods that name none.
    pub fn observe_namespace(&mut self, name: &Name, labels: Option<Labels>, queue: Option<Name>) {
        let after = labels.map(|labels| Namespace { labels, queue });
        let before = match &after {
            Some(namespace) => self.catalog.namespaces.insert(name.clone(), namespace.clone()),
            None => self.catalog.namespaces.remove(name),
        };
        if before != after {
            self.companies.selectors.note_relabelled_namespace();
        }
        if self.agenda.begun && before.unwrap_or_default() != after.unwrap_or_default() {
            self.roster.touch_where(|workload| workload.name.namespace == *name);
        }
    }

    pub fn observe_priority_class(&mut self, name: &Name, value: Option<PriorityClass>) {
        let before = match value {
            Some(value) => self.catalog.priority_classes.insert(name.clone(), value),
            None => self.catalog.priority_classes.remove(name),
        };
        if before != value {
            self.churn.note_change();
            self.roster.touch_where(|workload| {
                workload.spec().is_some_and(|spec| spec.priority_class.is_some())
            });
        }
    }

    pub fn observe_group(&mut self, name: &WorkloadName, spec: Option<GroupSpec>) {
        let id = self.roster.gang_id(name);
        let is_running = self.roster[id].count(Stage::SENT) > 0;
        let gang = self.roster[id].gang_mut();
        if gang.spec != spec {
            // An owner's gang is described for as long as it has pods, and they tell of themselves.
            let is_entry = gang.spec.iter().chain(&spec).any(|spec| spec.is_entry);
            if !is_entry && (is_running || (gang.spec.is_some() && spec.is_some())) {
                self.churn.note_change();
            }
            // A gang that is short because its minimum was raised is not finishing.
            let minimum =
                |spec: &GroupSpec| (spec.min_member, spec.min_subgroups, spec.subgroups.clone());
            gang.bereaved |=
                self.agenda.begun && gang.spec.as_ref().map(minimum) != spec.as_ref().map(minimum);
            gang.tree = spec.as_ref().filter(|spec| !spec.subgroups.is_empty()).map(Tree::nested);
            gang.spec = spec;
            self.companies.outdated.extend(&self.roster[id].members);
        }
        self.roster.touch(id);
    }

    pub fn observe_budget(&mut self, name: &WorkloadName, spec: Option<BudgetSpec>) {
        let until = self.now + COUNT_LAG;
        if self.budgets.set(name, spec, until) {
            self.agenda.alarms.insert((until, Alarm::Budgets));
        }
        self.agenda.stirs += u64::from(!self.lines.is_empty() || self.is_draining());
    }

    /// Queues change seldom, so any change builds the tree, its ledgers and its lines anew.
    pub(crate) fn rebuild_queues(&mut self) {
        if !std::mem::take(&mut self.agenda.queues_changed) {
            return;
        }
        self.meter.accrue_all(&self.ledger.queues, self.now);
        self.ledger.set_queues(&self.catalog.queues);
        self.lines.reset(self.ledger.queues.ids().len());
        self.backlog.forget_lines();
        for workload in self.roster.workloads.values_mut() {
            workload.tickets.clear();
            workload.cohorts.iter_mut().for_each(|cohort| cohort.in_lines.clear());
        }
        self.roster.touch_where(|_| true);
        self.churn.note_change();
        let queues = &self.ledger.queues;
        self.agenda.draining =
            queues.ids().filter(|&id| queues[id].spec.state == QueueState::Drain).collect();
    }
}
