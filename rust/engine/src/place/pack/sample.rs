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
    /// This is reservoir sampling, in which all that came before the last taking count as only so
    /// many as were kept. So a list of the whole cluster is sampled evenly, whatever its order.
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

    /// Whether enough has come to learn from. A larger cluster waits for more, so that scoring all
    /// its nodes again costs each pod the same.
    pub fn has_news(&self, nodes: usize) -> bool {
        self.news * SIZE > self.taken * nodes.max(SIZE / 4)
    }

    pub fn take(&mut self) -> &[Interned<Shape>] {
        (self.taken, self.news) = (self.shapes.len(), 0);
        &self.shapes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Amount, Demand, Interner, Resource, Rules};

    fn shape(gpus: u64) -> Interned<Shape> {
        let requests = [(Resource::Gpu, Amount::units(gpus))].into_iter().collect();
        let demand = Interner::default().intern(Demand { requests, ..Demand::default() });
        let rules = Interner::default().intern(Rules::default());
        Interner::default().intern(Shape { demand, rules, base: None, needs: None })
    }

    fn percent(sample: &mut Sample, shape: &Interned<Shape>) -> usize {
        100 * sample.take().iter().filter(|&each| each == shape).count() / SIZE
    }

    #[test]
    fn one_long_list_is_sampled_evenly() {
        let (mut sample, first, last) = (Sample::default(), shape(1), shape(2));
        (0..75_000).for_each(|_| sample.note(&first));
        (0..25_000).for_each(|_| sample.note(&last));
        assert!((22..28).contains(&percent(&mut sample, &last)));
    }

    #[test]
    fn a_mix_that_has_ceased_to_come_is_forgotten() {
        let (mut sample, old, new) = (Sample::default(), shape(1), shape(2));
        for shape in [(&old, 100_000), (&new, 20_000)]
            .into_iter()
            .flat_map(|(shape, count)| vec![shape; count])
        {
            sample.note(shape);
            if sample.has_news(100) {
                sample.take();
            }
        }
        assert!(percent(&mut sample, &old) < 3);
    }
}
