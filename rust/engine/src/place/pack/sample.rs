//! A bounded sample of the GPU pods that have come, in which the older fade.

use crate::model::{Interned, Shape};

const SIZE: usize = 4096;

#[derive(Default)]
pub struct Sample {
    shapes: Vec<Interned<Shape>>,
    /// How many it had when it was last taken, and how many pods have come since.
    taken: usize,
    news: usize,
    draws: u64,
}

impl Sample {
    /// This is reservoir sampling, in which all that came before the last taking count as only so many
    /// as were kept. So a list of the whole cluster is sampled evenly, whatever its order.
    pub fn note(&mut self, shape: &Interned<Shape>) {
        if !shape.demand.wants_gpus() {
            return;
        }
        self.news += 1;
        if self.shapes.len() < SIZE {
            return self.shapes.push(shape.clone());
        }
        // Multiples of the golden ratio are evenly spread, and the same in every run.
        self.draws = self.draws.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let slot = (u128::from(self.draws) * (self.taken + self.news) as u128) >> 64;
        if let Some(kept) = self.shapes.get_mut(slot as usize) {
            *kept = shape.clone();
        }
    }

    /// Whether enough has come to learn from. A larger cluster waits for more, so that scoring all its
    /// nodes again costs each pod the same.
    pub fn has_news(&self, nodes: usize) -> bool {
        self.news * SIZE > self.taken * nodes.max(SIZE / 4)
    }

    pub fn take(&mut self) -> &[Interned<Shape>] {
        (self.taken, self.news) = (self.shapes.len(), 0);
        &self.shapes
    }
}
