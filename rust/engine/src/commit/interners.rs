//! The one copy of each value that many pods have alike.

use crate::model::{
    ClaimBody, Company, Crowd, Demand, Filter, Interned, Interner, Name, Needs, Owner, PodTerm,
    Rules, Shape, Tie,
};
use crate::state::Traits;

#[derive(Default)]
pub struct Interners {
    pub labels: Interner<(Name, Name)>,
    pub demands: Interner<Demand>,
    pub rules: Interner<Rules>,
    pub shapes: Interner<Shape>,
    pub traits: Interner<Traits>,
    pub terms: Interner<PodTerm>,
    pub crowds: Interner<Crowd>,
    pub companies: Interner<Company>,
    pub owners: Interner<Owner>,
    pub bodies: Interner<ClaimBody>,
    pub filters: Interner<Filter>,
    pub needs: Interner<Needs>,
}

impl Interners {
    pub(crate) fn shape(
        &mut self,
        demand: Interned<Demand>,
        rules: Rules,
        needs: Option<Interned<Needs>>,
    ) -> Interned<Shape> {
        let base = (!rules.volumes.is_empty()).then(|| {
            self.shape(
                demand.clone(),
                Rules { volumes: Vec::new(), ..rules.clone() },
                needs.clone(),
            )
        });
        self.shapes.intern(Shape { demand, rules: self.rules.intern(rules), base, needs })
    }

    pub(crate) fn company(&mut self, mut company: Company) -> Option<Interned<Company>> {
        company.crowds.sort_unstable_by_key(Interned::address);
        company.crowds.dedup();
        (company != Company::default()).then(|| self.companies.intern(company))
    }

    pub(crate) fn tie(&mut self, term: PodTerm) -> Tie {
        Tie { crowd: self.crowds.intern(term.crowd.clone()), term: self.terms.intern(term) }
    }
}
