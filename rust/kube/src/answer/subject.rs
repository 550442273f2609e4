//! What people call a job, and which of the engine's workloads that is.

use std::collections::BTreeMap;

use itertools::Itertools;
use muster_engine::WorkloadId;
use muster_engine::model::{Name, PodRef, WorkloadName, closest};

use super::{Asker, Refusal};
use crate::names::{self, quoted};
use crate::read::{is_stand_in, standing_in};
use crate::report::suggest;
use crate::scheduler::Scheduler;

pub const POD: Name = Name::new_static("Pod");
pub const GANG: Name = Name::new_static("Gang");
pub const QUEUE: Name = Name::new_static("Queue");

/// What kubectl takes besides a kind's own name and its plural, and Muster's other word for a gang.
const ALIASES: [(&str, &str); 9] = [
    ("po", "Pod"),
    ("podgroup", "Gang"),
    ("pg", "Gang"),
    ("clusterqueue", "Queue"),
    ("deploy", "Deployment"),
    ("rs", "ReplicaSet"),
    ("sts", "StatefulSet"),
    ("cj", "CronJob"),
    ("lws", "LeaderWorkerSet"),
];

/// Kinds that another command tells about.
const ELSEWHERE: [(&str, &str); 2] =
    [("Node", "muster nodes"), ("Reservation", "kubectl describe reservations.muster.sh")];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Title {
    pub namespace: Name,
    pub kind: Name,
    pub name: Name,
}

#[derive(Clone)]
pub struct Subject {
    pub title: Title,
    /// That of the pod or the owner.
    pub uid: Option<Name>,
    pub workloads: Vec<WorkloadId>,
}

impl Title {
    pub fn new(namespace: &Name, kind: &Name, name: &Name) -> Self {
        Self { namespace: namespace.clone(), kind: kind.clone(), name: name.clone() }
    }

    pub fn reference(&self) -> String {
        format!("{}/{}", self.kind, self.name)
    }
}

/// Whether a kind is the one that someone typed, perhaps in the plural, or with its group.
pub fn is_called(kind: &str, typed: &str) -> bool {
    let typed = typed.split('.').next().unwrap_or_default();
    let singular = typed.strip_suffix(['s', 'S']).unwrap_or(typed);
    [typed, singular].into_iter().any(|word| {
        let is_alias = |&(alias, of): &(&str, &str)| of == kind && alias.eq_ignore_ascii_case(word);
        kind.eq_ignore_ascii_case(word) || ALIASES.iter().any(is_alias)
    })
}

/// The same as `closest`, among very many.
pub fn nearest<'a>(name: &str, candidates: impl Iterator<Item = &'a Name>) -> Option<Name> {
    closest(name, candidates.filter(|it| it.len().abs_diff(name.len()) <= 2))
}

impl Scheduler {
    /// The job that a pod is part of, with its UID.
    pub(super) fn owner_title(&self, pod: &PodRef) -> Option<(Title, Name)> {
        let host = standing_in(&pod.uid).map(|(job, _)| job);
        let host = host.as_ref().or(self.desk.host_of(&pod.uid));
        let job = host.and_then(|uid| self.grouping.job(uid));
        if let Some(job) = job.filter(|job| *job.namespace == pod.namespace) {
            return Some((
                Title::new(job.namespace, &job.kind.kind, &job.facts.name),
                job.uid.clone(),
            ));
        }
        let owner = self.grouping.outermost_owner(&pod.uid)?;
        Some((Title::new(&pod.namespace, &owner.kind, &owner.name), owner.uid.clone()))
    }

    /// For a pod by itself, which may have gone.
    pub(super) fn pod_title(&self, pod: &PodRef, gang: Option<&Name>) -> Title {
        self.owner_title(pod).map(|(title, _)| title).unwrap_or_else(|| match gang {
            Some(gang) => Title::new(&pod.namespace, &GANG, gang),
            None => Title::new(&pod.namespace, &POD, &pod.name),
        })
    }

    /// A gang goes by its owner's name if all its pods have the same.
    pub(super) fn title_of(&self, id: WorkloadId) -> Option<(Title, Option<Name>)> {
        let first = self.engine.members(id).next()?;
        let owners = self.engine.members(id).map(|pod| self.owner_title(pod));
        Some(match (owners.into_iter().all_equal_value(), self.engine.gang_name(id)) {
            (Ok(Some((title, uid))), _) => (title, Some(uid)),
            (_, Some(gang)) => (Title::new(&gang.namespace, &GANG, &gang.name), None),
            (_, None) => (Title::new(&first.namespace, &POD, &first.name), Some(first.uid.clone())),
        })
    }

    /// Every job of the namespaces that count, in order of their titles.
    pub(super) fn subjects(
        &self,
        counts: impl Fn(&Name) -> bool,
        only_waiting: bool,
    ) -> Vec<Subject> {
        let mut found: BTreeMap<Title, (Option<Name>, Vec<WorkloadId>)> = BTreeMap::new();
        let workloads = self.engine.workloads().filter(|(_, name)| counts(&name.namespace));
        for (id, _) in workloads.filter(|&(id, _)| !only_waiting || self.engine.waits(id)) {
            if let Some((title, uid)) = self.title_of(id) {
                found.entry(title).or_insert((uid, Vec::new())).1.push(id);
            }
        }
        for object in self.admissions.unadmitted_jobs().filter(|it| counts(&it.object.namespace)) {
            let title = Title::new(&object.object.namespace, &object.kind, &object.object.name);
            found.entry(title).or_insert((Some(object.object.uid.clone()), Vec::new()));
        }
        let subject = |(title, (uid, workloads))| Subject { title, uid, workloads };
        let all = found.into_iter().map(subject);
        // Its other pods may be running.
        all.map(|it| if only_waiting { self.completed(it) } else { it }).collect()
    }

    /// The UID of a subject that is one pod. A pod that owns others, as Spark's driver does, stands for them too.
    pub(super) fn lone_pod<'a>(&self, subject: &'a Subject) -> Option<&'a Name> {
        let uid = subject.uid.as_ref().filter(|_| subject.title.kind == POD)?;
        subject.workloads.iter().all(|&id| self.engine.workload_of(uid) == Some(id)).then_some(uid)
    }

    /// With all the workloads that it has now.
    pub(super) fn completed(&self, Subject { title, uid, mut workloads }: Subject) -> Subject {
        let gang = |name: &Name| {
            self.engine
                .find_gang(&WorkloadName { namespace: title.namespace.clone(), name: name.clone() })
        };
        match &uid {
            None => workloads.extend(gang(&names::gang_name(&title.name))),
            Some(uid) if title.kind == POD => workloads.extend(self.engine.workload_of(uid)),
            Some(uid) => {
                let pods = self.grouping.pods_below(uid).into_iter();
                workloads.extend(pods.filter_map(|(pod, _)| self.engine.workload_of(pod)));
                let waiting = self.stand_ins.gang_of(uid).and_then(|it| gang(&it.name));
                workloads.extend(waiting.filter(|&id| self.engine.members(id).next().is_some()));
            }
        }
        Subject { workloads: workloads.into_iter().unique().collect(), title, uid }
    }

    /// Everything that can be asked about: its namespace, kind and name, and its UID. Owners may come many times.
    fn named(&self) -> impl Iterator<Item = (&Name, &Name, &Name, Option<&Name>)> {
        static KINDS: [Name; 2] = [POD, GANG];
        let owners =
            self.grouping.known_owners().map(|(at, kind, name, uid)| (at, kind, name, Some(uid)));
        let gangs = self.engine.gangs().map(|it| (&it.namespace, &KINDS[1], &it.name, None));
        let pods = self.engine.pods().filter(|(pod, id)| id.is_some() && !is_stand_in(&pod.uid));
        owners
            .chain(gangs)
            .chain(pods.map(|(it, _)| (&it.namespace, &KINDS[0], &it.name, Some(&it.uid))))
    }

    pub(super) fn find(
        &self,
        kind: Option<&str>,
        name: &Name,
        asker: &Asker,
    ) -> Result<Subject, Refusal> {
        let is_wanted = |of: &Name| kind.is_none_or(|typed| is_called(of, typed));
        let namesakes = self.named().filter(|it| it.2 == name && asker.asks_about(it.0));
        let namesakes = namesakes.map(|(at, kind, name, uid)| (Title::new(at, kind, name), uid));
        let namesakes = namesakes.unique_by(|(title, _)| title.clone()).collect_vec();
        let subject = |(title, uid): &(Title, Option<&Name>)| {
            self.completed(Subject {
                title: title.clone(),
                uid: uid.cloned(),
                workloads: Vec::new(),
            })
        };
        // An owner's gang may be asked for by the owner's name.
        let is_gang = kind.is_some_and(|typed| is_called(&GANG, typed));
        let exact = namesakes.iter().filter(|(title, _)| is_wanted(&title.kind));
        let exact = exact.map(subject).sorted_by_key(|it| it.workloads.is_empty()).collect_vec();
        let by_owner = || {
            let owners = namesakes.iter().filter(|(title, _)| is_gang && title.kind != POD);
            owners.map(subject).find(|it| !it.workloads.is_empty())
        };
        if let Some((one, other)) = exact.iter().map(|it| &it.title.namespace).unique().next_tuple()
        {
            return Err(Refusal::bad_input(format!(
                "namespaces {one} and {other} both have a {}; choose one with -n",
                quoted(name)
            )));
        }
        exact.into_iter().next().or_else(by_owner).ok_or_else(|| {
            let alike = namesakes.first().map(|(title, _)| title.reference().into());
            Refusal::not_found(self.absence(kind, name, alike, asker))
        })
    }

    fn absence(
        &self,
        kind: Option<&str>,
        name: &Name,
        alike: Option<Name>,
        asker: &Asker,
    ) -> String {
        if let Some((_, command)) =
            ELSEWHERE.iter().find(|it| kind.is_some_and(|typed| is_called(it.0, typed)))
        {
            return format!("explain is for jobs, gangs, pods and queues. Try: {command} {name}");
        }
        let kinds =
            self.grouping.kinds.iter().map(|it| &it.kind).cloned().chain([POD, GANG, QUEUE]);
        let kinds = kinds.chain(self.grouping.known_owners().map(|it| it.1).unique().cloned());
        let kinds = kinds.collect_vec();
        let meant = kind.map(|typed| (typed, kinds.iter().find(|it| is_called(it, typed))));
        if let Some((typed, None)) = meant {
            let words = kinds.iter().map(|it| Name::from(it.to_lowercase())).collect_vec();
            // Short words have room for a slip too.
            let distance = |it: &&Name| strsim::damerau_levenshtein(&typed.to_lowercase(), it);
            let near = words.iter().min_by_key(distance).filter(|it| distance(it) <= 2).cloned();
            let near = near.map(|it| format!("{it}/{name}").into()).or(alike);
            return format!("Muster knows no kind {}{}", quoted(typed), suggest(&near));
        }
        let is_wanted = |of: &Name| kind.is_none_or(|typed| is_called(of, typed));
        let of_kind = || self.named().filter(|it| asker.sees(it.0) && is_wanted(it.1));
        let what = meant.and_then(|(_, kind)| kind).map_or("job, gang, pod or queue", |it| it);
        let place =
            asker.namespace.as_ref().map(|it| format!(" in namespace {it}")).unwrap_or_default();
        let lack = format!("no {what} {} waits or runs under Muster{place}", quoted(name));
        if let Some((other, ..)) = of_kind().find(|it| it.2 == name) {
            return format!("{lack}; namespace {other} has one, so try -n {other}");
        }
        let queues = if kind.is_none() { self.engine.queue_statuses() } else { Vec::new() };
        let near = || {
            let names = of_kind().filter(|it| asker.asks_about(it.0)).map(|it| it.2);
            nearest(name, names.chain(queues.iter().map(|it| &it.name)))
        };
        format!("{lack}{}", suggest(&alike.or_else(near)))
    }
}
