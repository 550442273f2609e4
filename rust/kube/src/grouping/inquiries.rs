//! Asking after an owner that its pod has named and no watch has shown. Watches overtake each other, so that
//! alone does not tell that there is none, and to guess so would start a gang one pod at a time.

use std::collections::{BTreeMap, BTreeSet};

use muster_engine::model::{Name, Owner, Span, Text, Time};
use serde_json::Value;

use super::census::State;
use crate::names;
use crate::owners::OwnerKind;
use crate::write::{Request, message_of};

/// After this many answers that bring no owner, its pods are told.
const PATIENCE: u32 = 4;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Finding {
    #[default]
    Open,
    Absent,
    /// Why it cannot be read.
    Hidden(Text),
}

struct Inquiry {
    owner: Owner,
    path: String,
    tries: u32,
    finding: Finding,
}

#[derive(Default)]
pub struct Inquiries {
    /// By the owner's UID.
    open: BTreeMap<Name, Inquiry>,
    due: BTreeSet<(Time, Name)>,
    answered: Vec<Name>,
    /// The rows of the kinds that could not be listed.
    pub(super) unlisted: BTreeSet<usize>,
}

impl Inquiries {
    /// A pod that has been told why it waits was judged with its owner, so a list without that is no race.
    pub(super) fn is_needed(&self, owner: &Owner, state: State, kinds: &[OwnerKind]) -> bool {
        state == State::Fresh
            || self.open.contains_key(&owner.uid)
            || self.unlisted.iter().any(|&row| kinds[row].is_like(&owner.api_version, &owner.kind))
    }

    pub(super) fn finding(&self, uid: &Name) -> Finding {
        self.open.get(uid).map(|inquiry| inquiry.finding.clone()).unwrap_or_default()
    }

    pub(super) fn open(&mut self, namespace: &Name, owner: &Owner, kinds: &[OwnerKind]) {
        let Owner { api_version, kind, name, uid, .. } = owner;
        let row = kinds.iter().find(|row| row.is(api_version, kind));
        let row = row.or_else(|| kinds.iter().find(|row| row.is_like(api_version, kind)));
        let Some(row) = row.filter(|_| !self.open.contains_key(uid)) else { return };
        // Nobody checks what a reference says, and this goes into a path.
        let is_possible =
            names::is_path_safe(name) && names::is_path_safe(&api_version.replacen('/', ".", 1));
        self.due.extend(is_possible.then(|| (Time::default(), uid.clone())));
        self.answered.extend((!is_possible).then(|| uid.clone()));
        let inquiry = Inquiry {
            owner: owner.clone(),
            path: format!("/apis/{api_version}/namespaces/{namespace}/{}/{name}", row.plural),
            tries: 0,
            finding: if is_possible { Finding::Open } else { Finding::Absent },
        };
        self.open.insert(uid.clone(), inquiry);
    }

    pub(super) fn close(&mut self, uid: &Name) {
        if self.open.remove(uid).is_some() {
            self.due.retain(|(_, other)| other != uid);
        }
    }

    pub(super) fn has_answers(&self) -> bool {
        !self.answered.is_empty()
    }

    pub(super) fn take_answered(&mut self) -> Vec<Name> {
        std::mem::take(&mut self.answered)
    }

    pub fn next_due(&self) -> Option<Time> {
        self.due.first().map(|&(time, _)| time)
    }

    pub fn next(&mut self, now: Time) -> Option<(Request, Name)> {
        self.due.first().filter(|(time, _)| *time <= now)?;
        let (_, uid) = self.due.pop_first()?;
        Some((Request::new("find-owner", "GET", self.open[&uid].path.clone()), uid))
    }

    pub fn settle(&mut self, uid: Name, status: u16, body: &[u8], now: Time) {
        let Some(inquiry) = self.open.get_mut(&uid) else { return };
        inquiry.tries += 1;
        let found = serde_json::from_slice::<Value>(body).unwrap_or_default();
        let hidden = |why: String| {
            let (owner, version) = (names::of_owner(&inquiry.owner), &inquiry.owner.api_version);
            Finding::Hidden(
                format!(
                    "its owner {owner} ({version}) cannot be read, so its gang is not known: {why}"
                )
                .into(),
            )
        };
        let finding = match status {
            404 => Finding::Absent,
            200 if found["metadata"]["uid"].as_str().is_some_and(|other| other != uid) => Finding::Absent,
            403 => hidden("Muster lacks the right. Put its kind in the Helm value config.owners, and run helm upgrade".into()),
            _ if inquiry.tries < PATIENCE => inquiry.finding.clone(),
            200 => hidden("it exists, but no list or watch shows it. Muster's log says why, or the setting owners needs a row for that version".into()),
            _ => hidden(message_of(status, body)),
        };
        if finding != Finding::Absent {
            self.due.insert((now + Span::backoff(inquiry.tries), uid.clone()));
        }
        if std::mem::replace(&mut inquiry.finding, finding) != inquiry.finding {
            self.answered.push(uid);
        }
    }
}
