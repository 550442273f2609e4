//! Devices that drivers publish one by one, in pools, and what selects among them.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::{Amount, Labels, Name, NodeTerm, Rate, Resource, Taint, Text, Toleration};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PoolName {
    pub driver: Name,
    pub pool: Name,
}

/// The name of an attribute or a capacity.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Qualified {
    pub domain: Name,
    pub id: Name,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attribute {
    Bool(bool),
    Int(i64),
    Text(Name),
    Version(Name),
}

/// The nodes from which a device can be used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Access {
    Node(Name),
    /// An empty term is all nodes.
    Nodes(Arc<NodeTerm>),
}

impl Access {
    pub(crate) fn includes(&self, node: &Name, labels: &Labels) -> bool {
        match self {
            Self::Node(own) => own == node,
            Self::Nodes(term) => term.holds(node, labels),
        }
    }
}

/// The amounts in which a capacity is handed out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Steps {
    #[default]
    Any,
    /// In rising order.
    Values(Vec<Amount>),
    Range {
        min: Amount,
        max: Option<Amount>,
        step: Option<Amount>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Capacity {
    /// As the driver wrote it, which is how a request must name it.
    pub name: Name,
    pub qualified: Qualified,
    pub total: Amount,
    /// For a request that does not name it.
    pub default: Option<Amount>,
    pub steps: Steps,
}

impl Capacity {
    /// What a request takes of it, or `None` if it cannot be handed out.
    pub(crate) fn consumed_by(&self, asked: Option<Amount>) -> Option<Amount> {
        let consumed = match (asked, &self.steps) {
            (None, _) => self.default.unwrap_or(self.total),
            (Some(asked), Steps::Any) => asked,
            (Some(asked), Steps::Values(values)) => {
                *values.iter().find(|&&value| value >= asked)?
            }
            (Some(asked), &Steps::Range { min, max, step }) => {
                let above = asked.saturating_sub(min);
                let rounded = min
                    + step
                        .filter(|step| !step.is_zero())
                        .map_or(above, |step| above.round_up_to(step));
                max.is_none_or(|max| rounded <= max).then_some(rounded)?
            }
        };
        (consumed <= self.total).then_some(consumed)
    }
}

/// So much of something that the partitions of a card draw on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counter {
    pub set: Name,
    pub name: Name,
    pub amount: Amount,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    pub driver: Name,
    pub name: Name,
    pub attributes: Vec<(Qualified, Attribute)>,
    /// Sorted by name.
    pub capacities: Vec<Capacity>,
    /// Several claims may each have a part of its capacities.
    pub is_shareable: bool,
    pub draws: Vec<Counter>,
    pub taints: Vec<Taint>,
    pub access: Access,
    /// Once given out, it is for that one node.
    pub binds_to_node: bool,
    /// Its part of a card. If that is not known, its draws tell.
    pub size: Option<Rate>,
    /// A field for which Muster must not give it out.
    pub unsupported: Option<Name>,
}

impl Device {
    pub(crate) fn attribute(&self, name: &Qualified) -> Option<&Attribute> {
        self.attributes.iter().find(|(other, _)| other == name).map(|(_, value)| value)
    }
}

/// One part of a pool.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SliceSpec {
    pub pool: PoolName,
    pub generation: i64,
    /// How many slices this generation has.
    pub count: usize,
    /// What queues count its devices as.
    pub resource: Option<Resource>,
    pub devices: Vec<Arc<Device>>,
    pub counters: Vec<Counter>,
}

type Test = dyn Fn(&Device) -> Result<bool, String> + Send + Sync;

/// A condition on devices. The edge evaluates it, and two are the same if their text and
/// their budget are.
#[derive(Clone)]
pub struct Selector {
    pub text: Text,
    /// How much work the test may take on one device.
    pub steps: usize,
    /// Its error is worded for the claim's owner.
    pub test: Arc<Test>,
}

impl Selector {
    pub(crate) fn all_select(selectors: &[Self], device: &Device) -> Result<bool, Text> {
        for selector in selectors {
            if !(selector.test)(device)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl PartialEq for Selector {
    fn eq(&self, other: &Self) -> bool {
        (&self.text, self.steps) == (&other.text, other.steps)
    }
}

impl Eq for Selector {}

impl Hash for Selector {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

impl fmt::Debug for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClassSpec {
    pub selectors: Vec<Selector>,
    /// For drivers. The engine only carries it.
    pub config: Vec<Text>,
}

/// A taint for the devices that meet all that is given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TaintRule {
    pub class: Option<Name>,
    pub driver: Option<Name>,
    pub pool: Option<Name>,
    pub device: Option<Name>,
    pub selectors: Vec<Selector>,
    pub taint: Taint,
}

/// Which devices would do for a request, whoever has them now.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Filter {
    /// Those of its class first.
    pub selectors: Vec<Selector>,
    pub tolerations: Vec<Toleration>,
    pub capacities: Vec<(Name, Amount)>,
}

impl Filter {
    /// What it takes of each of a device's capacities, or `None` if the device is too small.
    pub fn consumption(&self, device: &Device) -> Option<smallvec::SmallVec<[Amount; 2]>> {
        let asked = |name: &Name| {
            self.capacities.iter().find(|(other, _)| other == name).map(|&(_, amount)| amount)
        };
        let has =
            |(name, _): &(Name, Amount)| device.capacities.iter().any(|each| each.name == *name);
        self.capacities.iter().all(has).then(|| {
            device.capacities.iter().map(|each| each.consumed_by(asked(&each.name))).collect()
        })?
    }
}
