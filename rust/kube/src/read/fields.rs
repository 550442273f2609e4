//! Finding the field at fault in a manifest that no API server has checked.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Kind, Loose, custom, pod, reservation};
use crate::names::shortened;

pub fn check_fields(kind: Kind, object: &Value) -> Result<(), String> {
    let text = &object.to_string();
    match kind {
        Kind::Pod => check_types::<pod::Pod>(text),
        Kind::Queue => check_own::<custom::Queue>(text),
        Kind::PodGroup => check_own::<custom::PodGroup>(text),
        Kind::Reservation => check_own::<reservation::Reservation>(text),
        _ => check_types::<Loose>(text),
    }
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
