//! What a pod's claims for devices ask of a node.

use crate::commit::prepare::device_claims::{DeviceClaim, claims_of};
use crate::commit::{Engine, Interners};
use crate::model::{
    Alternative, Choice, ClaimBody, DeviceClaimSpec, DeviceFault, Filter, Interned, Name, Need,
    Needs, closest,
};
use crate::state::{Inventory, PodId, Stage};

/// A claim's name, or what its pod calls it if it has none yet.
type Unclaimed = (Name, DeviceFault);

impl Engine {
    /// For a member. While its claims are being written, what it was placed for stands.
    pub(crate) fn needs_of(&mut self, id: PodId) -> Result<Option<Interned<Needs>>, Unclaimed> {
        let (pod, member) = (&self.roster.pods[id], self.roster.member(id));
        let mut uses = pod.mounts.iter().flat_map(|mounts| &mounts.devices);
        if let Some(unmade) = uses.find(|each| each.claim.is_none()) {
            return Err((unmade.entry.clone(), DeviceFault::NotMade));
        }
        let mut needs = Vec::new();
        for (each, name) in claims_of(pod) {
            // Pods from one template must have the same reason.
            let fault = |fault| {
                (if each.is_templated { each.entry.clone() } else { name.name.clone() }, fault)
            };
            let Some(DeviceClaim { spec: Some(spec), users, grant, .. }) =
                self.device_claims.get(&name)
            else {
                return Err(fault(if each.is_templated {
                    DeviceFault::NotMade
                } else {
                    DeviceFault::NotFound
                }));
            };
            check(spec, &pod.name.uid, each.is_templated).map_err(fault)?;
            // A pod that runs asks what its replacement would.
            let is_shared = users.len() > 1 || (grant.is_some() && pod.allocation.is_none());
            let requests = match is_shared && grant.is_some() {
                true => Vec::new(),
                false => resolve(&spec.body, &self.ledger.devices.inventory, &mut self.interners)
                    .map_err(fault)?,
            };
            needs.push(Need {
                entry: each.entry.clone(),
                requests,
                shared: is_shared.then(|| name.clone()),
            });
        }
        Ok(match member.stage {
            Stage::Planned | Stage::Binding => member.traits.shape.needs.clone(),
            _ => (!needs.is_empty()).then(|| self.interners.needs.intern(needs)),
        })
    }
}

fn check(spec: &DeviceClaimSpec, pod: &Name, must_own: bool) -> Result<(), DeviceFault> {
    match () {
        () if spec.is_deleted => Err(DeviceFault::Deleted),
        () if must_own && spec.owner.as_ref() != Some(pod) => Err(DeviceFault::NotOwned),
        () if spec.places == 0 && !spec.reserved_for.contains(pod) => Err(DeviceFault::Full),
        () => Ok(()),
    }
}

fn resolve(
    body: &ClaimBody,
    inventory: &Inventory,
    interners: &mut Interners,
) -> Result<Vec<Vec<Choice>>, DeviceFault> {
    if let Some(flaw) = &body.flaw {
        return Err(DeviceFault::Unreadable(flaw.clone()));
    }
    let mut choice = |request: &Name, each: &Alternative| {
        let class =
            inventory.classes.get(&each.class).ok_or_else(|| DeviceFault::ClassNotFound {
                class: each.class.clone(),
                closest: closest(&each.class, inventory.classes.keys()),
            })?;
        let filter = Filter {
            selectors: class.selectors.iter().chain(&each.selectors).cloned().collect(),
            tolerations: each.tolerations.clone(),
            capacities: each.capacities.clone(),
        };
        let constraints = body.constraints.iter().enumerate().filter(|(_, constraint)| {
            constraint.requests.is_empty()
                || constraint.requests.iter().any(|name| name == request || *name == each.name)
        });
        Ok(Choice {
            filter: interners.filters.intern(filter),
            count: each.count,
            is_admin: each.is_admin,
            constraints: constraints
                .map(|(index, each)| (index, each.attribute.clone(), each.is_distinct))
                .collect(),
        })
    };
    body.requests
        .iter()
        .map(|request| {
            request.alternatives.iter().map(|each| choice(&request.name, each)).collect()
        })
        .collect()
}
