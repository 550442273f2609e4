//! The bound on work. A step stands for at most about a tenth of a microsecond.

use std::cell::Cell;

use crate::value::Fault;

pub struct Budget {
    limit: usize,
    spent: Cell<usize>,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { limit, spent: Cell::new(0) }
    }

    /// Once this fails it always fails, so an evaluation that ignores the fault still ends.
    pub fn spend(&self, steps: usize) -> Result<(), Fault<'static>> {
        self.spent.set(self.spent.get().saturating_add(steps));
        if self.is_overdrawn() { Err("it takes too many steps") } else { Ok(()) }
    }

    pub fn spend_on_text(&self, bytes: usize) -> Result<(), Fault<'static>> {
        self.spend(bytes / 16)
    }

    pub fn is_overdrawn(&self) -> bool {
        self.spent.get() > self.limit
    }
}
