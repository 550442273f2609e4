//! How close together pods must be in the network.

use smol_str::format_smolstr;

use super::Name;

/// Node label keys.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Network {
    /// Widest first. A domain of each lies within one of each before it.
    pub levels: Vec<Name>,
    /// Those that are levels without being listed.
    pub implied: Vec<Name>,
    /// The one that has another value on every node.
    pub host: Name,
}

/// The levels within one domain of which some pods must, and should, be.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Topology {
    pub required: Option<Name>,
    pub preferred: Option<Name>,
}

impl Topology {
    pub fn levels(&self) -> impl Iterator<Item = &Name> {
        self.required.iter().chain(&self.preferred)
    }

    pub fn is_empty(&self) -> bool {
        self.levels().next().is_none()
    }
}

/// A pod's place among its peers: its job's among the jobs, and its own in that job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub job: u32,
    pub index: u32,
}

/// Every `size` consecutive ranks of a leaf make a subgroup.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Segments {
    /// Above zero.
    pub size: u32,
    pub topology: Topology,
}

impl Segments {
    /// The name of a rank's segment. No subgroup that a pod can name has a slash in its own.
    pub(crate) fn name(&self, subgroup: Option<&Name>, Rank { job, index }: Rank) -> Name {
        let (subgroup, index) = (subgroup.map_or("", Name::as_str), index / self.size);
        match job {
            0 => format_smolstr!("{subgroup}/{index}"),
            _ => format_smolstr!("{subgroup}/{job}.{index}"),
        }
    }

    /// If a part is a segment, its subgroup, which may be empty, and its number there.
    pub fn split_name(part: &str) -> Option<(&str, &str)> {
        part.split_once('/')
    }
}
