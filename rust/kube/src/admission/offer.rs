//! From the room that the engine has found to a grant.

use std::collections::BTreeMap;

use itertools::Itertools;
use muster_engine::model::{Name, NodeSpec, Site, Time};
use muster_engine::{Engine, Launched};
use serde_json::Value;

use super::application::{Application, Form};
use super::booking::{Allowance, DISPATCH_CHECK, Grant};
use super::house::House;
use super::party::{Ask, Party};
use crate::names;
use crate::pool::Pool;
use crate::read::{device_tolerations, standing_in};
use crate::settings::Flavor;

/// What the binds of one placement have in common.
pub struct Placement<'a> {
    pub pods: Vec<Launched>,
    pub queue: &'a Name,
    pub protected: bool,
    pub gang_start: Option<Time>,
    pub engine: &'a Engine,
    pub house: &'a House,
    pub now: Time,
}

impl Placement<'_> {
    /// For a job that needs no room.
    pub fn nothing(application: &Application, now: Time) -> Grant {
        let is_dispatched = application.job().is_some_and(|job| job.is_dispatched);
        let checks = Vec::from_iter(is_dispatched.then(|| DISPATCH_CHECK.into()));
        Grant { id: application.next_grant(), since: Some(now), checks, ..Grant::default() }
    }

    /// `None` if too few of its stand-ins are placed.
    pub fn for_job(&self, application: &Application, party: &Party, asks: &[Ask]) -> Option<Grant> {
        let mut grant = self.grant(application);
        let is_pinned = party.casts.iter().any(|cast| !cast.is_native);
        let (mut first, all) = (0, self.nodes(&self.pods));
        for (cast, ask) in party.casts.iter().zip(asks) {
            let numbers = first..first + ask.pods as usize;
            first = numbers.end;
            let numbered =
                self.pods.iter().filter_map(|it| Some((standing_in(&it.pod.uid)?.1, it)));
            let own =
                numbered.filter(|(number, _)| numbers.contains(number)).sorted_by_key(|it| it.0);
            let own = own.map(|(_, it)| it.clone()).collect_vec();
            if own.len() < ask.least as usize {
                return None;
            } else if own.len() < ask.pods as usize {
                grant.parallelism = application.outline.parallelism();
            }
            let nodes = self.nodes(&own);
            let whole = party.topology.levels().filter_map(|level| shared(level, &all));
            let pins =
                whole.chain(cast.topology.levels().filter_map(|level| shared(level, &nodes)));
            let pins = pins.filter(|_| is_pinned);
            let is_overlay = application.outline.takes_two_steps();
            let allowance = self.allowance(&own, (&cast.template, is_overlay), pins);
            grant.roles.push(Allowance { name: cast.name.clone(), ..allowance });
        }
        Some(grant)
    }

    /// Each pod has a selector of its own, so it can keep to the domain that it was placed in at every level.
    pub fn for_pod(&self, leader: &Application, own: &Application) -> Option<Grant> {
        let Form::Pod { template, .. } = &own.form else { return None };
        let placed = self.pods.iter().find(|it| it.pod.uid == *own.uid())?;
        let node = [self.engine.node(&placed.node)?];
        let label =
            |level: Name| if level.starts_with(names::TIER) { names::HOST.into() } else { level };
        let levels = self.engine.levels_of(own.uid()).into_iter();
        let pins = levels.filter_map(|level| shared(&label(level), &node));
        let roles = vec![self.allowance(std::slice::from_ref(placed), (template, false), pins)];
        Some(Grant {
            roles,
            fellows: self.pods.len() - 1,
            gang_start: self.gang_start,
            ..self.grant(leader)
        })
    }

    fn nodes(&self, pods: &[Launched]) -> Vec<&NodeSpec> {
        pods.iter().map(|it| &it.node).unique().filter_map(|name| self.engine.node(name)).collect()
    }

    fn grant(&self, application: &Application) -> Grant {
        let bare = Self::nothing(application, self.now);
        let checks = self.engine.lineage(self.queue).flat_map(|queue| queue.checks.iter().cloned());
        let mut to_come =
            self.nodes(&self.pods).into_iter().filter(|node| node.site == Site::ToCome);
        let provisioning =
            |node| self.house.flavor_of(node).provisioning(&self.house.rules).cloned();
        Grant {
            queue: self.queue.clone(),
            protected: self.protected,
            checks: checks.chain(bare.checks.clone()).unique().collect(),
            provisioning: to_come.find_map(provisioning),
            ..bare
        }
    }

    /// What a template has already is left out, so that it stays when the rest is taken back. An overlay has all,
    /// since its template may still show the last one.
    fn allowance(
        &self,
        pods: &[Launched],
        (template, is_overlay): (&str, bool),
        pins: impl Iterator<Item = (Name, Name)>,
    ) -> Allowance {
        let template: Value = serde_json::from_str(template).unwrap_or_default();
        let (nodes, mut for_devices) = (self.nodes(pods), device_tolerations(&template["spec"]));
        let spec = if is_overlay { &Value::Null } else { &template["spec"] };
        let taints = || nodes.iter().flat_map(|node| &node.taints);
        for_devices.retain(|it| taints().any(|taint| it["key"] == *taint.key));
        // A pool is one of this cluster's, and means nothing in another.
        let pool =
            Some(&self.house.pool).filter(|_| nodes.iter().all(|it| it.site != Site::Elsewhere));
        let kinds = nodes.iter().unique_by(|node| &node.flavor);
        let flavors = kinds.map(|node| self.house.flavor_of(node)).collect_vec();
        let mut selector: BTreeMap<_, _> =
            flavors.first().map(|it| it.node_selector.clone()).unwrap_or_default();
        selector
            .retain(|key, value| flavors.iter().all(|it| it.node_selector.get(key) == Some(value)));
        // Only their own labels can keep it from the nodes of a flavor that its own selector does not rule out.
        let is_open = |other: &&Flavor| {
            let mut labels = other.node_selector.iter();
            labels.all(|(key, value)| selector.get(key).is_none_or(|own| own == value))
        };
        let keys =
            self.house.flavors.values().filter(is_open).flat_map(|it| it.node_selector.keys());
        let apart = keys.filter_map(|key| shared(key, &nodes)).collect_vec();
        selector.extend(apart.into_iter().chain(pins));
        selector.extend(pool.and_then(Pool::name).map(|name| (names::POOL.into(), name.clone())));
        selector.retain(|key, _| spec["nodeSelector"][key.as_str()].is_null());
        let is_new = |toleration: &Value| {
            spec["tolerations"].as_array().is_none_or(|own| !own.contains(toleration))
        };
        let tolerations = flavors.iter().flat_map(|flavor| flavor.tolerations());
        let tolerations = tolerations.chain(pool.and_then(Pool::toleration)).chain(for_devices);
        Allowance {
            name: Name::default(),
            pods: pods.len() as u32,
            spots: pods
                .iter()
                .map(|it| [&it.node].into_iter().chain(&it.devices).join(",").into())
                .collect(),
            selector,
            tolerations: tolerations.filter(is_new).unique_by(Value::to_string).collect(),
        }
    }
}

/// The label that all these nodes have for a level, if they agree and really have it.
fn shared(level: &Name, nodes: &[&NodeSpec]) -> Option<(Name, Name)> {
    let value = nodes.iter().map(|node| node.labels.get(level)).all_equal_value().ok()??;
    (!level.starts_with(names::TIER)).then(|| (level.clone(), value.clone()))
}
