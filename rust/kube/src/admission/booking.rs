//! What Muster stores on an object that it admits, and what checks answer.

use std::collections::BTreeMap;

use muster_engine::model::{Name, Time};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smol_str::format_smolstr;

use crate::clock::timestamp;
use crate::names::{self, one_line, quoted};
use crate::pool::Pool;
use crate::read::{MOST_STAND_INS, Meta};
use crate::settings::Provisioning;

const VERSION: u32 = 1;

/// As the label's value. It is the one that users set themselves.
pub const PAUSED: &str = "Paused";
/// The check of a job that runs in another cluster.
pub const DISPATCH_CHECK: &str = "dispatch";
/// A booking lists no more, since annotations may have only 256 KiB.
const MOST_SPOTS: usize = 1000;
pub const PENDING: &str = "Pending";

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    Queued,
    /// It has its room, and waits for checks.
    Reserved,
    Admitted,
    /// It is suspended again, and still has what it was given.
    Evicting,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Booking {
    pub(super) version: u32,
    /// Of its object, so that it means nothing on a copy.
    pub(super) uid: Name,
    /// That of the Muster that wrote it. Work that has been given something stays with that one, whatever its label.
    #[serde(skip_serializing_if = "is_default")]
    pub pool: Pool,
    /// Grows with each write.
    pub serial: u32,
    pub phase: Phase,
    /// How many admissions have failed since it was last paused.
    #[serde(skip_serializing_if = "is_default")]
    pub retries: u32,
    #[serde(skip_serializing_if = "is_default", with = "timestamp")]
    pub not_before: Option<Time>,
    /// It has had its time.
    #[serde(skip_serializing_if = "is_default")]
    pub expired: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub grant: Option<Grant>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Grant {
    /// No other admission has it. It begins with the UID of the job, or of the first pod.
    pub id: Name,
    /// How many pods besides this one have a grant with this id.
    #[serde(skip_serializing_if = "is_default")]
    pub fellows: usize,
    /// When it was reserved, and then when it was admitted.
    #[serde(with = "timestamp")]
    pub since: Option<Time>,
    #[serde(skip_serializing_if = "is_default", with = "timestamp")]
    pub gang_start: Option<Time>,
    pub queue: Name,
    #[serde(skip_serializing_if = "is_default")]
    pub protected: bool,
    pub roles: Vec<Allowance>,
    /// What a Job asked for, if it was given less.
    #[serde(skip_serializing_if = "is_default")]
    pub parallelism: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub checks: Vec<Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub provisioning: Option<Provisioning>,
}

/// What one role is given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Allowance {
    #[serde(skip_serializing_if = "is_default")]
    pub name: Name,
    pub pods: u32,
    /// Where room was found for the first of them: each a node, and after commas the cards of a share.
    pub spots: Vec<Name>,
    /// These two are added to its template, and taken out again.
    #[serde(skip_serializing_if = "is_default")]
    pub selector: BTreeMap<Name, Name>,
    #[serde(skip_serializing_if = "is_default")]
    pub tolerations: Vec<Value>,
}

impl Phase {
    pub fn label(self) -> &'static str {
        match self {
            Self::Queued => "Queued",
            Self::Reserved => "Reserved",
            Self::Admitted => "Admitted",
            Self::Evicting => "Evicting",
        }
    }
}

impl Booking {
    /// Whichever object it was written for.
    pub fn found_on(meta: &Meta) -> Option<Self> {
        let booking: Self = serde_json::from_str(meta.annotations.get(names::BOOKING)?).ok()?;
        let roles = booking.grant.iter().flat_map(|grant| &grant.roles);
        // The id goes into the path of its ProvisioningRequest.
        let is_nameable = |grant: &Grant| grant.id.len() <= 200 && names::is_path_safe(&grant.id);
        let is_sound = booking.version == VERSION
            && booking.grant.iter().all(is_nameable)
            && booking.grant.is_some() == (booking.phase != Phase::Queued)
            && roles.map(|role| u64::from(role.pods)).sum::<u64>() <= MOST_STAND_INS;
        is_sound.then_some(booking)
    }

    pub fn of(meta: &Meta) -> Option<Self> {
        // The admission policy looks for the UID as plain text, which JSON could spell otherwise.
        meta.annotations.get(names::BOOKING).filter(|text| text.contains(&*meta.uid))?;
        Self::found_on(meta).filter(|booking| booking.uid == meta.uid)
    }

    pub fn next(&self, uid: &Name) -> Self {
        let serial = self.serial.wrapping_add(1);
        Self { version: VERSION, uid: uid.clone(), serial, ..self.clone() }
    }
}

impl Grant {
    pub fn id_for(uid: &Name, booking: &Booking) -> Name {
        format_smolstr!("{uid}.{}", booking.serial)
    }

    /// As it is stored.
    pub fn abridged(&self) -> Self {
        let (mut grant, pods) =
            (self.clone(), self.roles.iter().map(|it| it.spots.len()).sum::<usize>());
        for Allowance { spots, .. } in &mut grant.roles {
            spots.truncate((spots.len() * MOST_SPOTS / pods.max(1)).max(1));
        }
        grant
    }

    pub fn leader(id: &str) -> Name {
        id.rsplit_once('.').map_or(id, |(uid, _)| uid).into()
    }
}

/// What ties a pod to the admission of its job.
#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    pub grant: Name,
    pub role: usize,
}

impl Link {
    pub fn read(text: &str) -> Option<Self> {
        let (grant, role) = text.rsplit_once('/')?;
        Some(Self { grant: grant.into(), role: role.parse().ok()? })
    }

    pub fn text(&self) -> String {
        format!("{}/{}", self.grant, self.role)
    }
}

/// The worse is the greater.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Ready,
    Pending,
    /// Each with who says so, and why.
    Retry(String),
    Rejected(String),
}

impl Verdict {
    pub fn read(check: &str, value: &str) -> Self {
        let (word, why) = value.split_once(':').unwrap_or((value, ""));
        let told = |what: &str| match why.trim() {
            "" => format!("check {} {what}", quoted(check)),
            why => {
                let why = one_line(why, 500);
                format!("check {} {what}: {}", quoted(check), why.trim_end_matches('.'))
            }
        };
        match word.trim() {
            "Ready" => Self::Ready,
            "Retry" => Self::Retry(told("asked for another try")),
            "Rejected" => Self::Rejected(told("rejected it")),
            _ => Self::Pending,
        }
    }
}
