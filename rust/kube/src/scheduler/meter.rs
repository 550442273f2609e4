//! The engine's meter, as JSON.

use muster_engine::model::{Amount, Name, Time};
use muster_engine::{MeterMark, Payer, Spent};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Scheduler;
use crate::read::{BadInput, is_stand_in};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Checkpoint {
    until: i64,
    believed_until: i64,
    rates: Vec<Rate>,
}

#[derive(Deserialize)]
struct Rate {
    queue: Name,
    namespace: Name,
    user: Name,
    flavor: Name,
    gpus: f64,
}

fn entry(Payer { queue, namespace, user, flavor }: &Payer) -> Value {
    json!({"queue": queue, "namespace": namespace, "user": user, "flavor": flavor})
}

impl Scheduler {
    /// Forgets all that was counted, and goes on from a checkpoint.
    pub fn start_meter(&mut self, checkpoint: &str) -> Result<(), BadInput> {
        let Checkpoint { until, believed_until, rates } = serde_json::from_str(checkpoint)
            .map_err(|cause| BadInput { what: "the checkpoint", cause })?;
        let rate = |Rate { queue, namespace, user, flavor, gpus }| {
            (
                Payer { queue, namespace, user, flavor },
                Amount::from_nanos((gpus * 1e9).round() as u128),
            )
        };
        let rates = rates.into_iter().map(rate).collect();
        let mark = MeterMark { until: Time(until), believed_until: Time(believed_until), rates };
        self.engine.start_meter(mark, |uid| !is_stand_in(uid));
        Ok(())
    }

    /// Takes what has been counted since it was last read. This decides too, so ask for requests afterwards.
    pub fn read_meter(&mut self, now: i64) -> Option<String> {
        self.decide(now);
        let reading = self.is_synced().then(|| self.engine.read_meter())??;
        let rates = reading.rates.iter().map(|(payer, gpus)| {
            let mut rate = entry(payer);
            rate["gpus"] = gpus.approximate().into();
            rate
        });
        let cells =
            reading.cells.iter().map(|((hour, payer), &Spent { guaranteed, borrowed, lost })| {
                let mut cell = entry(payer);
                (cell["hour"], cell["lost"]) = (hour.0.into(), lost.into());
                (cell["guaranteed"], cell["borrowed"]) = (guaranteed.into(), borrowed.into());
                cell
            });
        let (rates, cells) = (rates.collect::<Value>(), cells.collect::<Value>());
        Some(json!({"until": reading.until.0, "rates": rates, "cells": cells}).to_string())
    }

    pub fn meter_changes(&self) -> u64 {
        self.engine.meter_changes()
    }
}
