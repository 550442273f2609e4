//! What a pod's preferences about other pods, and theirs about it, make of each node.

use super::Placer;
use super::guide::{head_counts, present};
use super::score::PREFERENCE;
use crate::model::{Bond, Company, Interned, Shape};
use crate::state::{Ledger, Level, NodeId, Tenure};

/// What a running pod's required affinity counts for, as in kube-scheduler.
const DRAWN: i32 = 1;

impl Placer {
    /// By node, from nothing for the best that have room. `None` if there are no such preferences.
    pub(super) fn dislikes(
        &mut self,
        ledger: &Ledger,
        shape: &Interned<Shape>,
        company: &Company,
        tenure: Tenure,
    ) -> Option<Vec<u16>> {
        // One for affinity and one for spread. A node that a spread cannot judge is infinitely bad.
        let mut marks: [Vec<f64>; 2] = Default::default();
        let mut add =
            |kind: usize, level: &Level, mark: &dyn Fn(Option<u32>) -> f64, counts: Vec<u32>| {
                marks[kind].resize(ledger.span(), 0.0);
                for (node, sum) in ledger.node_ids().zip(&mut marks[kind]) {
                    *sum += mark(level.of(node).map(|domain| counts[domain as usize]));
                }
            };
        let own =
            company.ties.iter().map(|tie| (&tie.term, true, ledger.crowds.members(&tie.crowd)));
        let others =
            ledger.crowds.terms_about(company).map(|(term, tied)| (term, false, Some(tied)));
        for (term, is_own, whereabouts) in own.chain(others) {
            let heads = |_, heads| present(heads, &term.bond, tenure);
            let weight = match &term.bond {
                &Bond::Liking(weight) => weight,
                Bond::Near if !is_own => DRAWN,
                Bond::Spread(spread) if !spread.is_hard => {
                    let (level, nodes) =
                        (ledger.reach(&term.reach), self.spread_over(ledger, term, spread));
                    let counts = head_counts(&level, whereabouts, |node, each| {
                        let is_counted =
                            nodes.contains(node.index()) || ledger[node].counts_from_afar(spread);
                        if is_counted { heads(node, each) } else { 0 }
                    });
                    let weight = (level.len() as f64 + 2.0).ln();
                    add(
                        1,
                        &level,
                        &|count| count.map_or(f64::INFINITY, |count| f64::from(count) * weight),
                        counts,
                    );
                    continue;
                }
                _ => continue,
            };
            if whereabouts.is_some_and(|each| !each.is_empty()) {
                let level = ledger.reach(&term.reach);
                add(
                    0,
                    &level,
                    &|count| -f64::from(weight) * f64::from(count.unwrap_or(0)),
                    head_counts(&level, whereabouts, heads),
                );
            }
        }
        if marks.iter().all(Vec::is_empty) {
            return None;
        }
        let (ranking, mut dislikes) = (self.ranking(ledger, shape, tenure), vec![0; ledger.span()]);
        for marks in marks {
            let judged = marks.iter().enumerate().filter(|&(node, mark)| {
                mark.is_finite() && ranking.slots_on(NodeId::new(node)) > 0
            });
            let (best, worst) = judged.fold((f64::MAX, f64::MIN), |(best, worst), (_, &mark)| {
                (best.min(mark), worst.max(mark))
            });
            for (dislike, mark) in dislikes.iter_mut().zip(marks) {
                // Rounding up keeps the best apart from the next, however wide the range is.
                let part = ((mark - best) / (worst - best).max(f64::MIN_POSITIVE)).clamp(0.0, 1.0);
                *dislike += (part * f64::from(PREFERENCE)).ceil() as u16;
            }
        }
        Some(dislikes)
    }
}
