//! A log of which nodes changed, so that each cache can catch up on just those.

use super::NodeId;

/// How far a reader has read. A new one has read nothing, and must look at every node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor(Option<u64>);

#[derive(Default)]
pub struct Changes {
    recent: Vec<NodeId>,
    forgotten: u64,
}

impl Changes {
    /// A reader that is further behind than there are `nodes` does better to start afresh, so the
    /// log keeps no more than that.
    pub fn push(&mut self, node: NodeId, nodes: usize) {
        if self.recent.len() >= 2 * nodes + 64 {
            let old = self.recent.len() - nodes;
            self.recent.drain(..old);
            self.forgotten += old as u64;
        }
        self.recent.push(node);
    }

    pub fn end(&self) -> Cursor {
        Cursor(Some(self.forgotten + self.recent.len() as u64))
    }

    /// The changes since `cursor`, which moves to the end; or `None` if they are no longer known.
    pub fn read(&self, cursor: &mut Cursor) -> Option<&[NodeId]> {
        let Cursor(from) = std::mem::replace(cursor, self.end());
        Some(&self.recent[from?.checked_sub(self.forgotten)? as usize..])
    }
}
