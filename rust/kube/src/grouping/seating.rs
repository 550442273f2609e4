//! Where one pod belongs, given all that is known now.

use std::borrow::Cow;
use std::sync::Arc;

use itertools::Itertools;
use muster_engine::Engine;
use muster_engine::model::{
    Affiliation, Labels, Limits, Name, Owner, Rank, Segments, Terms, Text, Time,
};
use smol_str::format_smolstr;

use super::census::{Describer, Seat, State};
use super::inquiries::Finding;
use super::layout::{Layout, MOST_SUBGROUPS, Role};
use super::lineage::{Ancestor, Lineage, MOST_OWNERS};
use super::standing::Standing;
use super::tree::{OTHERS, leaf_name};
use super::wishes::{Keys, Wishes};
use super::{Filed, Grouping, Own, frameworks};
use crate::dialect::{Note, System, UNSIZED};
use crate::names;
use crate::owners::When;
use crate::read::{Key, keys};

/// How the name of a gang begins that is several groups.
pub const UNION: &str = "Groups/";

pub(super) struct Seating {
    pub seat: Option<Seat>,
    pub affiliation: Affiliation,
    /// It is not to be tried yet.
    pub is_held: bool,
    pub follows_queues: bool,
    /// The owner to ask the cluster about.
    pub awaited: Option<Owner>,
    pub notes: Vec<Note>,
}

/// For a pod on which no other object has a say.
pub fn plain(own: Own, rank: Option<Rank>, gang_start: Option<Time>) -> Affiliation {
    let Own { mut wishes, terms, .. } = own;
    let mut keys = std::mem::take(&mut wishes.own);
    let gang = keys.group.take();
    let flaw = || lacks_gang(&keys).filter(|_| gang.is_none());
    wishes.flaw = wishes.flaw.or_else(flaw);
    Affiliation { gang, terms: with_wishes(terms, wishes, keys), rank, gang_start }
}

pub(super) fn with_wishes(terms: Terms, wishes: Wishes, keys: Keys) -> Terms {
    Terms {
        queue: wishes.queue,
        subgroup: keys.subgroup,
        min_member: keys.min_member,
        topology: keys.topology,
        segments: keys.segments,
        protected: keys.protected.unwrap_or(false),
        user: wishes.user.filter(|name| !name.is_empty()),
        limits: Limits { max_runtime: wishes.max_runtime, ..terms.limits },
        flaw: wishes.flaw.or(terms.flaw),
        ..terms
    }
}

/// What is wrong with these keys on a pod that is in no gang.
fn lacks_gang(keys: &Keys) -> Option<Text> {
    let minimum = keys.min_member.filter(|&it| it > 1).map(|it| (names::MIN_MEMBER, it));
    let (key, value) =
        minimum.or(keys.segments.as_ref().map(|it| (names::SEGMENT_SIZE, it.size)))?;
    let problem = format!("needs the label {} to name the gang", names::GROUP);
    Some(keys::annotation(key, &value.to_string(), &problem).into())
}

fn merged<'a>(own: &Wishes, links: impl IntoIterator<Item = &'a Ancestor<'a>>) -> Wishes {
    links.into_iter().fold(own.clone(), |wishes, link| match link.facts {
        Some(_) => wishes.under(link.wishes),
        // A pod's place in its gang, and its faults, are its own.
        None => {
            let general = |keys: &Keys| Keys { subgroup: None, ..keys.clone() };
            let (own, foreign) = (general(&link.wishes.own), general(&link.wishes.foreign));
            wishes.under(&Wishes {
                own,
                foreign,
                flaw: None,
                notes: Vec::new(),
                ..link.wishes.clone()
            })
        }
    })
}

fn seat(gang: Name, source: Describer) -> Seat {
    let (role, replica, topology, minimum, total, segments) = Default::default();
    Seat { gang, source, role, replica, topology, minimum, total, segments, is_loose: false }
}

fn gang_of(owner: &Owner) -> Name {
    format_smolstr!("{}/{}", owner.kind, owner.name)
}

/// A pod's terms while they are being worked out.
struct Draft<'a> {
    filed: &'a Filed,
    labels: &'a Labels,
    wishes: Wishes,
    keys: Keys,
    rank: Option<Rank>,
}

impl Grouping {
    pub(super) fn seating(&self, filed: &Filed, labels: &Labels, engine: &Engine) -> Seating {
        let lineage = self.lineage(filed);
        let mut wishes = merged(&filed.own.wishes, &lineage.links);
        wishes.notes.extend(lineage.is_cut.then(|| {
            Note::new(
                "its topmost owner",
                format!("only the nearest {MOST_OWNERS} owners are followed"),
            )
        }));
        let mut draft = Draft { filed, labels, keys: wishes.keys(), wishes, rank: filed.rank };
        let group = draft.keys.group.take();
        let key = group.clone().map(|name| Key { namespace: filed.namespace.clone(), name });
        let described = key.and_then(|key| self.description(&key)).map(|it| &it.layout);

        let mut unknown = lineage.beyond.filter(|owner| {
            self.kinds.iter().any(|kind| kind.is_like(&owner.api_version, &owner.kind))
        });
        let mut seat = match (group, frameworks::find(labels)) {
            (Some(group), _) => Some(self.in_group(&mut draft, group, described)),
            (None, Some((row, gang))) => {
                let mut seat = Seat {
                    total: draft.keys.min_member.take(),
                    ..seat(gang, Describer::Framework(row))
                };
                draft.take_role(&mut seat, frameworks::layout(row));
                Some(seat)
            }
            (None, None) => self.under_owner(&mut draft, &lineage),
        };
        // The engine forgets a pod that has ended unless it is in a gang, and this one's may yet be known.
        if seat.is_none() && filed.was_late {
            seat = unknown.map(|owner| self::seat(gang_of(owner), Describer::Unknown));
        }

        // A running gang must not be taken for so many lone pods, of which any could be evicted.
        let is_hidden = |owner: &&Owner| {
            let rows = self.inquiries.unlisted.iter().filter(|row| !self.once_listed.contains(row));
            let kinds = rows.map(|&row| &self.kinds[row]);
            let mut kinds = kinds.filter(|kind| kind.when() == When::Always);
            filed.state == State::Bound
                && kinds.any(|it| it.is_like(&owner.api_version, &owner.kind))
        };
        let is_named = seat
            .as_ref()
            .is_some_and(|it| matches!(it.source, Describer::Group(_) | Describer::Union(_)));
        if let Some(owner) = unknown.filter(|owner| !is_named && is_hidden(owner)) {
            (seat, draft.keys) = (
                Some(self::seat(gang_of(owner), Describer::Unknown)),
                Keys { protected: draft.keys.protected, ..Keys::default() },
            );
        }

        let is_waiting = matches!(filed.state, State::Fresh | State::Judged);
        unknown.take_if(|owner| {
            !is_waiting || !self.inquiries.is_needed(owner, filed.state, &self.kinds)
        });
        let finding = unknown.map(|owner| self.inquiries.finding(&owner.uid));
        if let Some(Finding::Hidden(flaw)) = &finding {
            draft.wishes.flaw.get_or_insert(flaw.clone());
        }
        let job = self.job_in(&lineage);
        let is_paused = job.as_ref().is_some_and(|job| {
            self.paused.contains(job.uid) || (job.facts.is_suspended && job.facts.memo.is_some())
        });

        let Draft { mut wishes, mut keys, rank, .. } = draft;
        if keys.segments.take_if(|segments| segments.size == UNSIZED).is_some() {
            wishes.flaw.get_or_insert("it has a topology for segments, and needs the annotation kai.scheduler/segment-size or kueue.x-k8s.io/podset-slice-size".into());
        }
        let gang = seat.as_ref().filter(|seat| !seat.is_loose);
        if gang.is_none() {
            (keys.subgroup, keys.min_member, keys.segments) = (None, None, None);
        }
        let layout = gang.and_then(|seat| self.layout(&filed.namespace, &seat.source));
        let layout = described.or(layout.as_deref());
        wishes.flaw = wishes.flaw.or_else(|| layout?.flaw.clone());
        let mut terms = filed.own.terms.clone();
        let is_service = job.is_some_and(|job| job.kind.is("apps/v1", "Deployment"));
        let Standing { is_protected, follows_queues } = self.standing(
            (&filed.namespace, &filed.own),
            layout,
            is_service,
            (&mut wishes, &mut terms),
            engine,
        );
        keys.protected = Some(is_protected);
        keys.topology = keys.topology.map(|it| Arc::new(self.levels.resolve(&it)));
        keys.segments = keys.segments.map(|it| Arc::new(self.levels.resolve_segments(&it)));
        let notes = std::mem::take(&mut wishes.notes);
        let affiliation = Affiliation {
            gang: gang.map(|seat| names::gang_name(&seat.gang)),
            terms: with_wishes(terms, wishes, keys),
            rank: if filed.own.has_stated_rank { filed.rank } else { rank },
            gang_start: filed.gang_start,
        };
        let is_held = is_paused || finding == Some(Finding::Open);
        Seating { seat, affiliation, is_held, follows_queues, awaited: unknown.cloned(), notes }
    }

    /// `None` for a gang that is left to its pods' terms, or to Muster's own PodGroup.
    pub(super) fn layout(&self, namespace: &Name, source: &Describer) -> Option<Cow<'_, Layout>> {
        let described = |name: &Name| {
            let key = Key { namespace: namespace.clone(), name: name.clone() };
            self.description(&key).map(|it| &it.layout)
        };
        match source {
            Describer::Group(name) => described(name).map(Cow::Borrowed),
            Describer::Owner(uid) => Some(Cow::Borrowed(&*self.owners.get(uid)?.facts.layout)),
            Describer::Framework(row) => Some(Cow::Borrowed(frameworks::layout(*row))),
            Describer::Request => Some(Cow::Owned(Layout::default())),
            Describer::Unknown => None,
            Describer::Union(names) => {
                let role = |name: &Name| Role {
                    name: name.clone(),
                    minimum: described(name).and_then(|layout| layout.total).unwrap_or(1),
                    ..Role::default()
                };
                let topology = names.iter().filter_map(described).map(|it| &it.topology);
                let topology = topology.into_iter().find(|it| !it.is_empty()).cloned();
                let (roles, topology) =
                    (names.iter().map(role).collect(), topology.unwrap_or_default());
                Some(Cow::Owned(Layout { roles, topology, ..Layout::default() }))
            }
        }
    }

    fn in_group(&self, draft: &mut Draft<'_>, group: Name, described: Option<&Layout>) -> Seat {
        // What an owner would need is no reason to start before the group's own object has been seen.
        draft.keys.min_member = draft.wishes.own.min_member.or(draft.wishes.group_minimum);
        let peers = described.map(|it| &it.peers).filter(|peers| !peers.is_empty());
        let peers = peers.unwrap_or(&draft.wishes.peers);
        if peers.len() > 1 && draft.wishes.own.group.is_none() {
            let gang = format_smolstr!("{UNION}{}", peers.iter().join("+"));
            let minimum = draft.keys.min_member.take().filter(|_| described.is_none());
            let source = Describer::Union(peers.clone());
            draft.keys.subgroup = Some(group.clone());
            return Seat { role: Some(group), minimum, ..seat(gang, source) };
        }
        let mut seat = seat(replica_of(&group, &draft.wishes), Describer::Group(group));
        match described {
            Some(layout) => {
                (seat.is_loose, draft.keys.min_member) = (layout.is_single, None);
                if layout.subgroups.is_empty() {
                    draft.take_role(&mut seat, layout);
                }
            }
            // Every pod of a Volcano Job names its task, which is no subgroup of Muster's PodGroup.
            None => draft.keys.subgroup = draft.wishes.own.subgroup.clone(),
        }
        seat
    }

    /// The topmost owner that makes a gang decides, unless the pod has no role in that gang.
    fn under_owner(&self, draft: &mut Draft<'_>, lineage: &Lineage<'_>) -> Option<Seat> {
        let is_asked = draft.keys.ask_for_gang();
        let makers = lineage.links.iter().enumerate().rev().filter_map(|(index, link)| {
            let (facts, kind) = link.facts.map(|facts| (facts, &self.kinds[facts.row]))?;
            let name = match &kind.gang_label {
                Some(label) => {
                    format_smolstr!("{}/{}", gang_of(link.reference), draft.labels.get(label)?)
                }
                None if index < lineage.within_job => gang_of(link.reference),
                None => return None,
            };
            let is_rigid = match kind.when() {
                When::Always => true,
                When::Addressed => draft.filed.own.addressee.is_none(),
                When::OnRequest => false,
            };
            (is_rigid || (is_asked && !kind.roles.is_empty()))
                .then_some((index, facts, name, is_rigid))
        });
        let makers = makers.sorted_by_key(|&(.., is_rigid)| !is_rigid).collect_vec();
        let has_role = |layout: &Layout| {
            layout.role_of(draft.labels, draft.keys.subgroup.as_ref(), draft.rank).is_some()
        };
        let nearest = makers.iter().min_by_key(|&&(index, .., is_rigid)| (!is_rigid, index));
        let first = makers.iter().take_while(|it| Some(it.3) == nearest.map(|it| it.3));
        let maker = first.into_iter().find(|(_, facts, ..)| has_role(&facts.layout)).or(nearest);
        let Some((index, facts, gang, is_rigid)) = maker.cloned() else {
            let top = lineage.links[..lineage.within_job].last().map(|link| link.reference);
            let Some(owner) = top.or(draft.filed.maker.as_deref()) else {
                draft.wishes.flaw = draft.wishes.flaw.take().or_else(|| lacks_gang(&draft.keys));
                return None;
            };
            draft.keys.subgroup = None;
            let total = draft.keys.min_member.take();
            return is_asked.then(|| Seat { total, ..seat(gang_of(owner), Describer::Request) });
        };
        if facts.layout.is_single {
            return None;
        }

        let mut seat = seat(gang, Describer::Owner(lineage.links[index].reference.uid.clone()));
        let (own, (below, above)) = (&draft.filed.own.wishes, lineage.links.split_at(index));
        // The workers of a LeaderWorkerSet have two StatefulSets between, with copies of its keys.
        if !facts.layout.is_flat() && self.kinds[facts.row].gang_label.is_none() {
            // What an owner between says is for its own pods, and KAI's topology on a pod is for its role.
            let between = merged(&Wishes::default(), below).keys();
            let foreign = Keys { topology: None, ..own.foreign.clone() };
            draft.keys = Keys {
                segments: draft.keys.segments.take(),
                subgroup: draft.keys.subgroup.take(),
                ..merged(&Wishes { foreign, ..own.clone() }, above).keys()
            };
            let topology = between.topology.as_ref().or(own.foreign.topology.as_ref());
            (seat.topology, seat.minimum) =
                (topology.map(|it| Arc::unwrap_or_clone(it.clone())), between.min_member);
            seat.replica = between.topology.map(|_| Name::default());
        }
        // Asking for a topology does not make every replica needed.
        seat.total = draft.keys.min_member.take().or((!is_rigid).then_some(1));
        if let Some(condition) = facts.one_by_one.as_ref().filter(|_| seat.total > Some(1)) {
            let (gang, key) = (&seat.gang, names::MIN_MEMBER);
            let flaw = format!(
                "{gang} has {condition}, so it makes each pod only once the last runs, and {key} could never be met; change one of them"
            );
            draft.wishes.flaw.get_or_insert(flaw.into());
        }
        let segments = draft.keys.segments.as_deref().cloned();
        // Kueue's slices of a JobSet are its Jobs, unless they have a size.
        let role = facts.layout.role_of(draft.labels, draft.keys.subgroup.as_ref(), draft.rank);
        let is_job_set = self.kinds[facts.row].kind == "JobSet";
        let of_job = role
            .filter(|_| is_job_set && self.taken_over.contains(&System::Kueue))
            .map(|role| role.replicas.pods);
        if let Some((size, segments)) = facts.layout.segment_size.or(of_job).zip(segments) {
            let size = if segments.size == UNSIZED { size } else { segments.size };
            draft.keys.segments = Some(Arc::new(Segments { size, ..segments }));
        }
        // A leader and its workers have different templates, and one leaf.
        if facts.layout.is_flat() {
            seat.segments = draft.keys.segments.as_deref().filter(|it| it.size != UNSIZED).cloned();
        }
        draft.take_role(&mut seat, &facts.layout);
        Some(seat)
    }
}

fn replica_of(group: &Name, wishes: &Wishes) -> Name {
    wishes.group_replica.as_ref().map_or(group.clone(), |key| format_smolstr!("{group}/{key}"))
}

impl Draft<'_> {
    /// A seat that has a `replica` already asks for its role's replicas to be subgroups.
    fn take_role(&mut self, seat: &mut Seat, layout: &Layout) {
        let role = layout.role_of(self.labels, self.keys.subgroup.take().as_ref(), self.rank);
        let replica = role.and_then(|role| role.replica_of(self.labels));
        let is_apart =
            seat.replica.take().is_some() || role.is_some_and(|role| role.replicas.each.is_some());
        if let Some(role) = role.filter(|role| role.replicas.count.is_some()) {
            self.rank = role.rank(self.rank, replica.as_ref().filter(|_| !is_apart));
        }
        if !layout.is_flat() {
            let name = role.map_or(OTHERS, Role::subgroup);
            seat.replica = replica.filter(|_| is_apart);
            if seat.replica.take_if(|_| layout.replicas() > MOST_SUBGROUPS).is_some() {
                let flaw = format!(
                    "its gang has more than {MOST_SUBGROUPS} replicas that are subgroups. Divide it"
                );
                self.wishes.flaw.get_or_insert(flaw.into());
            }
            self.keys.subgroup = Some(leaf_name(&name, seat.replica.as_ref()));
            seat.role = Some(name);
        }
    }
}
