//! What the rest of a shared card is worth. The same goes for a node, of which pods take whole
//! GPUs.
//!
//! Packing a mix of shares onto the fewest cards is a linear programme. Its dual gives each size of
//! share a price: the part of a card that one more of them would cost. A share of 0.8 costs a whole
//! card if nothing fits beside it, and one of 0.1 costs nothing while there are gaps to spare. The
//! rest of a card is worth the dearest shares that it can hold, so a share that is put where it
//! takes away no more worth than its price keeps to the best packing.
//!
//! The programme is solved with its maxima softened. Each size then has a weight, each way to fill
//! a card has the product of its shares' weights, and iterative scaling adjusts the weights until
//! the cards hold every size as often as it comes.

/// Fillings whose worth differs by about this part of a card count as equally good.
const SOFTNESS: f64 = 0.01;
const ROUNDS: usize = 100;

pub struct Fill {
    /// By the gap, in steps.
    worth: Vec<f32>,
}

/// One size of share.
struct Size {
    steps: usize,
    part: f64,
    frequency: f64,
    weight: f64,
}

impl Fill {
    /// From shares, as parts of a card, and how many there were of each. `None` if there were none.
    /// Shares and gaps are rounded down to steps, of which a card has `whole`.
    pub fn learn(whole: usize, shares: impl Iterator<Item = (f32, f32)>) -> Option<Self> {
        let mut counts = vec![0.0; whole + 1];
        shares.for_each(|(share, count)| counts[steps(share, whole).max(1)] += f64::from(count));
        let total: f64 = counts.iter().sum();

        // At first each is priced at its size.
        let size = |(steps, count): (usize, f64)| {
            let (part, frequency) = (steps as f64 / whole as f64, count / total);
            Size { steps, part, frequency, weight: frequency * (part / SOFTNESS).exp() }
        };
        let present = counts.into_iter().enumerate().filter(|&(_, count)| count > 0.0);
        let mut sizes: Vec<Size> = present.map(size).collect();
        if sizes.is_empty() {
            return None;
        }

        (0..ROUNDS).for_each(|_| rescale(&mut sizes, whole));
        let fillings = fillings(&sizes, whole);
        Some(Self { worth: fillings.iter().map(|sum| sum.log(fillings[whole]) as f32).collect() })
    }

    /// In cards. A whole card is worth one.
    pub fn worth(&self, free: f32) -> f32 {
        self.worth[steps(free, self.worth.len() - 1)]
    }
}

fn steps(part: f32, whole: usize) -> usize {
    // As a float, 0.29 is a little less than 29 hundredths.
    ((part * whole as f32 + 0.001) as usize).min(whole)
}

/// For each gap, the summed weights of all the ways to fill it, wholly or in part.
fn fillings(sizes: &[Size], whole: usize) -> Vec<f64> {
    let mut sums = vec![1.0; whole + 1];
    for gap in 1..=whole {
        let fitting = sizes.iter().take_while(|size| size.steps <= gap);
        sums[gap] += fitting.map(|size| size.weight * sums[gap - size.steps]).sum::<f64>();
    }
    sums
}

fn rescale(sizes: &mut [Size], whole: usize) {
    let fillings = fillings(sizes, whole);
    let cards: f64 = sizes.iter().map(|size| size.frequency * size.part).sum();

    // The summed weights of the ways in which a card comes to have each gap.
    let mut ways = vec![0.0; whole + 1];
    ways[whole] = cards * (-1.0 / SOFTNESS).exp();
    let mut held = vec![0.0; sizes.len()];
    for gap in (1..=whole).rev() {
        for (size, held) in sizes.iter().zip(&mut held).take_while(|(size, _)| size.steps <= gap) {
            let flow = ways[gap] * size.weight;
            ways[gap - size.steps] += flow;
            *held += flow * fillings[gap - size.steps];
        }
    }
    // A card holds many of a small size, so those must move in small steps.
    for (size, held) in sizes.iter_mut().zip(held) {
        size.weight *= (size.frequency / held).powf(size.part);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn worths<const N: usize>(shares: &[(f32, f32)], gaps: [f32; N]) -> [f32; N] {
        let fill = Fill::learn(100, shares.iter().copied()).unwrap();
        gaps.map(|gap| (fill.worth(gap) * 10.0).round() / 10.0)
    }

    #[test]
    fn a_gap_is_worth_the_cards_that_it_saves() {
        assert_eq!(worths(&[(0.4, 1.0)], [0.39, 0.4, 0.79, 0.8, 1.0]), [0.0, 0.5, 0.5, 1.0, 1.0]);
    }

    #[test]
    fn a_gap_is_worth_nothing_while_there_are_more_than_can_be_filled() {
        assert_eq!(worths(&[(0.75, 9.0), (0.25, 1.0)], [0.25, 0.75]), [0.0, 1.0]);
        assert_eq!(worths(&[(0.75, 1.0), (0.25, 9.0)], [0.5, 1.0]), [0.5, 1.0]);
    }

    #[test]
    fn worth_grows_with_the_gap_for_any_mix() {
        let every_size = (0..=1000).map(|each| (each as f32 / 1000.0, 1.0)).collect();
        for shares in
            [vec![(1e-9, 4096.0)], vec![(1.0, 1.0)], vec![(0.0, 1.0), (0.99, 4095.0)], every_size]
        {
            let worth = Fill::learn(100, shares.into_iter()).unwrap().worth;
            assert!(worth.is_sorted() && (worth[0], worth[100]) == (0.0, 1.0), "{worth:?}");
        }
    }
}
