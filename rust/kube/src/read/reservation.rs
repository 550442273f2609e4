//! Muster's own Reservations.

use std::collections::BTreeMap;

use muster_engine::model::{Name, ReservationSpec, Resources, Rules, Span, Toleration, Users};
use serde::Deserialize;
use serde_json::Value;

use super::fit::round_as_the_kubelet_does;
use super::meta::{Key, Meta, Scalar};
use super::{Audience, Object, or_note, unless_empty};
use crate::clock::{parse_span, parse_time};
use crate::names::{self, quoted};
use crate::quantity;
use crate::report::{Shown, ShownReservation};

#[derive(Deserialize)]
pub struct Reservation {
    metadata: Meta,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    queue: Name,
    count: Option<u32>,
    resources: BTreeMap<Name, Scalar>,
    node_selector: BTreeMap<Name, Name>,
    start: Option<Name>,
    duration: Option<Scalar>,
}

impl Spec {
    fn read(self, meta: &Meta) -> ReservationSpec {
        let (mut flaw, created) = (None, meta.created());
        let start = self.start.as_ref().map_or(Ok(created), |text| {
            parse_time(text).ok_or(format!(
                "spec.start {} is not a time such as 2027-01-08T09:00:00Z",
                quoted(text)
            ))
        });
        let start = or_note(start, &mut flaw);
        let duration = self.duration.as_ref().map(|raw| {
            let span = parse_span(&raw.text()).filter(|&span| span > Span(0));
            span.ok_or(format!(
                "spec.duration {} is not a duration above zero, such as 90s, 1h30m or 7d",
                quoted(&raw.text())
            ))
        });
        let (duration, slot) =
            (or_note(duration.transpose(), &mut flaw), or_note(self.slot(), &mut flaw));
        ReservationSpec {
            uid: meta.uid.clone(),
            users: unless_empty(self.queue).map_or(Users::Nobody, Users::Queue),
            count: self.count,
            slot,
            rules: Rules {
                selector: self.node_selector.into_iter().collect(),
                tolerations: vec![Toleration::default()],
                ..Rules::default()
            },
            created,
            start,
            end: duration.map(|span| start + span),
            flaw: flaw.map(Into::into),
            ..ReservationSpec::default()
        }
    }

    fn slot(&self) -> Result<Option<Resources>, String> {
        let read = |(name, raw): (&Name, &Scalar)| match quantity::parse(&raw.text()) {
            Some(amount) => Ok((names::resource(name), amount)),
            None => Err(format!(
                "spec.resources has {name}: {}, which is not a quantity from 0 up",
                quoted(&raw.text())
            )),
        };
        let slot: Resources = self.resources.iter().map(read).collect::<Result<_, _>>()?;
        match self.count {
            Some(_) if self.resources.is_empty() => Ok(None),
            Some(_) if slot == Resources::default() => Err(
                "spec.resources has only zeros; ask for something, or leave it out for whole nodes"
                    .into(),
            ),
            Some(_) => Ok(Some(round_as_the_kubelet_does(&slot))),
            None => Ok(None),
        }
    }
}

/// What its status would say is wrong with it.
pub fn check(text: &str) -> Result<(), String> {
    let Reservation { metadata, spec, .. } =
        serde_json::from_str(text).map_err(|it| it.to_string())?;
    spec.read(&metadata).flaw.map_or(Ok(()), |flaw| Err(flaw.to_string()))
}

impl Object for Reservation {
    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn observe(self, to: &mut Audience<'_>) {
        let Self { metadata: meta, spec, status } = self;
        if to.other_pool(&meta).is_some() {
            return Self::forget(&Self::key(&meta), true, to);
        }
        let slots = |it: &Value| {
            Some((it["name"].as_str()?.into(), it["slots"].as_u64()?.try_into().ok()?))
        };
        let slots: Vec<_> =
            status["nodes"].as_array().into_iter().flatten().filter_map(slots).collect();
        let spec = spec.read(&meta);
        to.engine.observe_reservation(&meta.name, Some(spec.clone()), &slots);
        let shown = Shown { uid: meta.uid, generation: meta.generation, status };
        to.reporter.saw_reservation(&meta.name, Some(ShownReservation { shown, spec }));
    }

    fn forget(key: &Key, _: bool, to: &mut Audience<'_>) {
        to.engine.observe_reservation(&key.name, None, &[]);
        to.reporter.saw_reservation(&key.name, None);
    }
}
