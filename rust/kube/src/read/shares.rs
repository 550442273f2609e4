//! How a pod asks for a part of a card, and what its Binding told it.

use itertools::Itertools;
use muster_engine::model::{Amount, Name, Portion, Share};
use serde::Deserialize;

use super::keys::annotation;
use super::meta::Meta;
use super::pod::PodSpec;
use crate::dialect::KAI_SHARE;
use crate::names::{self, quoted};
use crate::quantity;

/// More cards than any node has.
pub const MOST_CARDS: u32 = 1024;

/// An environment variable, without its value.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Variable {
    name: Name,
    value_from: Option<Box<ValueSource>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ValueSource {
    field_ref: Field,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Field {
    field_path: Name,
}

/// The keys for fraction, memory, count and container: KAI's, if the pod asks only in those.
fn share_keys(meta: &Meta) -> [&'static str; 4] {
    let asks = |keys: &[&str; 4]| keys[..2].iter().any(|key| meta.annotations.get(key).is_some());
    if !asks(&names::SHARE) && asks(&KAI_SHARE) { KAI_SHARE } else { names::SHARE }
}

pub fn share(meta: &Meta, whole_gpus: Amount) -> Result<Option<Share>, String> {
    let keys @ [fraction_key, memory_key, count_key, _] = share_keys(meta);
    let [fraction, memory, count, _] = keys.map(|key| meta.annotations.get(key));
    let (key, value, portion) = match (fraction, memory, count) {
        (None, None, None) => {
            // Left over from a copied manifest, it would give a container a card that is not its own.
            let problem =
                "is Muster's to write, and only for a pod that asks for a share; remove it";
            return meta
                .annotations
                .get(names::GPU_DEVICES)
                .map_or(Ok(None), |value| Err(annotation(names::GPU_DEVICES, value, problem)));
        }
        (None, None, Some(count)) => {
            let problem = format!(
                "needs {} or {}; for whole cards, request {}",
                names::GPU_FRACTION,
                names::GPU_MEMORY,
                names::GPU
            );
            return Err(annotation(names::GPU_COUNT, count, &problem));
        }
        (Some(fraction), Some(memory), _) => {
            let problem = format!("and {memory_key} {} are both given; keep one", quoted(memory));
            return Err(annotation(fraction_key, fraction, &problem));
        }
        (Some(value), None, _) => {
            let fraction =
                quantity::parse(value).filter(|&each| Amount::ZERO < each && each < Amount::ONE);
            let problem = "must be a number above 0 and below 1, such as \"0.25\"; for a whole card, request nvidia.com/gpu";
            (fraction_key, value, fraction.map(Portion::Fraction).ok_or(problem))
        }
        (None, Some(value), _) if keys == KAI_SHARE => {
            let mebibytes = value.parse::<u32>().ok().filter(|&count| count > 0);
            let portion = mebibytes.map(|it| Portion::Memory(Amount::units(u64::from(it) << 20)));
            (memory_key, value, portion.ok_or("must be a whole number of MiB, with no unit"))
        }
        (None, Some(value), _) => {
            // Other schedulers read a bare number as MiB. Here it would be bytes, and surely a slip.
            let memory = quantity::parse(value)
                .filter(|&each| each >= Amount::units(1 << 20) && each < Amount::MAX);
            let portion = memory.map(|memory| Portion::Memory(memory.round_up_to(Amount::ONE)));
            (
                names::GPU_MEMORY,
                value,
                portion
                    .ok_or("must be a quantity of memory from 1Mi up, with its unit, such as 10Gi"),
            )
        }
    };
    let portion = portion.map_err(|problem| annotation(key, value, problem))?;
    if !whole_gpus.is_zero() {
        return Err(annotation(
            key,
            value,
            "asks for a share, but the pod also requests nvidia.com/gpu; keep one",
        ));
    }
    let cards = count.map_or(Ok(1), |count| {
        let problem = format!("must be a whole number of cards from 1 to {MOST_CARDS}");
        let cards = count.parse().ok().filter(|cards| (1..=MOST_CARDS).contains(cards));
        cards.ok_or_else(|| annotation(count_key, count, &problem))
    })?;
    Ok(Some(Share { portion, cards }))
}

/// UUIDs, whether or not they were written as CDI names.
pub fn devices(meta: &Meta) -> Vec<Name> {
    let devices =
        meta.annotations.get(names::GPU_DEVICES).into_iter().flat_map(|list| list.split(','));
    devices
        .filter_map(|device| device.rsplit('=').next())
        .map(str::trim)
        .filter(|device| !device.is_empty())
        .unique()
        .take(MOST_CARDS as usize)
        .map(Name::from)
        .collect()
}

/// The part of each card that a bound pod was booked for. It is memory if it is more than one.
pub fn granted(meta: &Meta) -> Option<Portion> {
    let amount = quantity::parse(meta.annotations.get(names::GPU_GRANTED)?)
        .filter(|amount| !amount.is_zero())?;
    Some(if amount <= Amount::ONE { Portion::Fraction(amount) } else { Portion::Memory(amount) })
}

/// A share that no container is told of would run without a card, or with every card of its node.
pub fn check_delivery(meta: &Meta, spec: &PodSpec, is_share: bool) -> Result<(), String> {
    let [.., key] = share_keys(meta);
    let chosen = meta.annotations.get(key);
    let bad = |name, problem: &str| Err(annotation(key, name, problem));
    if !is_share {
        return chosen.map_or(Ok(()), |name| {
            bad(name, &format!("needs {} or {}", names::GPU_FRACTION, names::GPU_MEMORY))
        });
    }
    let all = || spec.containers.iter().flatten().chain(&spec.init_containers);
    let containers =
        all().filter(|container| chosen.is_none_or(|name| container.name == name)).collect_vec();
    let path = format!("metadata.annotations['{}']", names::GPU_DEVICES);
    // Of two entries with one name, the last counts.
    let is_told = |env: &[Variable]| {
        let variable = env.iter().rfind(|each| each.name == names::VISIBLE_DEVICES);
        variable
            .and_then(|each| each.value_from.as_ref())
            .is_some_and(|source| source.field_ref.field_path == path)
    };
    match chosen {
        Some(name) if containers.is_empty() => {
            let known = names::shortened(&all().map(|container| &container.name).join(", "), 200);
            bad(name, &format!("names none of the pod's containers; use one of {known}"))
        }
        _ if containers.iter().any(|container| is_told(&container.env)) => Ok(()),
        _ => Err(format!(
            "the pod asks for a share, but {} the variable {} from the fieldRef {path}, and so would not get its card. Muster's webhook adds it, and was off or down; create the pod again once it runs, or add the variable yourself",
            chosen.map_or("no container has".to_owned(), |name| format!(
                "container {} lacks",
                quoted(name)
            )),
            names::VISIBLE_DEVICES
        )),
    }
}
