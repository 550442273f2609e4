//! Finding the field at fault in a manifest that no API server has checked.

use itertools::Itertools;
use muster_engine::model::Amount;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Kind, Loose, group, pod, queue, reservation};
use crate::names::{quoted, resource, shortened};
use crate::quantity;

/// The words that a Queue's schema allows. Any other would be read as the default.
const CHOICES: [(&str, &[&str]); 4] = [
    ("state", &["Open", "Hold", "Drain"]),
    ("order", &["FirstFit", "StrictFIFO"]),
    ("shareBetween", &["None", "Namespaces", "Users"]),
    ("otherFlavors", &["Allowed", "Forbidden"]),
];

pub fn check_fields(kind: Kind, object: &Value) -> Result<(), String> {
    let text = &object.to_string();
    match kind {
        Kind::Pod => check_types::<pod::Pod>(text),
        Kind::Queue => check_own::<queue::Queue>(text).and_then(|()| check_queue(&object["spec"])),
        Kind::PodGroup => check_own::<group::PodGroup>(text),
        Kind::Reservation => {
            check_own::<reservation::Reservation>(text).and_then(|()| reservation::check(text))
        }
        _ => check_types::<Loose>(text),
    }
}

/// For a pod's spec.
pub fn check_quantities(spec: &Value) -> Result<(), String> {
    for field in ["containers", "initContainers"] {
        let containers = spec[field].as_array().into_iter().flatten().enumerate();
        for ((index, container), list) in containers.cartesian_product(["requests", "limits"]) {
            for (name, value) in container["resources"][list].as_object().into_iter().flatten() {
                let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                let problem = match quantity::parse(&text) {
                    None => "is not a quantity from 0 up",
                    Some(it) if resource(name).is_device() && it.round_up_to(Amount::ONE) != it => {
                        "is not a whole number"
                    }
                    Some(_) => continue,
                };
                return Err(format!(
                    "spec.{field}[{index}].resources.{list}.{name}: {} {problem}",
                    quoted(&text)
                ));
            }
        }
    }
    Ok(())
}

fn check_queue(spec: &Value) -> Result<(), String> {
    for (field, words) in CHOICES {
        if let Some(word) = spec[field].as_str().filter(|it| !words.contains(it)) {
            return Err(format!(
                "spec.{field}: {} is not one of {}",
                quoted(word),
                words.join(", ")
            ));
        }
    }
    let flaw = spec.is_object().then(|| queue::queue_spec(spec).flaw).flatten();
    flaw.map_or(Ok(()), |flaw| Err(flaw.to_string()))
}

fn check_types<T: DeserializeOwned>(text: &str) -> Result<(), String> {
    let input = &mut serde_json::Deserializer::from_str(text);
    serde_path_to_error::deserialize::<_, T>(input).map(drop).map_err(|error| {
        let cause = error.inner().to_string();
        let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
        format!("{}: {}", error.path(), shortened(cause, 200))
    })
}

/// Muster reads the whole spec of its own kinds, so a field that it passes over is a mistake.
fn check_own<T: DeserializeOwned>(text: &str) -> Result<(), String> {
    check_types::<T>(text)?;
    let (input, mut ignored) = (&mut serde_json::Deserializer::from_str(text), Vec::new());
    let note = |path: serde_ignored::Path<'_>| ignored.push(path.to_string().replace(".?", ""));
    serde_ignored::deserialize::<_, _, T>(input, note).map_err(|cause| cause.to_string())?;
    let unknown = ignored.into_iter().find(|path| path.starts_with("spec."));
    unknown.map_or(Ok(()), |path| Err(format!("{}: unknown field", shortened(&path, 200))))
}
