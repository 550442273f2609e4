//! What the controllers of pods do, and the garbage collector.

use muster_kube::Kind;
use serde_json::{Value, json};

use crate::cluster::PodState;
use crate::objects::{Job, Owner, timestamp};
use crate::sim::{Action, Sim};

/// How long a controller takes to replace a pod.
const REPLACE: i64 = 50;

impl Sim {
    /// Creates or replaces a Job. Its deadline counts from its creation.
    pub fn add_job(&mut self, job: Job) {
        let owner = self.cluster.owner("Job", &job.name);
        let maker = job.maker.as_ref().map(|(kind, name)| self.cluster.owner(kind, name));
        let mut manifest = job.manifest(&owner.uid, maker.as_ref());
        if !self.cluster.jobs.contains_key(&job.name) {
            manifest["status"] = json!({"startTime": timestamp(self.cluster.now)});
            if let Some(deadline) = job.deadline {
                self.after(deadline, Action::JobDeadline(owner));
            }
        }
        self.cluster.put(Kind::Job, manifest);
        self.cluster.jobs.insert(job.name.clone(), job);
    }

    /// Deletes an owner, and with it its pods and records.
    pub fn delete_owner(&mut self, name: &str) {
        let owner = self.cluster.owners.remove(name).expect("there is such an owner");
        self.cluster.jobs.remove(name);
        self.cluster.remove(Kind::Job, name);
        self.delete_pods(|pod| pod.owner.as_ref() == Some(&owner));
        self.collect_garbage();
    }

    pub(crate) fn collect_garbage(&mut self) {
        let is_orphan = |record: &&Value| {
            let uid = record["metadata"]["ownerReferences"][0]["uid"].as_str();
            uid.is_some_and(|uid| self.cluster.owners.values().all(|owner| owner.uid != uid))
        };
        let orphans = self.cluster.all(Kind::GangRecord).filter(is_orphan);
        let names: Vec<String> = orphans
            .filter_map(|record| record["metadata"]["name"].as_str().map(str::to_owned))
            .collect();
        names.iter().for_each(|name| _ = self.cluster.remove(Kind::GangRecord, name));
    }

    /// As the Job controller does, this makes the replacement while the old pod still terminates.
    pub(crate) fn replace(&mut self, pod: PodState) {
        let Some(owner) = pod.owner.clone().filter(|owner| self.makes_pods(owner)) else { return };
        if let Some(job) = self.cluster.jobs.get(&owner.name)
            && !(job.ignores_disruptions && pod.conditions.contains_key("DisruptionTarget"))
        {
            let mut manifest =
                self.cluster.object(Kind::Job, &job.name).expect("it is there").clone();
            let failed = manifest["status"]["failed"].as_u64().unwrap_or(0) + 1;
            let is_spent = failed > job.backoff_limit;
            manifest["status"]["failed"] = failed.into();
            self.cluster.put(Kind::Job, manifest);
            if is_spent {
                return self.fail_job(&owner);
            }
        }
        self.after(REPLACE, Action::Replace(Box::new(pod)));
    }

    pub(crate) fn create_successor(&mut self, pod: &PodState) {
        if !self.controllers_stall && pod.owner.as_ref().is_some_and(|owner| self.makes_pods(owner))
        {
            self.submit([pod.spec.successor()]);
        }
    }

    pub(crate) fn fail_job(&mut self, job: &Owner) {
        if self.makes_pods(job) {
            self.cluster.jobs.get_mut(&job.name).expect("it is there").has_failed = true;
            self.delete_pods(|pod| pod.owner.as_ref() == Some(job) && !pod.has_ended());
        }
    }

    fn makes_pods(&self, owner: &Owner) -> bool {
        self.cluster.owners.get(&owner.name) == Some(owner)
            && self.cluster.jobs.get(&owner.name).is_none_or(|job| !job.has_failed)
    }

    fn delete_pods(&mut self, filter: impl Fn(&PodState) -> bool) {
        let pods = self.cluster.pods.values().filter(|pod| filter(pod));
        let names: Vec<String> = pods.map(|pod| pod.spec.name.clone()).collect();
        names.iter().for_each(|name| self.delete(name));
    }
}
