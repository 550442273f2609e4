//! Adding to the engine's explanation what it cannot know of the cluster, such as a missing CRD.

use muster_engine::model::{DeviceFault, Explanation, Name, Reason, Shortfall};

use super::{Reporter, Sight, Wording, words};
use crate::names::{BATCH, resource_name};
use crate::read::Kind;

impl Reporter {
    pub fn set_served(&mut self, kind: Kind, is_served: bool) {
        let lacks = match kind {
            Kind::Queue => &mut self.lacks_queues,
            Kind::PodGroup => &mut self.lacks_groups,
            Kind::DeviceClaim => &mut self.lacks_claims,
            _ => return,
        };
        if std::mem::replace(lacks, !is_served) == is_served {
            self.reword_pods();
        }
    }

    pub fn saw_device_class(&mut self, class: &Name, extended_resource: Option<Name>) {
        if self.extended_resources.remove(class) != extended_resource {
            self.reword_pods();
        }
        self.extended_resources.extend(extended_resource.map(|resource| (class.clone(), resource)));
    }

    pub fn word(&self, explanation: &Explanation, sight: Sight<'_>) -> Wording {
        let mut wording = Wording::new(explanation, sight);
        if let Some(message) = self.elsewhere.explain(&explanation.reason) {
            wording.message = message;
        }
        if let Some(note) = self.note_on(&explanation.reason) {
            let end = wording.message.find(words::WHEN_WRITTEN).unwrap_or(wording.message.len());
            wording.message.insert_str(end, &format!(" {note}."));
        }
        wording
    }

    /// What the engine cannot know of a reason's real cause.
    fn note_on(&self, reason: &Reason) -> Option<String> {
        let lacks = |kind| {
            format!(
                "The cluster lacks the CRD {kind}.muster.sh, which Muster's Helm chart installs"
            )
        };
        match reason {
            Reason::QueueNotFound { .. } if self.lacks_queues => Some(lacks("queues")),
            Reason::NoMinimum { .. } if self.lacks_groups => Some(lacks("podgroups")),
            Reason::Devices { fault: DeviceFault::NotFound | DeviceFault::NotMade, .. } if self.lacks_claims => {
                Some("The cluster does not serve resource.k8s.io/v1, which came with Kubernetes 1.34".to_owned())
            }
            Reason::OnGrade { reason, .. } => self.note_on(reason),
            Reason::NoNodeLargeEnough { short: Some(Shortfall::Resource(resource)), .. } => {
                let name = resource_name(resource);
                if BATCH.contains(&name) {
                    return Some("Batch resources come and go with what services leave unused, and only while overcommit is on and the node's agent reports".to_owned());
                }
                let offering = self.extended_resources.iter().find(|(_, offered)| *offered == name).map(|(class, _)| class.as_str());
                let class = offering.or(name.strip_prefix("deviceclass.resource.kubernetes.io/"))?;
                Some(format!("DeviceClass {class} offers it by extendedResourceName, which Muster does not support; use a resource claim"))
            }
            _ => None,
        }
    }
}
