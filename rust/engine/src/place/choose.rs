//! Trying each way to settle a want's choices: which pods, which parts, and which required domains.

use std::cmp::Reverse;

use itertools::Itertools;
use smallvec::SmallVec;

use super::attempt::Progress;
use super::scope::{Lot, Scope};
use crate::model::{Confine, Offer, Resource, Want, supply};

/// The search goes one call deeper for each choice, which is one for each kind of pod and two for
/// each part. This many take about a megabyte of stack.
const MOST_CHOICES: usize = 2200;

/// What remains to be chosen of a [`Want`].
#[derive(Clone, Copy)]
enum Rest<'w> {
    Pods { need: u32, offers: &'w [Offer], supply: u32 },
    Parts { need: u32, parts: &'w [Want] },
    Within { confine: &'w Confine, want: &'w Want },
}

type Choice<'w> = (Rest<'w>, Scope);

impl<'w> From<&'w Want> for Rest<'w> {
    fn from(want: &'w Want) -> Self {
        match want {
            Want::Pods { need, offers } => {
                Self::Pods { need: *need, offers, supply: supply(offers) }
            }
            Want::Parts { need, parts } => Self::Parts { need: *need, parts },
            Want::Within { confine, want } => Self::Within { confine, want },
        }
    }
}

impl Progress<'_, '_> {
    /// Places all of `want`, whatever domains it prefers, or leaves the transaction as it was.
    pub fn settle(&mut self, want: &Want, scope: &Scope) -> bool {
        if self.lacks_slots(want, |this, shape| this.slots(shape, scope)) {
            return false;
        }
        let Some(mut want) = self.trim(want, scope) else { return false };
        let lot = |offer| Lot { offer, scope: scope.clone() };
        if !want.is_confined()
            && self.greedily(
                &mut want.first_choice().into_iter().map(lot).collect::<SmallVec<[Lot; 1]>>(),
            )
        {
            return true;
        } else if self.copies(&want, &scope.nodes(self.on.txn).collect_vec(), 1) == 0 {
            return false;
        }
        self.sort_easiest_first(&mut want, scope);
        self.choose(&mut vec![(Rest::from(&want), scope.clone())], &mut Vec::new(), 0)
    }

    /// `want` without what could not be placed even alone, or `None` if too little is left.
    fn trim(&mut self, want: &Want, scope: &Scope) -> Option<Want> {
        match want {
            Want::Pods { need, offers } => {
                let trim = |offer: &Offer| Offer {
                    count: offer.count.min(self.slots(&offer.shape, scope)),
                    ..offer.clone()
                };
                let offers: SmallVec<_> =
                    offers.iter().map(trim).filter(|offer| offer.count > 0).collect();
                (supply(&offers) >= *need).then_some(Want::Pods { need: *need, offers })
            }
            Want::Parts { need, parts } => {
                let parts: Vec<_> =
                    parts.iter().filter_map(|part| self.trim(part, scope)).collect();
                (parts.len() >= *need as usize).then_some(Want::Parts { need: *need, parts })
            }
            Want::Within { confine, want } => Some(Want::Within {
                confine: confine.clone(),
                want: Box::new(self.trim(want, scope)?),
            }),
        }
    }

    fn sort_easiest_first(&mut self, want: &mut Want, scope: &Scope) {
        match want {
            Want::Pods { offers, .. } => {
                offers.sort_by_cached_key(|offer| Reverse(self.slots(&offer.shape, scope)))
            }
            Want::Parts { need, parts } => {
                parts.iter_mut().for_each(|part| self.sort_easiest_first(part, scope));
                parts.sort_by_cached_key(|part| {
                    let cost = part.bulk();
                    [Resource::Gpu, Resource::Cpu, Resource::Pods].map(|each| cost.get(&each))
                });
                // Where none can be left out, the hardest fail soonest.
                if *need as usize == parts.len() {
                    parts.reverse();
                }
            }
            Want::Within { want, .. } => self.sort_easiest_first(want, scope),
        }
    }

    fn choose<'w>(
        &mut self,
        open: &mut Vec<Choice<'w>>,
        chosen: &mut Vec<Lot>,
        made: usize,
    ) -> bool {
        if made > MOST_CHOICES {
            return self.give_up();
        }
        let Some((rest, scope)) = open.pop() else { return self.seat_all(chosen) };
        let is_hopeless = matches!(rest, Rest::Within { .. }) && self.is_dead_end(chosen);
        let (depth, taken) = (open.len(), chosen.len());
        let mut then = |this: &mut Self, more: &[Rest<'w>], pods: &[Offer], scope: &Scope| {
            open.extend(more.iter().map(|&rest| (rest, scope.clone())));
            let pods = pods.iter().filter(|offer| offer.count > 0);
            chosen.extend(pods.map(|offer| Lot { offer: offer.clone(), scope: scope.clone() }));
            let found = this.spend(1) && this.choose(open, chosen, made + 1);
            open.truncate(depth);
            chosen.truncate(taken);
            found
        };
        let found = match rest {
            Rest::Pods { need: 0, .. } | Rest::Parts { need: 0, .. } => {
                then(self, &[], &[], &scope)
            }
            Rest::Pods { need, offers, supply } if need == supply => {
                then(self, &[], offers, &scope)
            }
            Rest::Pods { need, offers, supply } => {
                let (first, supply) = (&offers[0], supply - offers[0].count);
                (need.saturating_sub(supply)..=need.min(first.count)).rev().any(|count| {
                    let rest = Rest::Pods { need: need - count, offers: &offers[1..], supply };
                    then(self, &[rest], &[Offer { count, ..first.clone() }], &scope)
                })
            }
            Rest::Parts { need, parts } => {
                let rest = |need| Rest::Parts { need, parts: &parts[1..] };
                then(self, &[rest(need - 1), Rest::from(&parts[0])], &[], &scope)
                    || (parts.len() > need as usize && then(self, &[rest(need)], &[], &scope))
            }
            Rest::Within { confine, want } => {
                !is_hopeless
                    && self
                        .roomy_domains(confine, want, &scope)
                        .iter()
                        .any(|domain| then(self, &[Rest::from(want)], &[], domain))
            }
        };
        open.push((rest, scope));
        found
    }

    /// Whether the pods chosen so far do not fit, and no others could change that.
    fn is_dead_end(&mut self, chosen: &[Lot]) -> bool {
        let is_eased = |lot: &Lot| lot.offer.ties().iter().any(|tie| tie.term.is_eased_by_others());
        if chosen.is_empty() || chosen.iter().any(is_eased) {
            return false;
        }
        let mark = self.mark();
        let fits = self.seat_all(chosen);
        self.undo(mark);
        !fits
    }

    fn roomy_domains(&mut self, confine: &Confine, want: &Want, scope: &Scope) -> Vec<Scope> {
        let Some(level) = &confine.topology.required else { return vec![scope.clone()] };
        let nodes = scope.nodes(self.on.txn).collect_vec();
        if !self.spend(nodes.len() / 8) {
            return Vec::new();
        }
        let domains =
            self.on.txn.domains(level, confine, &nodes).into_iter().map(|(_, nodes)| nodes);
        domains
            .filter(|nodes| self.copies(want, nodes, 1) > 0)
            .map(|nodes| Scope::Among(nodes.into()))
            .collect()
    }

    /// Places exactly these pods, or leaves the transaction as it was.
    fn seat_all(&mut self, lots: &[Lot]) -> bool {
        let mut lots = lots.to_vec();
        // The search goes node by node, and so cannot judge what reaches beyond one.
        let reaches_out = |Lot { offer, .. }: &Lot| {
            offer.shares_a_claim()
                || offer.ties().iter().any(|tie| tie.term.is_hard())
                || offer.company.as_ref().is_some_and(|company| !company.unbound.is_empty())
        };
        self.spend(lots.iter().map(|lot| lot.offer.count as usize).sum())
            && (self.greedily(&mut lots)
                || if lots.iter().any(reaches_out) {
                    self.weave(&lots)
                } else {
                    self.search(&lots)
                })
    }
}
