//! Kueue's users label a Deployment and its like, and its pods are what is admitted.

use serde_json::Value;

use crate::dialect::kueue::PRIORITY_CLASS;
use crate::json::slot;
use crate::names;
use crate::read::Meta;

/// Each kind, with the way to a pod template of its own.
const TEMPLATES: [(&str, &[&str]); 4] = [
    ("Deployment", &["spec", "template"]),
    ("StatefulSet", &["spec", "template"]),
    ("LeaderWorkerSet", &["spec", "leaderWorkerTemplate", "leaderTemplate"]),
    ("LeaderWorkerSet", &["spec", "leaderWorkerTemplate", "workerTemplate"]),
];

/// Copies an object's labels for Kueue into its pod templates.
pub fn hand_down(kind: &str, meta: &Meta, object: &mut Value) {
    for (_, path) in TEMPLATES.iter().filter(|(own, _)| *own == kind) {
        let template = path.iter().try_fold(&mut *object, |above, key| above.get_mut(key));
        let Some(template) = template.filter(|it| it.is_object()) else { continue };
        for key in [names::KUEUE_QUEUE, PRIORITY_CLASS] {
            if let Some(value) = meta.label(key) {
                *slot(template, &["metadata", "labels", key]) = value.as_str().into();
            }
        }
    }
}
