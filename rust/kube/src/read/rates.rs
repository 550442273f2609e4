//! What part of a card a MIG slice or a time-sliced replica is, from NVIDIA's labels and names.

use muster_engine::model::{Amount, Name, Rate, Rates, Resource, Resources};

use super::meta::Meta;
use crate::names;

const PRODUCT: &str = "nvidia.com/gpu.product";
const MIG: &str = "nvidia.com/mig-";
const SHARED: &str = ".shared";
/// Far more than a card is ever cut into.
const MOST_PARTS: u32 = 1 << 16;
/// The compute slices of the products that do not have seven.
const SLICES: [(&str, u32); 3] = [("A30", 4), ("RTX-PRO-6000", 4), ("RTX-PRO-5000", 2)];

/// A profile such as `3g.20gb` has three of its card's compute slices, and `1c.3g.20gb` one.
pub fn of_profile(profile: &str, product: &str) -> Option<Rate> {
    let (first, _) = profile.split_once('.')?;
    let parts: u32 = first.strip_suffix(['g', 'c'])?.parse().ok().filter(|&parts| parts > 0)?;
    let product = product.replace(' ', "-");
    let of =
        SLICES.iter().find(|(name, _)| product.contains(name)).map_or(7, |&(_, slices)| slices);
    Some(if parts >= of { Rate::WHOLE } else { Rate { parts, of } })
}

pub fn of_node(meta: &Meta, capacity: &Resources) -> Rates {
    let product = meta.label(PRODUCT).map_or("", Name::as_str);
    let number = |resource: &str, label: &str| {
        meta.label(&format!("{resource}.{label}"))?.parse::<u32>().ok().filter(|&number| number > 0)
    };
    // `size` is what one is before it is replicated. Once replicas have a name of their own, the plain one is not one.
    let rate = |name: &str, size: Rate| {
        let plain = name.strip_suffix(SHARED).unwrap_or(name);
        let is_renamed =
            plain == name && !capacity.get(&names::resource(&format!("{name}{SHARED}"))).is_zero();
        let counted = || {
            Some(
                capacity
                    .get(&names::resource(name))
                    .copies_of(Amount::units(number(plain, "count")?.into())),
            )
        };
        let replicas = number(plain, "replicas")
            .or_else(|| counted().filter(|_| plain != name))
            .filter(|_| !is_renamed);
        Rate { of: size.of * replicas.unwrap_or(1).clamp(1, MOST_PARTS), ..size }
    };
    let single = product
        .split_once("-MIG-")
        .and_then(|(_, profile)| of_profile(profile, product))
        .unwrap_or_default();
    let others = capacity.iter().filter_map(|(resource, _)| {
        let Resource::Other(name) = &resource else { return None };
        let size = match name.strip_prefix(MIG) {
            Some(profile) => of_profile(profile, product)?,
            None => (name.strip_suffix(SHARED) == Some(names::GPU)).then_some(single)?,
        };
        Some((resource.clone(), rate(name, size)))
    });
    let has_gpus = !capacity.get(&Resource::Gpu).is_zero();
    Rates {
        gpu: if has_gpus { rate(names::GPU, single) } else { Rate::WHOLE },
        others: others.collect(),
    }
}
