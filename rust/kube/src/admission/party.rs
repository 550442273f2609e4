//! What a job asks for: a model of each role's pods, how many it needs, and how close together.

use std::sync::Arc;

use itertools::Itertools;
use muster_engine::model::{GroupSpec, Name, Segments, Site, SubgroupSpec, Text, Topology};
use serde_json::Value;
use smol_str::format_smolstr;

use super::application::Job;

use super::house::House;
use crate::dialect::{Note, UNSIZED};
use crate::grouping::{Layout, MOST_SUBGROUPS, lower_minimums};
use crate::names::{self, quoted, shortened};
use crate::owners::{Blueprint, Part, Progress};
use crate::read::{Audience, StandIn, check_stand_ins};

const WAY_OUT: &str = "give its pods schedulerName muster";

pub const UNCOUNTED_CLAIMS: &str = "it has resourceClaims, whose devices count for its queue only if Muster binds its pods. Give them schedulerName muster, or ask an operator for the setting admission.allowClaims";

#[derive(Default)]
pub struct Party {
    pub casts: Vec<Cast>,
    pub topology: Topology,
    pub flaw: Option<Text>,
    pub notes: Vec<Note>,
}

/// One role.
pub struct Cast {
    pub name: Name,
    /// Its terms say nothing of its gang but its segments.
    pub model: StandIn,
    /// JSON.
    pub template: Name,
    /// Muster binds its pods.
    pub is_native: bool,
    /// Its pods may come only after others have run.
    pub is_staged: bool,
    pub topology: Topology,
    /// How many pods it has at once, and how many of them room is sought for. Muster's own can wait for the rest.
    pub most: u32,
    sought: u32,
    /// Set if it may be admitted with fewer.
    fewest: Option<u32>,
    completions: u32,
    succeeded: u32,
    /// The size of each replica, if there is a rule for each.
    replicas: Option<(u32, Topology)>,
}

/// For how many pods of a role room must be found, and for how many it is wanted.
#[derive(Clone, Copy, PartialEq)]
pub struct Ask {
    pub least: u32,
    pub pods: u32,
}

impl Party {
    pub fn new(
        namespace: &Name,
        job: &Job,
        blueprint: &Blueprint,
        house: &House,
        to: &Audience<'_>,
    ) -> Self {
        let mut party = Self { flaw: blueprint.flaw.clone(), ..Self::default() };
        let mut total = blueprint.total;
        for part in &blueprint.parts {
            match party.cast(namespace, job, part, house, to) {
                Ok(stated) => total = stated.or(total),
                Err(cause) => party.note_flaw(format!(
                    "its pod template cannot be read: {}",
                    shortened(&cause.to_string(), 200)
                )),
            }
        }
        if let Some(total) =
            total.filter(|_| party.casts.iter().all(|it| it.is_native && it.fewest.is_none()))
        {
            let sum = party.casts.iter().map(|it| it.sought).fold(0, u32::saturating_add);
            lower_minimums(
                party.casts.iter_mut().map(|it| &mut it.sought),
                sum.saturating_sub(total),
            );
        }

        let asks = party.asks(&job.progress).into_iter().zip(&party.casts);
        let size = check_stand_ins(asks.map(|(ask, cast)| (ask.pods, cast.template.len())));
        let replicas =
            party.casts.iter().filter_map(|it| Some(it.sought / it.replicas.as_ref()?.0));
        if let Err(excess) = size {
            party.note_flaw(excess);
        } else if replicas.fold(0, u32::saturating_add) > MOST_SUBGROUPS {
            party.note_flaw(format!(
                "it has a topology for more than {MOST_SUBGROUPS} replicas. Divide it"
            ));
        } else if let Some(name) = party.casts.iter().map(|it| &it.name).duplicates().next() {
            party.note_flaw(format!("it has two roles named {}. Rename one", quoted(name)));
        } else if job.is_dispatched && !house.dispatches {
            party.note_flaw("its managedBy asks for another cluster, and the setting dispatch.workers names none. Add a worker, or create the job without managedBy".into());
        }
        party
    }

    fn note_flaw(&mut self, flaw: String) {
        self.flaw.get_or_insert(flaw.into());
    }

    /// Adds a role. Returns the job's minimum, if its pods would state one.
    fn cast(
        &mut self,
        namespace: &Name,
        job: &Job,
        part: &Part,
        house: &House,
        to: &Audience<'_>,
    ) -> serde_json::Result<Option<u32>> {
        let template: Value = serde_json::from_str(&part.template)?;
        let text =
            |key: &str| template["spec"][key].as_str().filter(|it| !it.is_empty()).map(Name::from);
        let (scheduler, class) =
            (text("schedulerName").unwrap_or_default(), text("priorityClassName"));
        let (own, theirs) = (&to.grouping.pool, part.pool.clone().unwrap_or_default());
        let addressee = to.grouping.addressee(&scheduler, &theirs);
        if addressee.is_none()
            && !job.is_dispatched
            && to.grouping.addressee(&scheduler, own).is_some()
        {
            self.note_flaw(format!(
                "it belongs to {own}, but its pods for schedulerName {} belong to {theirs}. Give them schedulerName {}, or give the job and its pods the same label {}",
                quoted(&scheduler),
                own.scheduler(),
                names::POOL
            ));
        }
        let site = if job.is_dispatched { Site::Elsewhere } else { Site::ToCome };
        let is_notional = job.is_dispatched || house.grows();
        let (mut model, own) =
            StandIn::of_template(template, namespace, addressee, (site, is_notional))?;
        let layout = Layout { priority_class: job.priority_class.clone(), ..Layout::default() };
        let prospect = to.grouping.prospect(
            (namespace, own, class.as_deref()),
            (&job.wishes, &layout),
            to.engine,
        );
        let (mut terms, mut topology, role) = (prospect.terms, prospect.topology, &part.role);
        self.notes.extend(prospect.notes);
        self.flaw = self.flaw.take().or(terms.flaw.take());

        let (whole, minimum) = (terms.topology.take(), terms.min_member.take());
        let mut replicas =
            part.replica_topology.as_deref().map(|it| (role.replicas.pods.max(1), it.clone()));
        if role.replicas.count < Some(2) {
            topology = replicas.take().map_or(topology, |(_, rule)| rule);
        }
        // Kueue's slices of a JobSet are its Jobs, unless they have a size.
        if let Some(segments) = terms.segments.as_mut().filter(|it| it.size == UNSIZED) {
            *segments =
                Arc::new(Segments { size: role.replicas.pods.max(1), ..Segments::clone(segments) });
        }
        terms.subgroup = None;
        let is_native = addressee.is_some() && !job.is_dispatched;
        if job.is_dispatched {
            // Only the worker knows its network.
            (topology, replicas, terms.segments) = Default::default();
        } else if self.topology.is_empty() {
            self.topology = whole.map(Arc::unwrap_or_clone).unwrap_or_default();
        }
        if !is_native {
            let parts = [
                replicas.take().map(|it| it.1),
                terms.segments.take().map(|it| it.topology.clone()),
            ];
            let is_tier = |rule: &Topology| {
                rule.required.as_ref().is_some_and(|it| it.starts_with(names::TIER))
            };
            if parts.iter().flatten().any(|rule| rule.required.is_some()) {
                self.note_flaw(format!("it requires a topology for each segment or replica, and one template's node selector cannot say that to another scheduler. Remove the rule, or {WAY_OUT}"));
            } else if is_tier(&topology) || is_tier(&self.topology) {
                self.note_flaw(format!("it requires a HyperNode, which no node selector can name. Use a node label, or {WAY_OUT}"));
            } else if part.has_claims && !house.rules.allow_claims {
                self.note_flaw(UNCOUNTED_CLAIMS.into());
            } else if part.is_elastic && !job.is_dispatched {
                self.note_flaw(format!("it scales itself, so another scheduler would start pods that were never admitted. Turn its autoscaling off, or {WAY_OUT}"));
            }
        }
        if prospect.min_parallelism.is_some() && job.progress.remaining.is_none() {
            self.note_flaw(format!(
                "annotation {} is only for Jobs. Remove it",
                names::MIN_PARALLELISM
            ));
        } else if prospect.min_parallelism.is_some()
            && job.scales_completions
            && !job.progress.is_indexed
        {
            self.note_flaw("it asks to have its completions lowered, which Kubernetes allows only for an indexed Job. Create it with completionMode Indexed, or remove that annotation".into());
        }

        model.member().affiliation.terms = terms;
        let (most, fewest) = (role.most.unwrap_or(role.minimum), prospect.min_parallelism);
        self.casts.push(Cast {
            name: role.name.clone(),
            model,
            template: part.template.clone(),
            is_native,
            is_staged: !role.stage.is_empty(),
            topology,
            most,
            sought: if is_native && fewest.is_none() { role.minimum } else { most },
            fewest,
            completions: part.completions,
            succeeded: part.succeeded,
            replicas,
        });
        Ok(minimum)
    }

    pub fn find(&self, role: &Name) -> Option<&Cast> {
        self.casts.iter().find(|cast| cast.name == *role)
    }

    pub fn asks(&self, progress: &Progress) -> Vec<Ask> {
        let ask = |cast: &Cast| {
            let pods = cast.sought.min(cast.left(progress, 0));
            Ask { least: cast.fewest.map_or(pods, |fewest| fewest.min(pods)), pods }
        };
        self.casts.iter().map(ask).collect()
    }

    fn is_flat(&self) -> bool {
        matches!(&self.casts[..], [only] if only.replicas.is_none() && (only.topology.is_empty() || self.topology.is_empty()))
    }

    pub fn gang(&self, asks: &[Ask]) -> GroupSpec {
        let mut gang =
            GroupSpec { topology: self.topology.clone(), is_entry: true, ..GroupSpec::default() };
        if self.is_flat() {
            gang.min_member = Some(asks[0].least);
            if gang.topology.is_empty() {
                gang.topology = self.casts[0].topology.clone();
            }
            return gang;
        }
        for (cast, ask) in self.casts.iter().zip(asks).filter(|(_, ask)| ask.pods > 0) {
            let role = SubgroupSpec {
                name: cast.subgroup(),
                topology: cast.topology.clone(),
                ..SubgroupSpec::default()
            };
            let Some((size, topology)) = &cast.replicas else {
                gang.subgroups.push(SubgroupSpec { min_member: Some(ask.least), ..role });
                continue;
            };
            gang.subgroups.push(role);
            gang.subgroups.extend((0..ask.pods).step_by(*size as usize).map(|first| {
                SubgroupSpec {
                    name: self.leaf(cast, first).0.unwrap_or_default(),
                    parent: Some(cast.subgroup()),
                    min_member: Some((ask.pods - first).min(*size)),
                    topology: topology.clone(),
                    ..SubgroupSpec::default()
                }
            }));
        }
        gang
    }

    /// The subgroup of a role's pod, and its rank there.
    pub fn leaf(&self, cast: &Cast, index: u32) -> (Option<Name>, u32) {
        match &cast.replicas {
            _ if self.is_flat() => (None, index),
            None => (Some(cast.subgroup()), index),
            Some((size, _)) => {
                (Some(format_smolstr!("{} {}", cast.name, index / size)), index % size)
            }
        }
    }
}

impl Cast {
    fn subgroup(&self) -> Name {
        if self.name.is_empty() { "pods".into() } else { self.name.clone() }
    }

    /// The most pods that it will still have at once, if so many have been seen to succeed.
    pub fn left(&self, progress: &Progress, succeeded: u32) -> u32 {
        let completions = match (progress.remaining, progress.completions) {
            (None, _) => self.completions,
            (_, Some(completions)) => completions,
            // Its pods drain a queue of work, and once one has succeeded none is replaced.
            (_, None) => {
                if succeeded > 0 {
                    0
                } else {
                    u32::MAX
                }
            }
        };
        self.most
            .min(completions.saturating_sub(succeeded.max(self.succeeded)))
            .min(progress.remaining.unwrap_or(u32::MAX))
    }
}
