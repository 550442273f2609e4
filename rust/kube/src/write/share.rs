//! What a Binding tells a sharing pod. Its containers read these through the downward API.

use itertools::Itertools;
use muster_engine::model::{Amount, Name, Portion, Resource};

use crate::settings::Shares;
use crate::{names, quantity};

/// `card` is the size of each of the devices. Limits are rounded down, so that those of one card never add up
/// to more than it has, but are never zero, which would mean no limit.
pub fn annotations(
    devices: &[Name],
    portion: Portion,
    card: Option<Amount>,
    settings: &Shares,
) -> Vec<(&'static str, String)> {
    let prefix = settings.cdi_kind.as_ref().map(|kind| format!("{kind}=")).unwrap_or_default();
    let (granted, bytes) = match portion {
        Portion::Fraction(part) => (
            quantity::plain(&Resource::Gpu, part),
            card.map(|card| card.nanos() / Amount::ONE.nanos() * part.nanos()),
        ),
        Portion::Memory(size) => (quantity::format(&Resource::Memory, size), Some(size.nanos())),
    };
    let percent = portion.fraction_of(card).times(100).copies_of(Amount::ONE);
    let mut annotations = vec![
        (names::GPU_DEVICES, devices.iter().map(|device| format!("{prefix}{device}")).join(",")),
        (names::GPU_GRANTED, granted),
        (names::GPU_PERCENT, percent.max(1).to_string()),
    ];
    annotations.extend(bytes.map(|nanos| {
        (names::GPU_MEMORY_MIB, (nanos / Amount::units(1 << 20).nanos()).max(1).to_string())
    }));
    annotations
}
