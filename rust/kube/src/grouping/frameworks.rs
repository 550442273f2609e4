//! Frameworks whose first pod makes the others. No owner describes their gangs, and labels tell them.

use std::sync::LazyLock;

use muster_engine::model::{Labels, Name};
use smol_str::format_smolstr;

use super::layout::{Layout, Role};
use crate::read::is_in;

struct Framework {
    name: &'static str,
    /// A label that its pods have, and how its value begins.
    mark: (&'static str, &'static str),
    /// The label that tells one application from another.
    application: &'static str,
    role_label: &'static str,
    leader: &'static str,
    follower: &'static str,
}

const FRAMEWORKS: [Framework; 2] = [
    Framework {
        name: "Spark",
        mark: ("spark-role", ""),
        application: "spark-app-selector",
        role_label: "spark-role",
        leader: "driver",
        follower: "executor",
    },
    Framework {
        name: "Flink",
        mark: ("type", "flink-"),
        application: "app",
        role_label: "component",
        leader: "jobmanager",
        follower: "taskmanager",
    },
];

static LAYOUTS: LazyLock<[Layout; 2]> = LazyLock::new(|| {
    FRAMEWORKS.map(|framework| {
        let role = |name: &str, minimum, most| Role {
            name: name.into(),
            selector: Some(vec![is_in(framework.role_label, [name])]),
            minimum,
            most: Some(most),
            stage: name.into(),
            ..Role::default()
        };
        let roles = vec![role(framework.leader, 1, 1), role(framework.follower, 0, u32::MAX)];
        Layout { roles, ..Layout::default() }
    })
});

/// The row of a pod's framework, and the name of its gang.
pub fn find(labels: &Labels) -> Option<(usize, Name)> {
    FRAMEWORKS.iter().enumerate().find_map(|(row, framework)| {
        let (key, start) = framework.mark;
        labels.get(key).filter(|value| value.starts_with(start))?;
        labels
            .get(framework.role_label)
            .filter(|it| [framework.leader, framework.follower].contains(&it.as_str()))?;
        Some((row, format_smolstr!("{}/{}", framework.name, labels.get(framework.application)?)))
    })
}

pub fn layout(row: usize) -> &'static Layout {
    &LAYOUTS[row]
}
