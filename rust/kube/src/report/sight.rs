//! Whose work a message may name. Queues and nodes are the cluster's, and may be named to anyone.

use muster_engine::model::Name;

/// The namespaces that the reader of a message may see.
#[derive(Clone, Copy)]
pub enum Sight<'a> {
    All,
    Only(&'a [Name]),
}

impl<'a> Sight<'a> {
    /// For what is written on an object of no namespace.
    pub const NONE: Self = Self::Only(&[]);

    /// For what is written on an object of this namespace.
    pub fn of(namespace: &'a Name) -> Self {
        Self::Only(std::slice::from_ref(namespace))
    }

    pub fn sees(self, namespace: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(namespaces) => namespaces.iter().any(|it| it == namespace),
        }
    }
}
